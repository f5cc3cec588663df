// The normalizations of each line: layer_norm, rms_norm and those by a norm.
#include <algorithm>
#include <limits>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/common/folding.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/normalization/normalization.hpp"
#include "tilegrad/ops/normalization/standardized.hpp"
#include "tilegrad/ops/reduction/moments.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail {
namespace {

template <bool Centered>
struct LayerNorm {
    static constexpr std::string_view name = Centered ? "layer_norm" : "rms_norm";
    static constexpr Saves saves = save::input(0) | save::input(1);
    static constexpr std::size_t optional_from = 1;
    Shape normalized_shape;
    double eps;

    Lines lines_of(Lines::Kind kind) const { return {.kind = kind, .centered = Centered, .eps = eps}; }

    Ints axes(const Tensor& x) const {
        Ints last;
        for (auto axis = x.rank() - std::ssize(normalized_shape); axis < x.rank(); ++axis) last.push_back(axis);
        return last;
    }

    /// `x`, which is not empty, as (lines, length, 1).
    Tensor as_lines(const Tensor& x, DType dtype) const {
        const std::int64_t length = element_count(name, normalized_shape);
        return strided_view(converted(x, dtype, Layout::ChannelsFirst), {x.numel() / length, length, 1},
                            {length, 1, 1});
    }

    Tensor forward(const Tensor& x, const Tensor& weight, const Tensor& bias) const {
        require_floating(name, "input", x);
        require(!normalized_shape.empty() && normalized_shape.size() <= x.shape().size() &&
                    std::equal(normalized_shape.rbegin(), normalized_shape.rend(), x.shape().rbegin()),
                name, "the input has shape {}, which must end in the normalized shape {}", x.shape(),
                normalized_shape);
        check_parameter(name, "weight", weight, normalized_shape);
        check_parameter(name, "bias", bias, normalized_shape);
        check_eps(name, eps);
        if (x.numel() == 0) return new_tensor_like(x, x.dtype());

        const DType dtype = compute_dtype(x.dtype());
        const Tensor lines = as_lines(x, dtype);
        Tensor y;
        if (lines_fit(lines, 1)) {
            y = new_tensor(name, x.shape(), dtype);
            submit(name, lines_of(Lines::Kind::LayerNorm),
                   {lines, per_position(weight, dtype), per_position(bias, dtype)}, {as_lines(y, dtype)});
        } else {
            y = Standardized(widened(x), axes(x), eps, Centered).values();
            if (weight.defined()) y = y * weight;
            if (bias.defined()) y = y + bias;
        }
        return converted(y, x.dtype(), x.layout());
    }

    void backward(BackwardStep& step) const {
        const Tensor x = widened(step.input(0));
        const Tensor& weight = step.input(1);
        const Tensor& dy = step.dy();
        if (x.numel() == 0) return;
        const DType dtype = x.dtype();
        const Tensor lines = as_lines(x, dtype);
        Tensor dx;
        Tensor weight_terms;
        if (step.is_recorded() || !lines_fit(lines, 1)) {
            const Standardized standard(x, axes(x), eps, Centered);
            dx = standard.input_gradient(weight.defined() ? widened(dy) * weight : widened(dy));
            if (step.needs(1)) weight_terms = weighted(dy, standard.values());
        } else {
            dx = new_tensor(name, x.shape(), dtype);
            if (step.needs(1)) weight_terms = new_tensor(name, x.shape(), dtype);
            submit(name, lines_of(Lines::Kind::LayerNormGradient),
                   {lines, per_position(weight, dtype), as_lines(dy, dtype)},
                   {as_lines(dx, dtype), step.needs(1) ? as_lines(weight_terms, dtype) : Tensor()});
        }
        step.give(0, dx);
        if (step.needs(1)) step.give(1, sum_to(weight_terms, normalized_shape));
        if (step.needs(2)) step.give(2, sum_to(widened(dy), normalized_shape));
    }

    Attributes attributes() const { return {{"normalized_shape", normalized_shape}, {"eps", eps}}; }

    static Samples samples() {
        return {{[](const Tensors& x) { return run_op(LayerNorm{{5, 7}, 1e-5}, x[0], x[1], x[2]); },
                 {sample_values({2, 5, 7}), sample_values({5, 7}), sample_values({5, 7})}},
                {[](const Tensors& x) { return run_op(LayerNorm{{6}, 1e-2}, x[0], Tensor(), Tensor()); },
                 {sample_values({2, 3, 6})}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(layer_norm, LayerNorm<true>, LayerNorm<false>);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, const Tensor& bias,
                  double eps) {
    return run_op(detail::LayerNorm<true>{normalized_shape, eps}, x, weight, bias);
}

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, std::optional<double> eps) {
    const double fallback = x.dtype() == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                                        : std::numeric_limits<float>::epsilon();
    return run_op(detail::LayerNorm<false>{normalized_shape, eps.value_or(fallback)}, x, weight, Tensor());
}

Tensor normalize(const Tensor& x, double p, std::int64_t axis, double eps) {
    const Ints axes{detail::checked_axis("normalize", axis, x.rank())};
    const Tensor wide = detail::widened(x);
    // The norm itself may overflow, and eps must not round to 0.
    const double factor = p > 0 ? detail::headroom(detail::reduced_count(x, axes), p) : 1;
    const double least = wide.dtype() == DType::Float32 && eps > 0 ? std::numeric_limits<float>::denorm_min() : 0;
    const Tensor scaled = wide * factor;
    return (scaled / clamp(norm(scaled, p, axes, true), std::max(eps * factor, least)))
        .to(detail::floating_dtype(x.dtype()));
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, std::int64_t axis, double eps) {
    const Shape shape = detail::broadcast_shapes("cosine_similarity", a.shape(), b.shape());
    const int along = detail::checked_axis("cosine_similarity", axis, static_cast<int>(shape.size()));
    const auto direction = [&](const Tensor& x) {
        return normalize(broadcast_to(detail::widened(x), shape), 2, along, eps);
    };
    return sum(direction(a) * direction(b), {along})
        .to(promote(detail::floating_dtype(a.dtype()), detail::floating_dtype(b.dtype())));
}

}  // namespace tilegrad
