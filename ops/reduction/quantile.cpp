// The functions of statistics.hpp that read a sorted axis at a given place.
#include <limits>

#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"

namespace tilegrad::detail {
namespace {

struct MedianSamples {
    static constexpr std::string_view name = "median";
    static Samples samples() {
        return {{[](const Tensors& x) { return median(x[0], 1).values; }, {sample_values({2, 4, 3})}}};
    }
};

struct QuantileSamples {
    static constexpr std::string_view name = "quantile";
    static Samples samples() {
        const auto call = [](const Tensors& x) { return quantile(x[0], linspace(0.1, 0.8, 3, DType::Float64), 1); };
        return {{call, {sample_values({2, 5, 3})}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(quantile, MedianSamples, QuantileSamples);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor median(const Tensor& x) {
    Tensor middle = median(x.detach().flatten(), 0).values;
    if (!is_floating(x.dtype())) return middle;
    return max(where((x == middle) | isnan(x), x, -std::numeric_limits<double>::infinity()));
}

ValuesAndIndices median(const Tensor& x, std::int64_t axis, bool keep_axis) {
    const int along = detail::checked_axis("median", axis, x.rank());
    detail::require_candidates("median", x, {along});
    const Tensor constant = x.detach();
    const std::int64_t middle = (x.size(along) - 1) / 2;
    const auto [largest, first_largest] = max(constant, along, true);
    const Tensor indices = where(isnan(largest), first_largest,
                                 topk(constant, middle + 1, along, false).indices.slice(along, middle, middle + 1));
    const Tensor values = x.gather(along, indices);
    if (keep_axis) return {values, indices};
    return {values.squeeze(along), indices.squeeze(along)};
}

Tensor quantile(const Tensor& x, const Tensor& q, std::optional<std::int64_t> axis, bool keep_axis,
                QuantileInterpolation interpolation) {
    using enum QuantileInterpolation;
    constexpr std::string_view op = "quantile";
    detail::require(q.rank() <= 1, op, "q has shape {}; expected a number or a vector", q.shape());
    detail::require_everywhere((q >= 0) & (q <= 1), op,
                               "q lies outside [0, 1]; for a percentile, divide it by 100");
    const Ints over =
        axis ? Ints{detail::checked_axis(op, *axis, x.rank())} : detail::reduced_axes(op, {}, x.rank());
    const Tensor lines = axis ? x.movedim(*axis, -1) : x.flatten();
    detail::require_candidates(op, axis ? x : lines, axis ? over : Ints{0});
    const Tensor sorted = sort(detail::widened(lines)).values;

    // A float32 q of 0.1 must mean the second of 11 elements, so it is rounded as it would be in its own dtype.
    const std::int64_t last = lines.size(-1) - 1;
    const Tensor place = (last < 1 << 24 ? detail::widened(q) : q.to(DType::Float64)).flatten() * last;
    const auto at = [&](const Tensor& whole) { return sorted.index_select(-1, whole.detach().to(DType::Int64)); };
    Tensor values =
        at(interpolation == Higher ? ceil(place) : (interpolation == Nearest ? round(place) : floor(place)));
    if (interpolation == Midpoint) values = values / 2 + at(ceil(place)) / 2;
    if (interpolation == Linear) {
        const Tensor share = (place - floor(place.detach())).to(sorted.dtype());
        values = where(place == floor(place), values, lerp(values, at(ceil(place)), share));
    }
    const Tensor largest = sorted.slice(-1, last, last + 1);
    values = where(isnan(largest), largest, values);

    Shape shape = detail::reduced_shape(x.shape(), over, keep_axis);
    if (q.rank() == 1) shape.insert(shape.begin(), q.numel());
    return values.movedim(-1, 0).reshape(shape).to(detail::floating_dtype(x.dtype()));
}

Tensor quantile(const Tensor& x, double q, std::optional<std::int64_t> axis, bool keep_axis,
                QuantileInterpolation interpolation) {
    detail::require(q >= 0 && q <= 1, "quantile", "q is {}; expected 0 to 1. For a percentile, divide it by 100",
                    q);
    return quantile(x, full({}, q, DType::Float64), axis, keep_axis, interpolation);
}

}  // namespace tilegrad
