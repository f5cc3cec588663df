#include "tilegrad/ops/reduction/moments.hpp"

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/reduction/moments_formulas.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"

namespace tilegrad::detail {
namespace {

/// It is a projection, and so its own backward.
struct Center {
    static constexpr std::string_view name = "center";
    static constexpr Saves saves = save::nothing;
    Ints axes;
    double factor;

    Tensor forward(const Tensor& x) const {
        if (x.dtype() == DType::Float64) {
            const Tensor near = x * factor - mean(x, axes, true) * factor;
            return near - mean(near, axes, true);
        }
        const Tensor exact = wide_sum(name, x, axes) / (reduced_count(x, axes) / factor);
        const Tensor near = converted(exact, x.dtype());
        return map<Deviation>(name, {.constants = {factor}}, x, near, converted(exact - near, x.dtype()));
    }
    void backward(BackwardStep& step) const { step.give(0, run_op(*this, step.dy())); }
    Attributes attributes() const { return {{"axes", axes}, {"factor", factor}}; }
    static Samples samples() {
        return {
            {[](const Tensors& x) { return centered(widened(x[0]), {0, 2}, 0.5); }, {sample_values({2, 3, 4})}}};
    }
};

struct RootSumSquare {
    static constexpr std::string_view name = "root_sum_square";
    static constexpr Saves saves = save::inputs | save::outputs;
    Ints axes;
    double weight;
    double eps;

    Tensor forward(const Tensor& x) const {
        if (x.dtype() != DType::Float64 || x.numel() == 0) {
            return converted(sqrt(wide_sum_of_squares(name, x, axes) * weight + eps), x.dtype());
        }
        // No wider dtype holds these squares, so values that are far from 1 are moved towards it.
        const Tensor peak = clamp(amax(abs(x), axes, true), std::sqrt(eps));
        const Tensor unit = where(peak > 0x1p300, 0x1p600, where(peak < 0x1p-300, 0x1p-600, ones_like(peak)));
        return sqrt(wide_sum_of_squares(name, x / unit, axes) * weight + eps / unit / unit) * unit;
    }
    void backward(BackwardStep& step) const {
        const Tensor& x = step.input();
        const Tensor& y = step.output();
        if (!step.is_recorded()) {
            return step.give(0, map<RootSumSquareGradient>(name, {.constants = {weight}}, x, y, step.dy()));
        }
        const Tensor vanishes = y == 0;
        step.give(0, weighted(where(vanishes, 0, step.dy()) * weight, x / where(vanishes, 1, y)));
    }
    Attributes attributes() const { return {{"axes", axes}, {"weight", weight}, {"eps", eps}}; }
    static Samples samples() {
        const auto over = [](const Ints& some, double share, double floor) {
            return [=](const Tensors& x) { return root_sum_square(widened(x[0]), some, share, floor); };
        };
        return {{over({0, 2}, 1, 0), {sample_values({2, 3, 4})}}, {over({0}, 0.25, 0.1), {sample_values({4, 19})}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(moments, Center, RootSumSquare);

Tensor centered(const Tensor& x, const Ints& axes, double factor) { return run_op(Center{axes, factor}, x); }

Tensor root_sum_square(const Tensor& x, const Ints& axes, double weight, double eps) {
    return run_op(RootSumSquare{axes, weight, eps}, x);
}

Tensor largest_magnitude(const Tensor& x, const Ints& axes) {
    if (x.numel() == 0) return ones({}, x.dtype());
    const Tensor peak = amax(abs(x.detach()), axes, true);
    return where(logical_and(peak > 0, isfinite(peak)), peak, 1);
}

Tensor times_both(std::string_view op, const Tensor& x, const Tensor& first, const Tensor& second) {
    return map<TimesTwoFactors>(op, {.dtype = x.dtype()}, x, first, second);
}

double reduced_count(const Tensor& x, const Ints& axes) {
    double count = 1;
    for (const std::int64_t axis : axes) count *= static_cast<double>(x.size(axis));
    return count;
}

double headroom(double count, double p) {
    // A p far below 1 would ask for more than tiny values can spare.
    constexpr double most_bits = 48;
    return std::exp2(-std::min(std::ceil(std::log2(std::max(count, 1.0)) / p), most_bits));
}

}  // namespace tilegrad::detail
