// Tools for inspecting and debugging a backward pass.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "tilegrad/autograd/tape.hpp"

namespace tilegrad {

namespace detail {
class NanWatch;
}

/// Receives a tensor's gradient. It returns a replacement for the gradient, or an undefined tensor to keep it.
using GradientHook = std::function<Tensor(const Tensor& gradient)>;

/// Registers `hook` with the running tape. Each backward pass calls the hook with the gradient of `x`, after that
/// gradient is complete and before it is used. `x` may be a leaf or the result of an op.
///
/// The hooks of a tensor run in the order in which they were registered. A hook ends with its tape, except
/// that the tapes around that one still run it in their own passes.
void on_gradient(const Tensor& x, GradientHook hook);

/// The options of `StopAtNan`.
struct NanOptions {
    bool infinity = false;  ///< Also stops at infinite values.
};

/// Until the end of the scope, the first op or backward rule on this thread that produces a NaN throws an `Error`
/// that names it, like PyTorch's `detect_anomaly`. It reads every result, so it is slow.
class StopAtNan {
public:
    [[nodiscard]] explicit StopAtNan(NanOptions options = {});
    StopAtNan(const StopAtNan&) = delete;
    StopAtNan& operator=(const StopAtNan&) = delete;
    ~StopAtNan();

private:
    std::unique_ptr<detail::NanWatch> watch_;
};

/// Returns the ops recorded on `tape` as a Graphviz graph. Call it before the backward pass, which frees them.
/// Tensors that appear in `names`, such as a module's `named_parameters()`, are labelled with their names.
std::string to_dot(const Tape& tape, const NamedTensors& names = {});

}  // namespace tilegrad
