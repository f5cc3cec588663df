// Fourier transforms, windows and mel filters. A last axis of one holds a real number, and one of two a complex
// one.
#include <cmath>
#include <numbers>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/fft/fft.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail::onnx {
namespace {

Tensor conjugate(const Tensor& x) { return x.size(-1) == 1 ? x : stack({select(x, -1, 0), -select(x, -1, 1)}, -1); }

/// All `n` frequencies along `axis`, or only those up to the middle.
Tensor spectrum(const Tensor& x, std::int64_t n, int axis, bool onesided) {
    require(x.size(-1) == 1 || (x.size(-1) == 2 && !onesided), "signal",
            "it has shape {}; expected a last axis of 1, or of 2 unless onesided", x.shape());
    const auto of_part = [&](std::int64_t part) {
        const Tensor half = fft::rfft(select(x, -1, part), n, axis);
        return onesided ? half : concat({half, conjugate(flip(slice(half, axis, 1, (n + 1) / 2), {axis}))}, axis);
    };
    if (x.size(-1) == 1) return of_part(0);
    return of_part(0) + flip(conjugate(of_part(1)), {-1});
}

Step import_dft(NodeReader& node) {
    return [listed = node.opset() < 20 ? node.integer("axis", 1) : -2, inverse = node.flag("inverse"),
            onesided = node.flag("onesided")](Arguments& x) {
        const int axis = checked_axis("axis", x[2].defined() ? x[2].item<std::int64_t>() : listed, x[0].rank());
        require(axis < x[0].rank() - 1, "axis", "it is the last one, which holds the parts of a number");
        const std::int64_t whole = inverse && onesided ? 2 * (x[0].size(axis) - 1) : x[0].size(axis);
        const std::int64_t n = x[1].defined() ? x[1].item<std::int64_t>() : whole;
        if (inverse && onesided) return unsqueeze(fft::irfft(x[0], n, axis), -1).to(x[0].dtype());
        const Tensor wide = x[0].to(DType::Float64);
        return (inverse ? conjugate(spectrum(conjugate(wide), n, axis, false)) / n
                        : spectrum(wide, n, axis, onesided))
            .to(x[0].dtype());
    };
}

Step import_stft(NodeReader& node) {
    return [onesided = node.flag("onesided", true)](Arguments& x) {
        const Tensor signal = x[0].rank() == 2 ? unsqueeze(x[0], -1) : x[0];
        const auto hop = x[1].item<std::int64_t>();
        const std::int64_t n = x[3].defined()   ? x[3].item<std::int64_t>()
                               : x[2].defined() ? x[2].size(0)
                                                : signal.size(1);
        require(signal.rank() == 3 && hop > 0 && n > 0 && n <= signal.size(1), "signal",
                "one of shape {} has no frames of {} samples, {} apart", x[0].shape(), n, hop);
        const Tensor starts = arange((signal.size(1) - n) / hop + 1) * hop;
        const Tensor frames = index_select(signal, 1, unsqueeze(starts, 1) + arange(n));
        return spectrum(x[2].defined() ? frames * reshape(x[2], {n, 1}) : frames, n, 2, onesided).to(x[0].dtype());
    };
}

/// The window a - b cos(t) + c cos(2t), where t makes one turn.
Step cosine_window(NodeReader& node, double a, double b, double c) {
    return [=, periodic = node.flag("periodic", true),
            dtype = node.dtype("output_datatype").value_or(DType::Float32)](Arguments& x) {
        const auto length = x[0].item<std::int64_t>();
        require(length >= 0, "size", "it is {}; expected 0 or more", length);
        const Tensor t = arange(length, DType::Float64) * (2 * std::numbers::pi) / (periodic ? length : length - 1);
        return (a - b * cos(t) + c * cos(2 * t)).to(dtype);
    };
}

Step import_hann_window(NodeReader& node) { return cosine_window(node, 0.5, 0.5, 0); }
Step import_blackman_window(NodeReader& node) { return cosine_window(node, 0.42, 0.5, 0.08); }
Step import_hamming_window(NodeReader& node) {
    if (node.opset() < 29) return cosine_window(node, 25.0 / 46, 21.0 / 46, 0);
    return cosine_window(node, node.real("alpha", 0.54F), node.real("beta", 0.46F), 0);
}

/// Triangles whose corners are evenly spaced in mels and then rounded down to frequency bins. As in onnxruntime,
/// the last corner lies one step below the upper edge.
Step import_mel_weight_matrix(NodeReader& node) {
    return [dtype = node.dtype("output_datatype").value_or(DType::Float32)](Arguments& x) {
        const auto bands = x[0].item<std::int64_t>();
        const auto length = x[1].item<std::int64_t>();
        const auto rate = x[2].item<double>();
        const auto low = x[3].item<double>();
        const auto high = x[4].item<double>();
        require(bands >= 0 && bands < max_elements && length >= 0 && length < max_elements && rate > 0 &&
                    low >= 0 && low <= high,
                "inputs", "{} bands from {} to {} Hz do not fit a DFT of length {} at {} Hz", bands, low, high,
                length, rate);
        // Mels are proportional to log(1 + hertz / 700).
        const double first = std::log1p(low / 700);
        const double step = (std::log1p(high / 700) - first) / static_cast<double>(bands + 2);
        const Tensor hertz = 700 * expm1(arange(bands + 2, DType::Float64) * step + first);
        const Tensor corners = floor(hertz * (length + 1) / rate);
        const Tensor peaks = slice(corners, 0, 1, bands + 1);
        const Tensor offsets = unsqueeze(arange(length / 2 + 1, DType::Float64), 1) - peaks;
        const Tensor widths =
            where(offsets < 0, peaks - slice(corners, 0, 0, bands), slice(corners, 0, 2, bands + 2) - peaks);
        return maximum(1 - abs(offsets) / maximum(widths, 1), 0).to(dtype);
    };
}

constexpr Importer fourier_table[] = {
    {"BlackmanWindow", {.trained = 0}, import_blackman_window},
    {"HammingWindow", {.trained = 0}, import_hamming_window},
    {"HannWindow", {.trained = 0}, import_hann_window},
    {"MelWeightMatrix", {.required = 5, .trained = 0}, import_mel_weight_matrix},
    {"DFT", {.optional = 2, .trained = 1}, import_dft},
    {"STFT", {.required = 2, .optional = 2, .trained = 1, .trainable = 0b100}, import_stft},
};

}  // namespace

std::span<const Importer> fourier_importers() { return fourier_table; }

}  // namespace tilegrad::detail::onnx
