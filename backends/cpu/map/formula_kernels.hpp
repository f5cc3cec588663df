// Makes vector kernels of formulas. The build writes a source that includes this, and then every *_formulas.hpp.
#pragma once

// NOLINTBEGIN(misc-definitions-in-headers): only that one source sees these definitions.
#define TILEGRAD_FORMULA(F)                                                 \
    TILEGRAD_KERNELS(KernelsOf<F>) { return {simd::formula_kernels<F>()}; } \
    TILEGRAD_PICK_LEVEL(F)

// Which level's kernels to use is decided in code that runs on any machine that the build is for.
#ifdef TILEGRAD_SIMD_LOWEST
#define TILEGRAD_PICK_LEVEL(F)                    \
    template <>                                   \
    const FormulaKernels& compiled_formula<F>() { \
        return kernels<KernelsOf<F>>();           \
    }                                             \
    static_assert(true)
#else
#define TILEGRAD_PICK_LEVEL(F) static_assert(true)
#endif
// NOLINTEND(misc-definitions-in-headers)

#include "tilegrad/backends/cpu/map/formula_functions.hpp"
#include "tilegrad/backends/cpu/map/row_kernels.hpp"
#include "tilegrad/framework/formula/formula.hpp"

namespace tilegrad::detail {

// Vectors belong to no namespace, so their functions must be in sight where a formula is written.
using namespace simd;

template <class F>
struct KernelsOf : FormulaKernels {};

namespace simd {
inline namespace TILEGRAD_SIMD_LEVEL {

template <class F, class T, int... Input, int... Constant>
[[gnu::flatten]] void run_formula(void* const* rows, std::int64_t count, [[maybe_unused]] const double* constants,
                                  std::integer_sequence<int, Input...> /*inputs*/,
                                  std::integer_sequence<int, Constant...> /*constants*/) {
    const T* const inputs[] = {static_cast<const T*>(rows[Input])...};
    [[maybe_unused]] const Vec<T> fixed[] = {splat(static_cast<T>(constants[Constant]))..., Vec<T>{}};
    T* const output = static_cast<T*>(rows[F::inputs]);
    std::int64_t i = 0;
    // Only a short formula repays a loop of its own for whole vectors, which doubles its time to compile.
    if constexpr (cost_of<F> < 4) {
        for (; i + lanes<T> <= count; i += lanes<T>)
            store(output + i, F::at(load(inputs[Input] + i)..., fixed[Constant]...));
    }
    for (; i < count; i += lanes<T>)
        store_some(output + i, F::at(load_some(inputs[Input] + i, count - i)..., fixed[Constant]...), count - i);
}

template <class F, class T>
void formula_row(void* const* rows, std::int64_t count, const double* constants) {
    constexpr int constant_count = argument_count<F, Vec<T>>() - F::inputs;
    run_formula<F, T>(rows, count, constants, std::make_integer_sequence<int, F::inputs>(),
                      std::make_integer_sequence<int, constant_count>());
}

/// The compiler computes once what the two have in common.
template <class Gradient>
[[gnu::flatten]] void gradient_and_function_row(void* const* rows, std::int64_t count,
                                                const double* /*constants*/) {
    const auto* dy = static_cast<const float*>(rows[0]);
    const auto* x = static_cast<const float*>(rows[1]);
    auto* dx = static_cast<float*>(rows[2]);
    auto* y = static_cast<float*>(rows[3]);
    for (std::int64_t i = 0; i < count; i += lanes<float>) {
        const Vec<float> input = load_some(x + i, count - i);
        const Vec<float> gradient = Gradient::at(load_some(dy + i, count - i), input);
        const Vec<float> value = Gradient::Function::at(input);
        store_some(dx + i, gradient, count - i);
        store_some(y + i, value, count - i);
    }
}

/// For a run whose sum, or a term of it, overflows before it is scaled.
template <class F, class T>
[[gnu::cold, gnu::noinline]] double sum_scaled_terms(const T* first, const T* second, std::int64_t count,
                                                     double number, double scale) {
    double total = 0;
    for (std::int64_t i = 0; i < count; ++i)
        total += scale * F::at(splat<double>(first[i]), splat<double>(second[i]), splat(number))[0];
    return total;
}

template <class F, class T>
[[gnu::flatten]] double sum_formula(const View& first_view, const View& second_view, double number, double scale) {
    // Runs are short so that a float32 sum keeps its precision.
    constexpr std::int64_t run = 32 * lanes<T>;
    const T* first = first_view.data<T>();
    const T* second = second_view.data<T>();
    const std::int64_t count = first_view.shape[0];
    const auto fixed = splat(static_cast<T>(number));
    double total = 0;
    for (std::int64_t i = 0; i < count;) {
        const std::int64_t begin = i;
        const std::int64_t end = count - i < run ? count : i + run;
        Vec<T> sum{};
        for (; i + lanes<T> <= end; i += lanes<T>) sum += F::at(load(first + i), load(second + i), fixed);
        if (i < end) {
            const auto last = F::at(load_first(first + i, end - i), load_first(second + i, end - i), fixed);
            sum += lane_numbers<T>() < static_cast<T>(end - i) ? last : 0;
            i = end;
        }
        const T part = sum_lanes(sum);
        total += __builtin_isfinite(part)
                     ? scale * part
                     : sum_scaled_terms<F>(first + begin, second + begin, end - begin, number, scale);
    }
    return total;
}

template <class F>
FormulaKernels formula_kernels() {
    FormulaKernels table{formula_row<F, float>, formula_row<F, double>};
    if constexpr (TakesIntegers<F>) table.int64 = formula_row<F, std::int64_t>;
    if constexpr (requires { F::summed; }) {
        table.sum_float32 = sum_formula<F, float>;
        table.sum_float64 = sum_formula<F, double>;
    }
    if constexpr (requires { F::Function::shares_with_gradient; }) {
        table.function = formula_row<typename F::Function, float>;
        table.with_function = gradient_and_function_row<F>;
    }
    return table;
}

}  // namespace TILEGRAD_SIMD_LEVEL
}  // namespace simd
}  // namespace tilegrad::detail
