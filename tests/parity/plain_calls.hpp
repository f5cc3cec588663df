// Calls of a plain function. A case lists its arguments in order, and a tensor by its place among the inputs.
#pragma once

#include "parity/calls.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tilegrad::parity {

template <class T>
T argument(const Tensors& inputs, const Json& value) {
    if constexpr (std::is_same_v<T, Tensor>) {
        return value.is_null() ? Tensor() : inputs.at(value.get<std::size_t>());
    } else if constexpr (std::is_same_v<T, Number>) {
        return value.is_number_integer() ? Number(value.get<std::int64_t>()) : Number(value.get<double>());
    } else if constexpr (requires(T optional) { optional.has_value(); }) {
        return value.is_null() ? T() : T(argument<typename T::value_type>(inputs, value));
    } else {
        return value.get<T>();
    }
}

inline Tensors listed(const Tensor& y) { return {y}; }
inline Tensors listed(const Tensors& y) { return y; }
inline Tensors listed(const ValuesAndIndices& y) { return {y.values, y.indices}; }
inline Tensors listed(const UniqueValues& y) { return {y.values, y.inverse, y.counts}; }

/// With the option "second", the gradient of sum(sin(y)) for that input, which the harness differentiates again.
inline Outputs run(const Tensors& inputs, const Json& options, const std::function<Tensors()>& call) {
    if (!options.contains("second")) return call();
    Tape inner;
    return inner.gradient(sum(sin(call().at(0))), {inputs.at(options["second"].get<std::size_t>())});
}

template <class Result, class... Parameters>
Call call(Result (*function)(Parameters...)) {
    return [function](const Tensors& inputs, const Json& options) {
        const auto with_arguments = [&]<std::size_t... I>(std::index_sequence<I...>) {
            return listed(function(argument<std::remove_cvref_t<Parameters>>(inputs, options["args"].at(I))...));
        };
        return run(inputs, options, [&] { return with_arguments(std::index_sequence_for<Parameters...>()); });
    };
}

using In = const Tensor&;
using List = const Ints&;
using Int = std::int64_t;
using MaybeInt = std::optional<Int>;

/// Picks the overload with these parameters.
template <class... Parameters>
Call overload(Tensor (*function)(Parameters...)) {
    return call(function);
}

#define PLAIN(name) {"ops." #name, call(name)}

}  // namespace tilegrad::parity
