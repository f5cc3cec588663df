// An op on each element, from one struct in a *_formulas.hpp file:
//
//     struct LeakyRelu : UnaryFormula {
//         static constexpr std::string_view name = "leaky_relu";
//         static constexpr std::array options = {"negative_slope"};       // arguments after x, if any
//         static auto at(auto x, auto slope) { return where(x > 0, x, x * slope); }
//         static auto gradient(const auto& dy, const auto& x, auto slope) { return where(x > 0, dy, dy * slope); }
//     };
//     TILEGRAD_UNARY(LeakyRelu);
//     ... run_unary<LeakyRelu>(x, {0.01}) ...
//
// `gradient` is written once and used twice: as a formula it is the fused backward kernel, and on tensors it is the
// chain of ops that an outer tape differentiates. Where dy is 0 the gradient is 0,
// except at the points that the formula's `is_pole` names: see `zero_where_unused`. A formula without options whose
// gradient repeats most of its work declares `shares_with_gradient`. A program then recomputes it almost for free.
#pragma once

#include <array>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/formula/formula.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/activation.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"

namespace tilegrad::detail {

/// What a formula need not state.
struct UnaryFormula {
    static constexpr int inputs = 1;
    /// With `save::outputs`, `gradient` is given y in place of x.
    static constexpr Saves saves = save::inputs;
    /// The output goes over an input that nobody else has. Run such an op only on a handle of its own.
    static constexpr bool reuses_input = false;
    static constexpr std::array<const char*, 0> options{};
    static constexpr Constants sample_options{0.3, 1.5};
    static constexpr std::array<double, 2> sample_range{-4, 4};
};

/// The `gradient` of `F` as a formula of its own.
template <class F>
struct GradientOf {
    using Function = F;
    static constexpr int inputs = F::inputs + 1;
    static constexpr double cost = 2;
    static auto at(auto dy, auto saved, auto... options) -> decltype(F::gradient(dy, saved, options...)) {
        auto unused = dy == 0;
        if constexpr (requires { F::is_pole(saved); }) unused = unused & ~F::is_pole(saved);
        return where(unused, 0, F::gradient(dy, saved, options...));
    }
};

/// The constants of `F` under the names in its `options`.
template <class F>
Attributes named_options(const Constants& constants) {
    Attributes named;
    for (const char* option : F::options) named.push_back({option, constants[named.size()]});
    return named;
}

template <class F>
Tensor run_unary(const Tensor& x, const Constants& options = {});

/// The op of `F`. One without a `gradient` is flat wherever it has a slope at all.
template <class F>
struct Unary {
    static constexpr std::string_view name = F::name;
    static constexpr Saves saves = F::saves;
    Constants constants{};

    Tensor forward(const Tensor& x) const { return map<F>(name, {constants, F::reuses_input}, x); }

    void backward([[maybe_unused]] BackwardStep& step) const {
        if constexpr (saves.inputs != 0 || saves.outputs != 0) {
            const Tensor& saved = saves.inputs != 0 ? step.input() : step.output();
            step.give(0, step.is_recorded()
                             ? composed_gradient(widened(step.dy()), widened(saved))
                             : map<GradientOf<F>>(name, {constants, /*reuse_first=*/true}, step.dy(), saved));
        }
    }

    Tensor composed_gradient(const Tensor& dy, const Tensor& saved) const {
        const Tensor gradient = [&]<std::size_t... I>(std::index_sequence<I...>) {
            return F::gradient(dy, saved, constants[I]...);
        }(std::make_index_sequence<F::options.size()>());
        Tensor pole;
        if constexpr (requires { F::is_pole(saved); }) pole = F::is_pole(saved.detach());
        return zero_where_unused(gradient, dy, pole);
    }

    Attributes attributes() const { return named_options<F>(constants); }

    static Samples samples() {
        return {{[](const Tensors& x) { return run_unary<F>(x[0], F::sample_options); },
                 {sample_between(F::sample_range[0], F::sample_range[1], {2, 3, 2, 3})}}};
    }
};

template <class F>
Tensor run_unary(const Tensor& x, const Constants& options) {
    if constexpr (F::saves.outputs != 0) {
        if (is_tracked_half(x)) return run_op(Unary<F>{options}, widened(x)).to(x.dtype());
    }
    return run_op(Unary<F>{options}, x);
}

}  // namespace tilegrad::detail

/// Names `F` and its gradient to the build. Use it in namespace tilegrad::detail.
#define TILEGRAD_UNARY(F) \
    TILEGRAD_FORMULA(F);  \
    TILEGRAD_FORMULA(GradientOf<F>)
