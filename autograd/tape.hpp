// Reverse-mode automatic differentiation. Make a `Tape` before the forward pass:
//
//     const Tensor w = randn({3}).set_requires_grad();
//     Tape tape;
//     const Tensor loss = sum(w * w);
//     tape.backward(loss);  // w.grad() is now 2 * w
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

namespace detail {
class Recording;

/// The recording that this thread's ops go to: none without a tape, or while recording is paused.
inline constinit thread_local Recording* active_recording = nullptr;
}  // namespace detail

/// The options of a `Tape`.
struct TapeOptions {
    /// Allows several backward passes over the same ops. By default, a pass frees each op that it has used.
    bool keep = false;
};

/// Records the ops that this thread runs while the tape exists, so that it can compute their gradients. Without a
/// tape, nothing is recorded.
///
/// Tapes can be nested. An outer tape also records the backward passes of an inner one, which gives higher
/// derivatives. The ops of the inner tape then stay in memory until a pass of the outer tape frees them, or the
/// outer tape ends.
class Tape {
public:
    [[nodiscard]] Tape() : Tape(TapeOptions{}) {}
    [[nodiscard]] explicit Tape(TapeOptions options);
    Tape(const Tape&) = delete;
    Tape& operator=(const Tape&) = delete;
    ~Tape();

    /// Computes the gradient of the one-element tensor `loss` with respect to every leaf that it depends on, and
    /// adds it to that leaf's `grad()`. This is PyTorch's `loss.backward()`.
    void backward(const Tensor& loss);
    /// Runs the backward pass from a `y` of any shape, given its upstream gradient `dy`.
    void backward(const Tensor& y, const Tensor& dy);

    /// Returns the gradient of the one-element tensor `y` with respect to each of `inputs`, like
    /// `torch.autograd.grad`. It does not change `grad()`. An input that `y` does not depend on gets zeros.
    Tensors gradient(const Tensor& y, const Tensors& inputs);
    /// Returns the gradients for a `y` of any shape, given its upstream gradient `dy`.
    Tensors gradient(const Tensor& y, const Tensors& inputs, const Tensor& dy);

    /// Whether `y` is the result of an op that is still on this tape.
    bool recorded(const Tensor& y) const;
    /// The number of ops on this tape.
    std::size_t size() const;

private:
    friend class detail::Recording;

    detail::Recording* recording_;
    std::size_t first_entry_ = 0;
    std::size_t first_hook_ = 0;
    TapeOptions options_;
};

/// Pauses recording on this thread until the end of the scope, like `torch.no_grad`. A tape that is made during the
/// pause still records, independently of the paused one.
class NoGrad {
public:
    [[nodiscard]] NoGrad() noexcept;
    NoGrad(const NoGrad&) = delete;
    NoGrad& operator=(const NoGrad&) = delete;
    ~NoGrad();

private:
    detail::Recording* paused_;
    std::uint64_t paused_id_;
};

/// Whether an op on `x` would be recorded now: a tape is recording, and `x` is a leaf or was computed from one.
bool is_tracked(const Tensor& x);

}  // namespace tilegrad
