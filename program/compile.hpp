#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "tilegrad/program/program.hpp"

namespace tilegrad {

/// How `compile` makes and keeps its programs.
struct CompileOptions {
    ProgramOptions program;         ///< For each of them.
    std::size_t most_programs = 8;  ///< Beyond this, the one that has gone unused for longest is dropped.
};

namespace detail {

/// The programs of one function, by what they were traced for. They share one arena.
class ProgramCache {
public:
    using Body = std::function<NamedTensors(const Tensors&)>;

    explicit ProgramCache(const CompileOptions& options);
    ProgramCache(ProgramCache&& other) noexcept;
    ProgramCache& operator=(ProgramCache&& other) noexcept;
    ~ProgramCache();

    NamedTensors run(const Tensors& inputs, const Body& function);
    NamedTensors run_steps(const Tensors& stacked_inputs, const Body& function);
    const Program& latest() const;
    std::size_t capture_count() const;

private:
    struct State;

    State& state() const;

    std::unique_ptr<State> state_;
};

/// A list under names that keep its order, and back.
NamedTensors numbered(const Tensors& tensors);
Tensors in_order(const NamedTensors& tensors);

template <class Result>
NamedTensors pack_result(const Result& result) {
    if constexpr (std::is_same_v<Result, NamedTensors>) {
        return result;
    } else if constexpr (std::is_same_v<Result, Tensors>) {
        return numbered(result);
    } else if constexpr (std::is_convertible_v<Result, Tensor>) {
        return numbered({result});
    } else {
        static_assert(
            requires { std::tuple_size<Result>::value; },
            "compile: the function must return nothing, a Tensor, Tensors, NamedTensors, or a pair, tuple or "
            "array of tensors. Return a loss as a tensor, and call item() on the result");
        return std::apply([](const auto&... parts) { return numbered({Tensor(parts)...}); }, result);
    }
}

template <class Result>
auto unpack_result(const NamedTensors& packed) {
    if constexpr (std::is_same_v<Result, NamedTensors>) {
        return packed;
    } else if constexpr (std::is_same_v<Result, Tensors>) {
        return in_order(packed);
    } else if constexpr (std::is_convertible_v<Result, Tensor>) {
        return packed.begin()->second;
    } else if constexpr (!std::is_void_v<Result>) {
        return [parts = in_order(packed)]<std::size_t... I>(std::index_sequence<I...>) {
            return Result{parts[I]...};
        }(std::make_index_sequence<std::tuple_size_v<Result>>());
    }
}

}  // namespace detail

/// A function that runs as a Program: see `compile`. One thread at a time may call it.
template <class Function>
class Compiled {
public:
    /// Traces nothing yet.
    explicit Compiled(Function function, const CompileOptions& options = {})
        : function_(std::move(function)), cache_(options) {}

    /// Gives what the function would give for these tensors.
    template <class... Inputs>
    auto operator()(const Inputs&... inputs) {
        return call(&detail::ProgramCache::run, std::index_sequence_for<Inputs...>(), inputs...);
    }

    /// Calls it once for each position along the first axis of the inputs, and stacks the results along a new one.
    template <class... Inputs>
    auto run_steps(const Inputs&... stacked_inputs) {
        return call(&detail::ProgramCache::run_steps, std::index_sequence_for<Inputs...>(), stacked_inputs...);
    }

    /// The program that has run last, to print it or to ask for its memory. The next call may drop it.
    const Program& program() const { return cache_.latest(); }
    /// How many programs have been made so far.
    std::size_t capture_count() const { return cache_.capture_count(); }

private:
    template <class Run, std::size_t... I, class... Inputs>
    auto call(Run run, std::index_sequence<I...> /*positions*/, const Inputs&... inputs) {
        static_assert((std::is_convertible_v<Inputs, Tensor> && ...),
                      "compile: the arguments must be tensors. Pass a number that changes as full({}, number)");
        const auto apply = [this]([[maybe_unused]] const Tensors& x) { return function_(x[I]...); };
        using Result = decltype(apply(Tensors()));
        const auto body = [&](const Tensors& x) {
            if constexpr (std::is_void_v<Result>) {
                apply(x);
                return NamedTensors();
            } else {
                return detail::pack_result(apply(x));
            }
        };
        return detail::unpack_result<Result>((cache_.*run)(Tensors{Tensor(inputs)...}, body));
    }

    Function function_;
    detail::ProgramCache cache_;
};

/// Turns a function of tensors, such as a training step, into one that runs as an optimized Program.
///
/// It returns nothing, a Tensor, Tensors, NamedTensors, or a pair, tuple or array of tensors. The first call traces
/// it, and so does a call with other shapes, dtypes or layouts, on another device, or after a change to the model's
/// mode, layers or frozen parameters. Its C++ code runs only then. Under a Tape or a StopAtNan it is simply
/// called, so that those see its ops.
template <class Function>
Compiled<Function> compile(Function function, const CompileOptions& options = {}) {
    return Compiled<Function>(std::move(function), options);
}

}  // namespace tilegrad
