// Conv calls: every pass becomes one or more problems of the one form that the kernels know.
#include <algorithm>
#include <numeric>

#include "tilegrad/backends/cpu/conv/problem.hpp"
#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

/// The 1 to 3 spatial axes of a tensor come last; this puts axes of length 1 before them until there are three.
void pad_to_three_axes(Shape& shape, Ints& strides, std::size_t first_spatial) {
    while (shape.size() < first_spatial + 3) {
        shape.insert(shape.begin() + first_spatial, 1);
        strides.insert(strides.begin() + first_spatial, 0);
    }
}

/// `x` with `axis` split into (group, rest), and three spatial axes unless it has none.
Tensor grouped(const Tensor& x, int axis, std::int64_t groups) {
    if (!x.defined()) return x;
    Shape shape = x.shape();
    Ints strides = x.strides();
    shape[axis] /= groups;
    strides.insert(strides.begin() + axis, strides[axis] * shape[axis]);
    shape.insert(shape.begin() + axis, groups);
    if (x.rank() > 2) pad_to_three_axes(shape, strides, 3);
    return strided_view(x, shape, strides);
}

/// What all three passes work out first.
struct Setup {
    Setup(const ConvGeometry& geometry, std::int64_t in_channels, std::int64_t out_channels, DType operands)
        : depthwise(geometry.groups > 1 && in_channels == geometry.groups && out_channels == geometry.groups),
          groups(depthwise ? 1 : geometry.groups),
          dtype(compute_dtype(operands)) {
        std::copy(geometry.window.begin(), geometry.window.end(), window.end() - geometry.window.size());
    }

    bool depthwise;
    std::int64_t groups;
    DType dtype;
    std::array<WindowAxis, 3> window;
};

Tensor grouped_bias(const Tensor& bias, const Setup& setup) {
    return bias.defined() ? grouped(converted(bias, setup.dtype, Layout::ChannelsFirst), 0, setup.groups) : bias;
}

/// `weight` is (group, out, in, depth, height, width).
void solve(const ConvProblem& problem, const Tensor& weight, const Tensor& bias, bool flipped, bool exact) {
    const Tensor& y = problem.y;
    if (y.numel() == 0) return;
    if (weight.numel() == 0) {
        if (!bias.defined()) return fill(problem.op, 0, y);
        return copy(problem.op, strided_view(bias, y.shape(), {0, bias.strides()[0], bias.strides()[1], 0, 0, 0}),
                    y);
    }
    const bool transforms = !exact && winograd::suits(problem);
    if (transforms && winograd::is_deep(problem)) return winograd::convolve_deep(problem, weight, bias, flipped);
    const Tensor packed = pack_weights(problem.op, weight, y.dtype(), flipped);
    (transforms ? winograd::convolve : convolve_directly)(problem, packed, bias);
}

/// The inputs at `phase`, `phase + stride`, ... of one axis meet only some of the taps. For them, the way back is a
/// convolution of stride 1 with those taps in reverse.
struct Phase {
    WindowAxis window;
    std::int64_t first_tap = 0;
    std::int64_t tap_step = 1;

    Phase(const WindowAxis& axis, std::int64_t phase) {
        const std::int64_t common = std::gcd(axis.stride, axis.dilation);
        const auto distance = [&] { return phase + axis.pad_begin - first_tap * axis.dilation; };
        tap_step = axis.stride / common;
        while (first_tap < axis.kernel && distance() % axis.stride != 0) ++first_tap;
        window = {.input = axis.output,
                  .output = ceil_div(axis.input - phase, axis.stride),
                  .kernel = ceil_div(axis.kernel - first_tap, tap_step),
                  .dilation = axis.dilation / common};
        window.pad_begin = window.extent() - 1 - distance() / axis.stride;
    }
};

/// Every `step`-th position of `axis`, from `first` on.
Tensor every(const Tensor& x, int axis, std::int64_t first, std::int64_t step) {
    Shape shape = x.shape();
    Ints strides = x.strides();
    shape[axis] = ceil_div(shape[axis] - first, step);
    if (shape[axis] > 1) strides[axis] *= step;
    return strided_view(x, shape, strides, first * x.strides()[axis]);
}

void forward_pass(const Call& call, const ConvGeometry& geometry) {
    const Tensor& x = call.input(0);
    const Tensor& weight = call.input(1);
    const Tensor& y = call.output();
    const Setup setup(geometry, x.shape()[1], y.shape()[1], y.dtype());
    solve({call.name, grouped(x, 1, setup.groups), grouped(y, 1, setup.groups), setup.window, setup.depthwise},
          grouped(weight, 0, setup.groups), grouped_bias(call.input(2), setup), false, geometry.exact);
}

/// `x` with its last axis as `count` runs of `step`, of which the `length` positions from `first` on come before
/// the channels: (N, length, C, ..., count).
Tensor by_phase(const Tensor& x, std::int64_t first, std::int64_t length, std::int64_t count, std::int64_t step) {
    Shape shape = x.shape();
    Ints strides = x.strides();
    const std::int64_t unit = strides.back();
    shape.back() = count;
    strides.back() *= step;
    shape.insert(shape.begin() + 1, length);
    strides.insert(strides.begin() + 1, unit);
    return strided_view(x, shape, strides, first * unit);
}

/// `source` (N, phases, C, ...) as new memory with the phases and the channels as one axis.
Tensor with_joined_channels(std::string_view op, const Tensor& source) {
    const Tensor dense = new_tensor(op, source.shape(), source.dtype());
    copy(op, source, dense);
    Shape shape = source.shape();
    shape[2] *= shape[1];
    shape.erase(shape.begin() + 1);
    return strided_view(dense, shape, dense_strides(shape));
}

void input_gradient_pass(const Call& call, const ConvGeometry& geometry);

/// Few channels leave most lanes idle. The phases of the last axis lie side by side in a channels-last image, so
/// they serve as the channels of a convolution with a stride of 1 there.
void input_gradient_with_phases_as_channels(const Call& call, ConvGeometry geometry) {
    const Tensor& weight = call.input(1);
    const Tensor& bias = call.input(2);
    const Tensor& x = call.output();
    const WindowAxis axis = geometry.window.back();
    const std::int64_t channels = x.shape()[1];
    const std::int64_t runs = ceil_div(axis.pad_begin + axis.input, axis.stride);
    Shape shape = x.shape();
    shape.back() = runs * axis.stride;
    const Tensor padded = new_tensor(call.name, shape, x.dtype(), Layout::ChannelsLast);
    shape.back() = runs;
    // The first phases have one tap more than the others. A tap of zero in its place would spread infinities.
    const std::int64_t longer = axis.kernel % axis.stride;
    for (const Range phases : {Range{0, longer}, Range{longer, axis.stride}}) {
        if (phases.size() == 0) continue;
        const std::int64_t taps = ceil_div(axis.kernel - phases.begin, axis.stride);
        geometry.window.back() = {.input = runs, .output = axis.output, .kernel = taps};
        const Tensor joined =
            with_joined_channels(call.name, by_phase(weight, phases.begin, phases.size(), taps, axis.stride));
        shape[1] = phases.size() * channels;
        Tensor start;
        if (bias.defined()) {
            const Tensor repeated = strided_view(bias, {1, phases.size(), channels}, {0, 0, bias.strides()[0]});
            start = strided_view(with_joined_channels(call.name, repeated), {shape[1]}, {1});
        }
        Ints strides = padded.strides();
        strides[1] = 1;
        strides.back() = channels * axis.stride;
        const Tensor part = strided_view(padded, shape, strides, phases.begin * channels);
        const Tensor* const inputs[] = {&call.input(0), &joined, &start};
        const Tensor* const outputs[] = {&part};
        input_gradient_pass({call.name, call.primitive, inputs, outputs}, geometry);
    }
    copy(call.name, narrowed_view(padded, x.rank() - 1, axis.pad_begin, axis.input), x);
}

void input_gradient_pass(const Call& call, const ConvGeometry& geometry) {
    const Tensor& y = call.input(0);
    const Tensor& weight = call.input(1);
    const Tensor& x = call.output();
    if (x.numel() == 0) return;
    const WindowAxis& last = geometry.window.back();
    if (geometry.groups == 1 && x.shape()[1] <= 8 && last.stride > 1 && last.kernel >= last.stride &&
        last.dilation == 1 && last.pad_begin >= 0 && last.pad_begin <= last.input) {
        return input_gradient_with_phases_as_channels(call, geometry);
    }
    const Setup setup(geometry, x.shape()[1], y.shape()[1], x.dtype());
    Tensor all_taps = grouped(weight, 0, setup.groups);
    if (!setup.depthwise) all_taps = permuted_view(all_taps, {0, 2, 1, 3, 4, 5});
    const Tensor start = grouped_bias(call.input(2), setup);
    Shape phases;
    for (const WindowAxis& axis : setup.window) phases.push_back(std::min(axis.stride, axis.input));
    for_each_index(phases.data(), 3, [&](const Ints& index) {
        ConvProblem problem{
            call.name, grouped(y, 1, setup.groups), grouped(x, 1, setup.groups), {}, setup.depthwise};
        Tensor taps = all_taps;
        for (int i = 0; i < 3; ++i) {
            const Phase phase(setup.window[i], index[i]);
            problem.window[i] = phase.window;
            if (setup.window[i].stride == 1) continue;
            problem.y = every(problem.y, DepthAxis + i, index[i], setup.window[i].stride);
            taps = every(taps, DepthAxis + i, phase.first_tap, phase.tap_step);
        }
        solve(problem, taps, start, true, geometry.exact);
    });
}

void weight_gradient_pass(const Call& call, const ConvGeometry& geometry, StrongZeros zeros) {
    const Tensor& x = call.input(0);
    const Tensor& y = call.input(1);
    const Tensor& weight = call.output();
    if (weight.numel() == 0 || y.numel() == 0) return fill(call.name, 0, weight);
    const Setup setup(geometry, x.shape()[1], y.shape()[1], weight.dtype());
    const bool has_contiguous_channels = y.dtype() == setup.dtype && (y.strides()[1] == 1 || y.shape()[1] == 1);
    const Tensor outputs = has_contiguous_channels ? y : converted(y, setup.dtype, Layout::ChannelsLast);
    const ConvProblem problem{
        call.name, grouped(x, 1, setup.groups), grouped(outputs, 1, setup.groups), setup.window, setup.depthwise,
        zeros};
    const bool transforms = !geometry.exact && winograd::suits(problem);
    if (transforms && winograd::is_deep(problem)) return winograd::correlate_deep(problem, grouped(weight, 0, 1));
    const Tensor target = permuted_view(grouped(weight, 0, setup.groups), {0, 3, 4, 5, 2, 1});
    const Tensor taps = new_tensor(call.name, target.shape(), setup.dtype);
    (transforms ? winograd::correlate : correlate_directly)(problem, taps);
    copy(call.name, taps, target);
}

}  // namespace

void run_on_tiles(const Call& call, const primitive::Conv& conv) {
    using Pass = primitive::Conv::Pass;
    if (is_pointwise(call, conv)) return convolve_pointwise(call, conv);
    switch (conv.pass) {
        case Pass::Forward: return forward_pass(call, conv.geometry);
        case Pass::InputGradient: return input_gradient_pass(call, conv.geometry);
        case Pass::WeightGradient: return weight_gradient_pass(call, conv.geometry, conv.zeros);
    }
}

}  // namespace tilegrad::detail
