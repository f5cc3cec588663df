#include "tilegrad/ops/shape/grids.hpp"

#include <cmath>
#include <limits>
#include <utility>

#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"

namespace tilegrad::detail {
namespace {

/// How many steps from `begin` lie before `end`. Integers are counted exactly, however far apart they are.
double step_count(Number begin, Number end, Number step, bool are_integers) {
    if (!are_integers) return std::ceil((end.real() - begin.real()) / step.real());
    if (begin.integer() == end.integer()) return 0;
    const bool rises = step.integer() > 0;
    if (rises != (begin.integer() < end.integer())) return -1;
    const auto bits = [=](Number x) { return static_cast<std::uint64_t>(x.integer()) * (rises ? 1 : ~0ULL); };
    const std::uint64_t later_steps = (bits(end) - bits(begin) - 1) / bits(step);
    return static_cast<double>(later_steps) + 1;
}

bool holds_value(DType dtype, double value) {
    return visit_dtype(dtype, [=]<class T>() {
        if constexpr (std::is_integral_v<T>)
            return value >= std::numeric_limits<T>::min() &&
                   value <= static_cast<double>(std::numeric_limits<T>::max());
        return true;
    });
}

struct DiagSamples {
    static constexpr std::string_view name = "diag";
    static Samples samples() {
        return {{[](const Tensors& x) { return diag(x[0], -1); }, {sample_values({4})}},
                {[](const Tensors& x) { return diag_embed(x[0], 2); }, {sample_values({2, 3, 4})}}};
    }
};

struct MeshgridSamples {
    static constexpr std::string_view name = "meshgrid";
    static Samples samples() {
        const auto call = [](const Tensors& x) {
            const Tensors grids = meshgrid(x, GridIndexing::XY);
            return grids[0] * grids[1];
        };
        return {{call, {sample_values({3}), sample_values({4})}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(grids, DiagSamples, MeshgridSamples);

}  // namespace tilegrad::detail

namespace tilegrad {

using detail::require;

Tensor arange(Number begin, Number end, Number step, std::optional<DType> dtype) {
    constexpr std::string_view op = "arange";
    require(step.real() != 0 && std::isfinite(step.real()), op, "the step is {}; expected a finite one, and not 0",
            step.real());
    const bool are_integers = begin.is_integer() && end.is_integer() && step.is_integer();
    const double count = detail::step_count(begin, end, step, are_integers);
    require(!std::signbit(count) || begin.real() == end.real(), op, "a step of {} does not lead from {} to {}",
            step.real(), begin.real(), end.real());
    require(count <= detail::max_elements, op, "from {} to {} there are {} steps of {}; expected at most 2^48",
            begin.real(), end.real(), count, step.real());
    const DType result = dtype.value_or(are_integers ? DType::Int64 : DType::Float32);
    const double last = begin.real() + (count - 1) * step.real();
    require(count == 0 || (detail::holds_value(result, begin.real()) && detail::holds_value(result, last)), op,
            "{} cannot hold the values from {} to {}", result, begin.real(), last);
    const auto length = static_cast<std::int64_t>(count);
    return (arange(length, are_integers ? DType::Int64 : DType::Float64) * step + begin).to(result);
}

Tensor arange(Number begin, Number end, DType dtype) { return arange(begin, end, 1, dtype); }

Tensors meshgrid(const Tensors& vectors, GridIndexing indexing) {
    const bool swaps = indexing == GridIndexing::XY && vectors.size() > 1;
    Shape shape;
    for (const Tensor& vector : vectors) {
        require(vector.rank() <= 1, "meshgrid", "tensor {} has shape {}; expected a vector", shape.size(),
                vector.shape());
        shape.push_back(vector.numel());
    }
    if (swaps) std::swap(shape[0], shape[1]);
    Tensors grids;
    for (std::size_t i = 0; i < vectors.size(); ++i) {
        Shape line(shape.size(), 1);
        line[swaps && i < 2 ? 1 - i : i] = vectors[i].numel();
        grids.push_back(vectors[i].reshape(line).broadcast_to(shape));
    }
    return grids;
}

Tensor diag_embed(const Tensor& x, std::int64_t offset) {
    constexpr std::string_view op = "diag_embed";
    require(x.rank() >= 1, op, "the input has no axes; expected at least one");
    require(offset > -detail::max_elements && offset < detail::max_elements, op,
            "the offset is {}; expected one within 2^48", offset);
    const std::int64_t side = x.size(-1) + std::abs(offset);
    Shape shape = x.shape();
    shape.back() = detail::element_count(op, {side, side});
    const Tensor places = arange(x.size(-1)) * (side + 1) + (offset < 0 ? -offset * side : offset);
    const Tensor flat = zeros(shape, x.dtype()).index_copy(-1, places, x);
    shape.back() = side;
    shape.push_back(side);
    return flat.reshape(shape);
}

Tensor diag(const Tensor& x, std::int64_t offset) {
    require(x.rank() == 1 || x.rank() == 2, "diag",
            "the input has shape {}; expected a vector or a matrix. diag_embed and diagonal take batches",
            x.shape());
    return x.rank() == 1 ? diag_embed(x, offset) : x.diagonal(offset).clone();
}

}  // namespace tilegrad
