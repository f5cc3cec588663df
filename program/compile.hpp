// Compiling a function of tensors, such as a whole training step:
//
//     auto step = compile([&](const Tensor& x, const Tensor& y) {
//         Tape tape;
//         const Tensor loss = mse_loss(model(x), y);
//         tape.backward(loss);
//         optimizer.step();
//         optimizer.zero_grad();
//         return loss;
//     });
//     for (auto [x, y] : loader) step(x, y);
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "tilegrad/program/program.hpp"

namespace tilegrad {

/// Options for `compile`.
struct CompileOptions {
    ProgramOptions program;         ///< The options for each `Program` that is traced.
    std::size_t most_programs = 8;  ///< How many programs are cached. The least recently used one is evicted.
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

/// The callable that `compile` returns. Only one thread may call it at a time.
template <class Function>
class Compiled {
public:
    /// Stores the function. It is not traced until the first call.
    explicit Compiled(Function function, const CompileOptions& options = {})
        : function_(std::move(function)), cache_(options) {}

    /// Runs the cached program for these inputs, tracing the function first if there is none. Returns what the
    /// function would return.
    template <class... Inputs>
    auto operator()(const Inputs&... inputs) {
        return call(&detail::ProgramCache::run, std::index_sequence_for<Inputs...>(), inputs...);
    }

    /// Runs several steps in one call. Each input has an extra first axis that indexes the steps, and the results
    /// are stacked along a new first axis.
    template <class... Inputs>
    auto run_steps(const Inputs&... stacked_inputs) {
        return call(&detail::ProgramCache::run_steps, std::index_sequence_for<Inputs...>(), stacked_inputs...);
    }

    /// The program that ran last, for printing it or querying its memory. The next call may invalidate the
    /// reference.
    const Program& program() const { return cache_.latest(); }
    /// The number of programs that have been traced so far.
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

/// Wraps a function of tensors so that it runs as an optimized `Program`, in the role of `torch.compile`. The
/// function may return void, `Tensor`, `Tensors`, `NamedTensors`, or a pair, tuple or array of tensors.
///
/// The first call traces the function. It is traced again for other input shapes, dtypes or layouts, for another
/// device, and after a change to the model's mode, layers or frozen parameters. Its C++ code runs only during a
/// trace, so pass any value that changes as a tensor. Under a `Tape` or a `StopAtNan`, the function is called
/// directly, so that they see its ops.
template <class Function>
Compiled<Function> compile(Function function, const CompileOptions& options = {}) {
    return Compiled<Function>(std::move(function), options);
}

}  // namespace tilegrad
