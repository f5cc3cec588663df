#include <numbers>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/fft/fft.hpp"

namespace tilegrad::detail {
namespace {

/// Cuts signals (..., length) into frames (..., count, size), or adds such frames up. Each is the other's rule.
struct Framing {
    static constexpr std::string_view name = "stft";
    static constexpr Saves saves = save::nothing;
    std::int64_t length;
    std::int64_t size;
    std::int64_t hop;
    bool adds = false;

    /// The frames overlap, so nothing may write to them whole.
    Tensor frames_of(const Tensor& x) const {
        Shape shape = x.shape();
        Ints strides = x.strides();
        shape.back() = (length - size) / hop + 1;
        shape.push_back(size);
        strides.insert(strides.end() - 1, shape[shape.size() - 2] > 1 ? strides.back() * hop : 0);
        return strided_view(x, shape, strides);
    }

    Tensor forward(const Tensor& x) const {
        if (!adds) return frames_of(x);
        Shape shape(x.shape().begin(), x.shape().end() - 1);
        shape.back() = length;
        Tensor total = zeros(shape, x.dtype());
        for (std::int64_t begin = 0; begin < size; begin += hop) {
            const std::int64_t width = std::min(hop, size - begin);
            const Tensor part = narrowed_view(frames_of(total), x.rank() - 1, begin, width);
            part.copy_from(part + narrowed_view(x, x.rank() - 1, begin, width));
        }
        return total;
    }
    void backward(BackwardStep& step) const { step.give(0, run_op(Framing{length, size, hop, !adds}, step.dy())); }
    Attributes attributes() const {
        return {{"length", length}, {"size", size}, {"hop", hop}, {"adds", std::int64_t{adds}}};
    }
    static Samples samples() {
        const auto call = [](const Tensors& x) { return fft::stft(x[0], 6, {.hop_length = 4, .window = x[1]}); };
        return {{call, {sample_values({2, 9}), sample_between(0.6, 1, {5})}}};
    }
};

struct IstftSamples {
    static constexpr std::string_view name = "istft";
    static Samples samples() {
        const auto call = [](const Tensors& x) { return fft::istft(x[0], 4, {.window = fft::hann_window(4)}); };
        return {{call, {sample_values({2, 3, 4, 2})}}};
    }
};

/// What both directions make of their options.
struct FrameRules {
    FrameRules(std::string_view op, std::int64_t n_fft, const fft::StftOptions& options, DType dtype)
        : hop(options.hop_length.value_or(n_fft / 4)),
          norm(options.normalized ? fft::Norm::Ortho : fft::Norm::Backward) {
        const Tensor& given = options.window;
        const std::int64_t width = options.win_length.value_or(given.defined() ? given.numel() : n_fft);
        require(hop >= 1 && hop <= max_elements && width >= 1 && width <= n_fft, op,
                "n_fft is {}, hop_length {} and win_length {}; expected 1 or more of each, and a window that fits "
                "n_fft",
                n_fft, hop, width);
        require(!given.defined() || given.shape() == Shape{width}, op, "the window has shape {}; expected ({})",
                given.defined() ? given.shape() : Shape(), width);
        window = (given.defined() ? given.to(dtype) : ones({width}, dtype))
                     .pad({(n_fft - width) / 2, (n_fft - width + 1) / 2});
    }

    std::int64_t hop;
    fft::Norm norm;
    Tensor window;
};

}  // namespace

TILEGRAD_REGISTER_OPS(stft, Framing, IstftSamples);

}  // namespace tilegrad::detail

namespace tilegrad::fft {

using detail::require;

Tensor hann_window(std::int64_t length, DType dtype) {
    detail::element_count("hann_window", {length});
    if (length == 1) return ones({1}, dtype);
    return (arange(length, DType::Float64) * std::numbers::pi / length).sin().square().to(dtype);
}

Tensor stft(const Tensor& x, std::int64_t n_fft, const StftOptions& options) {
    const std::int64_t margin = options.center ? n_fft / 2 : 0;
    const bool reflects = options.center && options.pad_mode == PadMode::Reflect;
    require(x.rank() >= 1 && x.size(-1) >= n_fft - 2 * margin && (!reflects || x.size(-1) > margin), "stft",
            "the input has shape {}; expected (..., L), with enough samples for a frame of {}", x.shape(), n_fft);
    const Tensor wide = detail::widened(x);
    const detail::FrameRules rules("stft", n_fft, options, wide.dtype());
    const Tensor signal = margin > 0 ? wide.pad({margin, margin}, options.pad_mode) : wide;
    const Tensor frames = run_op(detail::Framing{signal.size(-1), n_fft, rules.hop}, signal) * rules.window;
    return rfft(frames, n_fft, -1, rules.norm).transpose(-3, -2).to(detail::floating_dtype(x.dtype()));
}

Tensor istft(const Tensor& x, std::int64_t n_fft, const StftOptions& options) {
    constexpr std::string_view op = "istft";
    require(x.rank() >= 3 && x.size(-3) == n_fft / 2 + 1 && x.size(-2) > 0 && x.size(-1) == 2, op,
            "the input has shape {}; expected (..., {}, frames, 2)", x.shape(), n_fft / 2 + 1);
    const Tensor wide = detail::widened(x);
    const detail::FrameRules rules(op, n_fft, options, wide.dtype());
    const std::int64_t whole = n_fft + detail::element_count(op, {rules.hop, x.size(-2) - 1});
    const std::int64_t margin = options.center ? n_fft / 2 : 0;
    const std::int64_t length = options.length.value_or(whole - 2 * margin);
    require(length >= 0 && length <= detail::max_elements, op, "the length is {}; expected 0 to 2^48", length);
    const auto added = [&](const Tensor& frames) {
        return run_op(detail::Framing{whole, n_fft, rules.hop, true}, frames).slice(-1, margin, margin + length);
    };
    const Tensor envelope = added(rules.window.square().expand({x.size(-2), n_fft}));
    detail::require_everywhere(envelope > 1e-11, op,
                               "the windows leave a sample out; take a shorter hop_length, or center the frames");
    const Tensor signal = added(irfft(wide.transpose(-3, -2), n_fft, -1, rules.norm) * rules.window) / envelope;
    return signal.pad({0, length - signal.size(-1)}).to(detail::floating_dtype(x.dtype()));
}

}  // namespace tilegrad::fft
