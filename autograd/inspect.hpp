// Looking into a backward pass.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "tilegrad/autograd/tape.hpp"

namespace tilegrad {

namespace detail {
class NanWatch;
}

/// Gets a tensor's gradient, and returns the one to go on with, or an empty handle to keep it.
using GradientHook = std::function<Tensor(const Tensor& gradient)>;

/// Has every pass of the running tape call `hook` with the gradient of `x`, once that is complete and before it is
/// used. `x` may be a leaf or the result of an op. Hooks run in the order given, and end with the tape.
void on_gradient(const Tensor& x, GradientHook hook);

/// What `StopAtNan` stops at.
struct NanOptions {
    bool infinity = false;  ///< Infinite values too.
};

/// While it lives, the first op or backward rule on this thread that produces a NaN throws an Error that names it.
/// Every result is read, so it is slow.
class StopAtNan {
public:
    [[nodiscard]] explicit StopAtNan(NanOptions options = {});
    StopAtNan(const StopAtNan&) = delete;
    StopAtNan& operator=(const StopAtNan&) = delete;
    ~StopAtNan();

private:
    std::unique_ptr<detail::NanWatch> watch_;
};

/// The ops that `tape` holds, as a Graphviz graph. Call it before the pass that frees them. Tensors among `names`,
/// such as a module's `named_parameters()`, are labelled with their names.
std::string to_dot(const Tape& tape, const NamedTensors& names = {});

}  // namespace tilegrad
