// Turns a formula on vectors into a pointwise kernel for every level and dtype. In a *.simd.cpp file:
//
//     struct Scaled {
//         static constexpr int inputs = 1;                       // further arguments are constants
//         static auto at(auto x, auto factor) { return x * factor; }
//     };
//     TILEGRAD_FORMULA(Scaled);
//     ... map<Scaled>("scale", {.constants = {2.5}}, x) ...
//
// A formula may also declare `integers = true` to get an int64 kernel, and its `cost`.
#pragma once

#include <limits>

#include "tilegrad/framework/pointwise.hpp"
#include "tilegrad/framework/simd/vec.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {

/// The row kernels of one formula.
template <class Formula>
struct FormulaRows {
    RowKernel float32;
    RowKernel float64;
    RowKernel int64;
};

template <class Formula>
concept TakesIntegers = Formula::integers;

namespace simd {
inline namespace TILEGRAD_SIMD_LEVEL {

template <class Formula, class V, class... Known>
consteval int argument_count() {
    if constexpr (requires(Known... known) { Formula::at(known...); }) {
        return sizeof...(Known);
    } else {
        return argument_count<Formula, V, V, Known...>();
    }
}

template <class Formula, class T, int... Input, int... Constant>
[[gnu::flatten]] void run_formula(void* const* rows, std::int64_t count, [[maybe_unused]] const double* constants,
                                  std::integer_sequence<int, Input...> /*inputs*/,
                                  std::integer_sequence<int, Constant...> /*constants*/) {
    const T* const inputs[] = {static_cast<const T*>(rows[Input])...};
    [[maybe_unused]] const Vec<T> fixed[] = {splat(static_cast<T>(constants[Constant]))..., Vec<T>{}};
    T* const output = static_cast<T*>(rows[Formula::inputs]);
    std::int64_t i = 0;
    for (; i + lanes<T> <= count; i += lanes<T>) {
        store(output + i, Formula::at(load(inputs[Input] + i)..., fixed[Constant]...));
    }
    if (i < count) {
        store_first(output + i, Formula::at(load_first(inputs[Input] + i, count - i)..., fixed[Constant]...),
                    count - i);
    }
}

template <class Formula, class T>
void formula_row(void* const* rows, std::int64_t count, const double* constants) {
    constexpr int constant_count = argument_count<Formula, Vec<T>>() - Formula::inputs;
    run_formula<Formula, T>(rows, count, constants, std::make_integer_sequence<int, Formula::inputs>(),
                            std::make_integer_sequence<int, constant_count>());
}

template <class Formula>
FormulaRows<Formula> formula_rows() {
    RowKernel integer_row = nullptr;
    if constexpr (TakesIntegers<Formula>) integer_row = formula_row<Formula, std::int64_t>;
    return {formula_row<Formula, float>, formula_row<Formula, double>, integer_row};
}

}  // namespace TILEGRAD_SIMD_LEVEL
}  // namespace simd

/// How `map` runs a formula.
struct MapOptions {
    Constants constants{};
    bool reuse_first = false;  ///< The caller has no more use for the first input.
    bool as_bool = false;      ///< The formula gives 0 or 1, and the result is a Bool tensor.
};

/// Whether `number` keeps its size as a float32: it is neither too large nor too small.
constexpr bool fits_float32(double number) {
    const double size = number < 0 ? -number : number;
    if (size < std::numeric_limits<float>::min()) return size == 0;
    return size <= std::numeric_limits<float>::max() || size > std::numeric_limits<double>::max();
}

/// `Formula`'s kernel for operands of `dtype`. A constant that float32 cannot hold calls for float64.
template <class Formula>
Pointwise pointwise(std::string_view name, DType dtype, const Constants& constants = {}) {
    const auto& rows = kernels<FormulaRows<Formula>>();
    Pointwise result{name, rows.float32, compute_dtype(dtype), constants};
    for (int i = 0; i < simd::argument_count<Formula, simd::Vec<float>>() - Formula::inputs; ++i) {
        if (is_floating(dtype) && !fits_float32(constants[i])) result.compute = DType::Float64;
    }
    if (result.compute != DType::Float32) result.kernel = is_floating(dtype) ? rows.float64 : rows.int64;
    if constexpr (requires { Formula::cost; }) result.cost = Formula::cost;
    return result;
}

/// `Formula` at each element of the broadcast inputs, in their promoted dtype. Integers give float32, unless the
/// formula takes them.
template <class Formula, class... Rest>
Tensor map(std::string_view name, const MapOptions& options, const Tensor& first, const Rest&... rest) {
    static_assert(1 + sizeof...(Rest) == Formula::inputs);
    DType dtype = first.dtype();
    if constexpr (sizeof...(Rest) == 1) {
        if (((rest.dtype() != dtype) || ...)) dtype = result_dtype(first, rest...);
    } else {
        ((dtype = promote(dtype, rest.dtype())), ...);
    }
    if constexpr (!TakesIntegers<Formula>) dtype = floating_dtype(dtype);
    const Tensor* const inputs[] = {&first, &rest...};
    return map_rows(pointwise<Formula>(name, dtype, options.constants), inputs,
                    options.as_bool ? DType::Bool : dtype, options.reuse_first);
}

}  // namespace tilegrad::detail

/// Compiles `Formula` for this level. Use it in namespace tilegrad::detail, right after the formula.
#define TILEGRAD_FORMULA(Formula)                                                    \
    TILEGRAD_KERNELS(FormulaRows<Formula>) { return simd::formula_rows<Formula>(); } \
    static_assert(true)
