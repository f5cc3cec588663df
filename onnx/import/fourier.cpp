// Fourier transforms. A last axis of one holds a real number, and one of two a complex one.
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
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
    if (!node.has_input(2) && !node.has_input(3)) node.refuse("neither a window nor a frame_length");
    return [onesided = node.flag("onesided", true)](Arguments& x) {
        const Tensor signal = x[0].rank() == 2 ? unsqueeze(x[0], -1) : x[0];
        const auto hop = x[1].item<std::int64_t>();
        const std::int64_t n = x[3].defined() ? x[3].item<std::int64_t>() : x[2].size(0);
        require(signal.rank() == 3 && hop > 0 && n > 0 && n <= signal.size(1), "signal",
                "one of shape {} has no frames of {} samples, {} apart", x[0].shape(), n, hop);
        const Tensor starts = arange((signal.size(1) - n) / hop + 1) * hop;
        const Tensor frames = index_select(signal, 1, unsqueeze(starts, 1) + arange(n));
        return spectrum(x[2].defined() ? frames * reshape(x[2], {n, 1}) : frames, n, 2, onesided).to(x[0].dtype());
    };
}

constexpr Importer table[] = {
    {"DFT", {.optional = 2, .trained = 1}, import_dft},
    {"STFT", {.required = 2, .optional = 2, .trained = 1, .trainable = 0b100}, import_stft},
};

}  // namespace

std::span<const Importer> fourier_importers() { return table; }

}  // namespace tilegrad::detail::onnx
