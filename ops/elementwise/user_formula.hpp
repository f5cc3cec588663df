#pragma once

#include <string_view>
#include <type_traits>

#include "tilegrad/framework/formula/formula.hpp"

namespace tilegrad {
namespace detail {

/// `formula` as one kernel, or an undefined tensor if it has to run as ops.
Tensor map_if_fused(std::string_view name, const Formula& formula, std::span<const Tensor* const> inputs,
                    const Constants& constants);

/// What the ops have given, as the kernel would have: a new tensor with the shape of the broadcast inputs.
Tensor like_fused(std::string_view name, const Tensor& result, std::span<const Tensor* const> inputs);

template <class T>
inline constexpr int tensor_count = std::is_base_of_v<Tensor, T> ? 1 : 0;

template <class F, int Inputs, int Arguments>
inline constexpr Formula user_formula = []<int... I>(std::integer_sequence<int, I...>) {
    using symbolic::Symbol;
    return Formula{Inputs, Arguments - Inputs, false, 1, [](const Symbol* x) -> Symbol { return F()(x[I]...); },
                   nullptr};
}(std::make_integer_sequence<int, Arguments>());

}  // namespace detail

/// Applies a formula of your own to each element, as in
/// `elementwise("mix", [](auto a, auto b) { return a * exp(b); }, x, y)`. A GPU runs it as one fused kernel, unless
/// a tape has to record its individual ops.
///
/// The arguments are 1 to 7 floating-point tensors, which broadcast, followed by up to 4 numbers. `formula` must be
/// a lambda with `auto` parameters and no captures. It may use `+ - * /`, comparisons inside `where`, and
/// unqualified calls of abs, exp, expm1, log, log1p, log2, log10, sqrt, pow, sin, cos, tan, asin, acos, atan, tanh,
/// sigmoid, erf, floor, round and sign.
template <class F, class... Arguments>
Tensor elementwise(std::string_view name, F formula, const Arguments&... arguments) {
    constexpr int inputs = (0 + ... + detail::tensor_count<Arguments>);
    static_assert(std::is_empty_v<F>, "the formula may capture nothing; pass tensors and numbers as arguments");
    static_assert(inputs >= 1 && inputs <= 7 && sizeof...(Arguments) - inputs <= 4,
                  "expected 1 to 7 tensors, and then up to 4 numbers");
    static_assert(
        [] {
            int position = 0;
            return (... && (detail::tensor_count<Arguments> == (position++ < inputs ? 1 : 0)));
        }(),
        "the tensors come before the numbers");
    const Tensor* tensors[inputs] = {};
    detail::Constants numbers{};
    int position = 0;
    const auto take = [&]<class T>(const T& argument) {
        if constexpr (detail::tensor_count<T> == 1) {
            tensors[position++] = &argument;
        } else {
            numbers[position++ - inputs] = static_cast<double>(argument);
        }
    };
    (take(arguments), ...);
    Tensor fused =
        detail::map_if_fused(name, detail::user_formula<F, inputs, sizeof...(Arguments)>, tensors, numbers);
    if (fused.defined()) return fused;
    // Two integers must not be divided as integers.
    return detail::like_fused(
        name,
        formula(static_cast<std::conditional_t<detail::tensor_count<Arguments> == 1, const Tensor&, double>>(
            arguments)...),
        tensors);
}

}  // namespace tilegrad
