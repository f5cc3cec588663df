// Fourier transforms of real signals, as in torch.fft. A complex number is a last axis of two, as `view_as_real`
// gives it, and `axis` does not count that one. Eigen's KISS FFT does them on the host, in float64.
#pragma once

#include <optional>

#include "tilegrad/ops/shape/rearrange.hpp"

namespace tilegrad::fft {

/// Which direction is divided by the length. `Ortho` divides both by its root.
enum class Norm { Backward, Ortho, Forward };

/// The first n / 2 + 1 frequencies along `axis`, which is first cut or padded with zeros to `n`.
Tensor rfft(const Tensor& x, std::optional<std::int64_t> n = std::nullopt, std::int64_t axis = -1,
            Norm norm = Norm::Backward);
/// The signal of length `n` whose `rfft` is `x`. Without `n`, the length is even.
Tensor irfft(const Tensor& x, std::optional<std::int64_t> n = std::nullopt, std::int64_t axis = -1,
             Norm norm = Norm::Backward);
/// The transform over two `axes` with the lengths `size`. The second is halved, as in `rfft`.
Tensor rfft2(const Tensor& x, const Ints& size = {}, const Ints& axes = {-2, -1}, Norm norm = Norm::Backward);
/// The inverse of `rfft2`.
Tensor irfft2(const Tensor& x, const Ints& size = {}, const Ints& axes = {-2, -1}, Norm norm = Norm::Backward);

/// The periodic Hann window that `stft` usually takes.
Tensor hann_window(std::int64_t length, DType dtype = DType::Float32);

/// The arguments of PyTorch's `stft` and `istft`.
struct StftOptions {
    std::optional<std::int64_t> hop_length;  ///< From one frame to the next. Empty: n_fft / 4.
    std::optional<std::int64_t>
        win_length;      ///< Of the window, which stands in the middle of a frame. Empty: its own, or n_fft.
    Tensor window;       ///< An empty handle stands for ones.
    bool center = true;  ///< Frame t has its middle at t * hop_length, and not its start.
    PadMode pad_mode = PadMode::Reflect;  ///< What `stft` finds beyond the ends, with `center`.
    bool normalized = false;              ///< Divide by the root of n_fft.
    std::optional<std::int64_t> length;   ///< Of the result of `istft`.
};
/// The `rfft` of each frame of `n_fft` samples of `x` (..., L), as (..., n_fft / 2 + 1, frames, 2).
Tensor stft(const Tensor& x, std::int64_t n_fft, const StftOptions& options = {});
/// The signal whose `stft` is nearest to `x`. The windows must leave no sample out.
Tensor istft(const Tensor& x, std::int64_t n_fft, const StftOptions& options = {});

}  // namespace tilegrad::fft
