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

    /// Computes the gradient of `loss`, which must have one element, and adds it to `grad()` of every tensor that
    /// requires a gradient and that the loss depends on.
    void backward(const Tensor& loss);
    /// Like `backward(loss)`, for an output `y` of any shape. `dy` is the gradient of the loss with respect to `y`.
    void backward(const Tensor& y, const Tensor& dy);

    /// Returns the gradient of `y`, which must have one element, with respect to each of `inputs`. An input that
    /// `y` does not depend on gets zeros. No `grad()` changes.
    Tensors gradient(const Tensor& y, const Tensors& inputs);
    /// Like `gradient(y, inputs)`, for a `y` of any shape. `dy` is the gradient of the loss with respect to `y`.
    Tensors gradient(const Tensor& y, const Tensors& inputs, const Tensor& dy);

    /// Whether `y` is the result of an op that this tape holds.
    bool recorded(const Tensor& y) const;
    /// The number of ops that this tape holds.
    std::size_t size() const;

private:
    friend class detail::Recording;

    detail::Recording* recording_;
    std::size_t first_entry_ = 0;
    TapeOptions options_;
};

/// Pauses recording on this thread while the object exists. A tape that is made during the pause records
/// independently of the paused one.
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

/// Whether an op on `x` would be recorded now. That is so if a tape is recording, and `x` requires a gradient or
/// was computed under a tape from a tensor that does.
bool is_tracked(const Tensor& x);

}  // namespace tilegrad
