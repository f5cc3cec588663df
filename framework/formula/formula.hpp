// A function of each element, written once for every back end. It stands in a header named *_formulas.hpp:
//
//     struct Scaled {
//         static constexpr int inputs = 1;                       // further arguments are constants
//         static auto at(auto x, auto factor) { return x * factor; }
//     };
//     TILEGRAD_FORMULA(Scaled);
//     ... map<Scaled>("scale", {.constants = {2.5}}, x) ...
//
// `at` runs on the CPU's vectors and on symbols, so it uses only what expression.hpp lists: `where`, and not `?:`.
// A formula may also declare `integers = true` to work on int64, `summed = true` to give the terms of a Reduce
// call, and its `cost`.
#pragma once

#include <limits>
#include <optional>
#include <span>
#include <utility>

#include "tilegrad/framework/formula/expression.hpp"
#include "tilegrad/framework/primitives/map.hpp"
#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

struct FormulaKernels;

/// A formula with its type erased.
struct Formula {
    int inputs;
    int constants;
    bool integers;
    double cost;  ///< For one element, in copies of one float.
    symbolic::Symbol (*on_symbols)(const symbolic::Symbol* arguments);
    const FormulaKernels& (*cpu_kernels)();  ///< Null for a user's.

    Expression trace() const { return symbolic::trace(on_symbols, inputs, constants); }
};

/// The build compiles each *_formulas.hpp for the CPU, which defines this.
template <class F>
const FormulaKernels& compiled_formula();

template <class F>
concept TakesIntegers = F::integers;

template <class F>
inline constexpr double cost_of = 1;
template <class F>
    requires requires { F::cost; }
inline constexpr double cost_of<F> = F::cost;

/// The number of values of type `V` that `F::at` takes.
template <class F, class V, class... Known>
consteval int argument_count() {
    if constexpr (requires(Known... known) { F::at(known...); }) {
        return sizeof...(Known);
    } else {
        return argument_count<F, V, V, Known...>();
    }
}

template <class F>
inline constexpr Formula formula_of = []<int... I>(std::integer_sequence<int, I...>) {
    using symbolic::Symbol;
    return Formula{F::inputs,
                   int{sizeof...(I)} - F::inputs,
                   TakesIntegers<F>,
                   cost_of<F>,
                   [](const Symbol* arguments) -> Symbol { return F::at(arguments[I]...); },
                   compiled_formula<F>};
}(std::make_integer_sequence<int, argument_count<F, symbolic::Symbol>()>());

inline constexpr double infinite = std::numeric_limits<double>::infinity();
inline constexpr double half_log_two_pi = 0.91893853320467274178;

/// `constant` for a formula's gradient that runs on tensors.
constexpr double constant(const Tensor& /*model*/, double value) { return value; }

/// Whether `number` keeps its size as a float32: it is neither too large nor too small.
constexpr bool fits_float32(double number) {
    const double size = number < 0 ? -number : number;
    if (size < std::numeric_limits<float>::min()) return size == 0;
    return size <= std::numeric_limits<float>::max() || size > std::numeric_limits<double>::max();
}

/// How `map` runs a formula.
struct MapOptions {
    Constants constants{};
    bool reuse_first = false;  ///< The caller has no more use for the first input, which may become the result.
    /// What the inputs count as. Unset, they are promoted, and integers give float32 unless the formula takes them.
    std::optional<DType> dtype;
    std::optional<DType> result;  ///< Unset: that dtype.
};

/// `formula` at each element of the broadcast inputs, in the order in memory of the first that has the result's
/// shape. A constant that float32 cannot hold makes it compute in float64.
Tensor map(const Formula& formula, std::string_view name, const MapOptions& options,
           std::span<const Tensor* const> inputs);

template <class F, class... Inputs>
Tensor map(std::string_view name, const MapOptions& options, const Inputs&... inputs) {
    static_assert(sizeof...(Inputs) == F::inputs);
    const Tensor* const list[] = {&inputs...};
    return map(formula_of<F>, name, options, list);
}

}  // namespace tilegrad::detail

#ifndef TILEGRAD_FORMULA
/// Names a formula to the build. Use it in namespace tilegrad::detail, right after the formula.
#define TILEGRAD_FORMULA(F) static_assert(true)
#endif
