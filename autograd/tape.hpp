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

/// How a tape behaves.
struct TapeOptions {
    bool keep = false;  ///< Allow several passes over the same ops. Otherwise a pass frees them as it goes.
};

/// Records this thread's ops while it lives. With no tape, nothing is recorded.
///
/// Tapes nest: an outer tape also records the passes of an inner one, which gives higher derivatives.
class Tape {
public:
    [[nodiscard]] Tape() : Tape(TapeOptions{}) {}
    [[nodiscard]] explicit Tape(TapeOptions options);
    Tape(const Tape&) = delete;
    Tape& operator=(const Tape&) = delete;
    ~Tape();

    /// Adds the gradient of `loss`, which has one element, to `grad()` of every leaf that requires it.
    void backward(const Tensor& loss);
    /// As `backward(loss)` for a `y` of any shape, whose own gradient is `dy`.
    void backward(const Tensor& y, const Tensor& dy);

    /// The gradient of `y`, which has one element, for each of `inputs`: zeros where `y` does not depend on it.
    Tensors gradient(const Tensor& y, const Tensors& inputs);
    /// As `gradient(y, inputs)` for a `y` of any shape, whose own gradient is `dy`.
    Tensors gradient(const Tensor& y, const Tensors& inputs, const Tensor& dy);

    /// Whether `y` came out of an op that this tape holds.
    bool recorded(const Tensor& y) const;
    /// The number of ops that this tape holds.
    std::size_t size() const;

private:
    friend class detail::Recording;

    detail::Recording* recording_;
    std::size_t first_entry_ = 0;
    TapeOptions options_;
};

/// Pauses recording on this thread while it lives. A tape made inside the pause records on its own.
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

/// Whether an op on `x` would be recorded now: a tape is running, and `x` is a leaf or came from one.
bool is_tracked(const Tensor& x);

}  // namespace tilegrad
