// Fourier transforms of real signals, as in torch.fft. There is no complex dtype, so a complex tensor has an extra
// last axis of length 2 for the real and imaginary parts, as from PyTorch's `view_as_real`. `axis` arguments do not
// count that axis. The transforms run on the CPU in float64, with Eigen's KISS FFT.
#pragma once

#include <optional>

#include "tilegrad/ops/shape/rearrange.hpp"

namespace tilegrad::fft {

/// The normalization. `Backward` divides the inverse transform by the length n, `Forward` divides the forward
/// transform by n, and `Ortho` divides both by sqrt(n).
enum class Norm { Backward, Ortho, Forward };

/// The FFT of a real signal along `axis`, as its first n / 2 + 1 frequencies. If `n` is given, the signal is first
/// truncated or zero-padded to that length.
Tensor rfft(const Tensor& x, std::optional<std::int64_t> n = std::nullopt, std::int64_t axis = -1,
            Norm norm = Norm::Backward);
/// The inverse of `rfft`: a real signal of length `n`. For m frequencies, `n` defaults to 2 * (m - 1).
Tensor irfft(const Tensor& x, std::optional<std::int64_t> n = std::nullopt, std::int64_t axis = -1,
             Norm norm = Norm::Backward);
/// The 2-D FFT of a real signal over `axes`, which `size` optionally truncates or zero-pads. The second axis keeps
/// only its first n / 2 + 1 frequencies.
Tensor rfft2(const Tensor& x, const Ints& size = {}, const Ints& axes = {-2, -1}, Norm norm = Norm::Backward);
/// The inverse of `rfft2`.
Tensor irfft2(const Tensor& x, const Ints& size = {}, const Ints& axes = {-2, -1}, Norm norm = Norm::Backward);

/// The periodic Hann window, the usual `window` for `stft`.
Tensor hann_window(std::int64_t length, DType dtype = DType::Float32);

/// The arguments of PyTorch's `stft` and `istft`.
struct StftOptions {
    std::optional<std::int64_t> hop_length;  ///< The distance between frames. Defaults to n_fft / 4.
    /// The length of the window, which is centred in each frame. Defaults to the length of `window`, or to n_fft.
    std::optional<std::int64_t> win_length;
    Tensor window;       ///< The window function. Defaults to all ones.
    bool center = true;  ///< Centres frame t on sample t * hop_length, instead of starting it there.
    PadMode pad_mode = PadMode::Reflect;  ///< How `stft` pads the signal when `center` is set.
    bool normalized = false;              ///< Divides the result of `stft` by sqrt(n_fft).
    std::optional<std::int64_t> length;   ///< The length of the result of `istft`.
};
/// The short-time Fourier transform of `x` (..., L), with frames of `n_fft` samples. The result has shape
/// (..., n_fft / 2 + 1, frames, 2).
Tensor stft(const Tensor& x, std::int64_t n_fft, const StftOptions& options = {});
/// The inverse of `stft`, in the least-squares sense. The windows must cover every sample.
Tensor istft(const Tensor& x, std::int64_t n_fft, const StftOptions& options = {});

}  // namespace tilegrad::fft
