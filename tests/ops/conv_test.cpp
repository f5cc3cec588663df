#include "tilegrad/ops/conv/conv.hpp"

#include <cmath>
#include <random>

#include "support/calls.hpp"
#include "support/testing.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/ops/shape/views.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

/// A convolution with every option spelled out per axis.
struct Case {
    Shape input;
    Shape weight;
    ConvOptions options;
};

/// The outputs and the three gradients.
struct Results {
    Tensor y, dx, dweight, dbias;
};

/// Visits every product of the definition, in float64.
Results by_definition(const Case& c, const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& dy) {
    const auto xs = x.to_vector<double>();
    const auto ws = weight.to_vector<double>();
    const auto bs = bias.to_vector<double>();
    const auto dys = dy.to_vector<double>();
    std::vector<double> y(dys.size()), dx(xs.size()), dw(ws.size()), db(bs.size());
    const Ints x_steps = detail::dense_strides(c.input);
    const int rank = x.rank();
    const std::int64_t channels = c.weight[1];
    const std::int64_t taps = weight.numel() / c.weight[0] / channels;
    std::size_t at = 0;
    detail::for_each_index(dy.shape().data(), rank, [&](const Ints& out) {
        y[at] = bs[out[1]];
        db[out[1]] += dys[at];
        const std::int64_t first_channel = out[1] / (c.weight[0] / c.options.groups) * channels;
        std::int64_t tap_number = -1;
        detail::for_each_index(c.weight.data() + 2, rank - 2, [&](const Ints& tap) {
            ++tap_number;
            std::int64_t pixel = out[0] * x_steps[0] + first_channel * x_steps[1];
            for (int i = 0; i < rank - 2; ++i) {
                const auto position =
                    out[2 + i] * c.options.stride[i] - c.options.padding[i] + tap[i] * c.options.dilation[i];
                if (position < 0 || position >= c.input[2 + i]) return;
                pixel += position * x_steps[2 + i];
            }
            for (std::int64_t k = 0; k < channels; ++k, pixel += x_steps[1]) {
                const std::int64_t w = (out[1] * channels + k) * taps + tap_number;
                y[at] += xs[pixel] * ws[w];
                dx[pixel] += dys[at] * ws[w];
                dw[w] += dys[at] * xs[pixel];
            }
        });
        ++at;
    });
    return {from_vector(y, dy.shape()), from_vector(dx, c.input), from_vector(dw, c.weight),
            from_vector(db, bias.shape())};
}

/// Within `tolerance` of the largest expected value.
Verdict near(const Tensor& actual, const Tensor& expected, double tolerance) {
    double largest = 1e-30;
    for (const double value : expected.to_vector<double>()) largest = std::max(largest, std::abs(value));
    return close(actual.to(DType::Float64) / largest, expected / largest, tolerance);
}

void check_case(const Case& c, DType dtype, double tolerance, Layout layout) {
    CAPTURE(c.input, c.weight, c.options.stride, c.options.padding, c.options.dilation, c.options.groups, dtype,
            layout);
    const Tensor x = randn(c.input, dtype).to(layout).set_requires_grad();
    const Tensor weight = randn(c.weight, dtype).set_requires_grad();
    const Tensor bias = randn({c.weight[0]}, dtype).set_requires_grad();
    Tape tape;
    const Tensor y = conv(x, weight, bias, c.options);
    const Tensor dy = randn(y.shape(), dtype).to(layout);
    tape.backward(y, dy);
    const Results expected = by_definition(c, x, weight, bias, dy);
    CHECK(y.dtype() == dtype);
    CHECK(y.is_contiguous(Layout::ChannelsLast));
    CHECK(near(y, expected.y, tolerance));
    CHECK(near(x.grad(), expected.dx, tolerance));
    CHECK(near(weight.grad(), expected.dweight, tolerance));
    CHECK(near(bias.grad(), expected.dbias, tolerance));
}

Case random_case(std::mt19937& random) {
    const auto pick = [&](int low, int high) {
        return std::uniform_int_distribution<std::int64_t>(low, high)(random);
    };
    const std::int64_t axes = pick(1, 3);
    const bool depthwise = pick(0, 4) == 0;
    Case c;
    c.options.groups = depthwise ? pick(2, 21) : pick(1, 2);
    c.weight = {c.options.groups * (depthwise ? 1 : pick(1, 19)), depthwise ? 1 : pick(1, 7)};
    c.input = {pick(1, 3), c.weight[1] * c.options.groups};
    for (std::int64_t i = 0; i < axes; ++i) {
        c.weight.push_back(pick(1, 3));
        c.options.stride.push_back(pick(1, 3));
        c.options.dilation.push_back(pick(1, 2));
        c.input.push_back((c.weight.back() - 1) * c.options.dilation.back() + pick(1, 18 / static_cast<int>(axes)));
    }
    for (std::int64_t i = 0; i < 2 * axes; ++i) c.options.padding.push_back(pick(0, 3) % 3);
    return c;
}

Case three_by_three(const Shape& input, std::int64_t out_channels, const Ints& padding = {1, 1, 1, 1}) {
    return {input, {out_channels, input[1], 3, 3}, {{1, 1}, padding, {1, 1}}};
}

/// Ones, with `value` at row 5, column 6 of the first plane.
Tensor ones_but_one(const Shape& shape, double value) {
    Tensor x = ones(shape);
    x[0][0][5][6].fill(value);
    return x;
}

}  // namespace

TEST_CASE("random convolutions and their gradients follow the definition") {
    const DeviceScope scope(Device({.tile_memory = 65536, .isolated = GENERATE(false, true)}));
    std::mt19937 random(5);
    manual_seed(5);
    for (int i = 0; i < 60; ++i) {
        const Layout layout = i % 2 == 0 ? Layout::ChannelsFirst : Layout::ChannelsLast;
        check_case(random_case(random), i % 3 == 0 ? DType::Float64 : DType::Float32, i % 3 == 0 ? 1e-13 : 2e-6,
                   layout);
    }
    check_case(random_case(random), DType::Float16, 1e-3, Layout::ChannelsFirst);
    check_case(random_case(random), DType::BFloat16, 8e-3, Layout::ChannelsLast);
}

TEST_CASE("convolutions with one tap are matrix products") {
    const Layout layout = GENERATE(Layout::ChannelsFirst, Layout::ChannelsLast);
    const Case widening{{3, 20, 15, 13}, {90, 20, 1, 1}, {{1, 1}, {0, 0}, {1, 1}}};
    check_case(widening, DType::Float32, 2e-6, layout);
    check_case(widening, DType::BFloat16, 8e-3, layout);
    check_case({{3, 90, 15, 13}, {70, 90, 1, 1}, {{2, 3}, {0, 0}, {1, 1}}}, DType::Float64, 1e-13, layout);
    // The other methods pack the weights first.
    const Tensor x = ones(widening.input).to(Layout::ChannelsLast);
    CHECK(submitted<detail::primitive::Conv>([&] { conv(x, ones(widening.weight)); })[0].launches == 1);
}

TEST_CASE("convolutions with one output channel per group follow the definition over many blocks") {
    const DeviceScope scope(Device({.tile_memory = 32768}));
    check_case({{3, 6, 40, 50}, {2, 3, 3, 2}, {{1, 1}, {1, 0, 0, 2}, {1, 2}, 2}}, DType::Float32, 2e-6,
               Layout::ChannelsLast);
    check_case({{2, 250, 300}, {1, 250, 5}, {{1}, {2, 2}, {1}}}, DType::Float64, 1e-13, Layout::ChannelsFirst);
}

TEST_CASE("a long stride over few channels takes few launches on the way back") {
    const std::int64_t taps = GENERATE(64, 50, 32);
    check_case({{2, 1, 1000}, {5, 1, taps}, {{32}, {7, 3}, {1}}}, DType::Float32, 2e-6, Layout::ChannelsFirst);
    check_case({{2, 3, 9, 140}, {4, 3, 3, taps}, {{2, 16}, {1, 0}, {1, 1}}}, DType::Float64, 1e-13,
               Layout::ChannelsLast);
    const auto calls = submitted<detail::primitive::Conv>(
        [&] { conv_transpose(ones({2, 5, 30}), ones({5, 1, taps}), {}, {.stride = {32}}); });
    CHECK(calls[0].launches < 10);
    const Tensor bias = floats({1, 2}, {2});
    CHECK(has_values(conv_transpose(ones({1, 1, 2}), ones({1, 2, 3}), bias, {.stride = {2}, .output_padding = {1}}),
                     {2, 2, 3, 2, 2, 1, 3, 3, 4, 3, 3, 2}));
}

TEST_CASE("3x3 convolutions of many channels are within 1e-5 of the largest value") {
    const DeviceScope scope(Device({.tile_memory = 65536, .isolated = GENERATE(false, true)}));
    manual_seed(6);
    check_case(three_by_three({2, 32, 16, 20}, 32), DType::Float32, 1e-5, Layout::ChannelsLast);
    check_case(three_by_three({9, 21, 7, 7}, 11), DType::Float32, 1e-5, Layout::ChannelsFirst);
    check_case(three_by_three({1, 9, 13, 150}, 12, {0, 3, 2, 0}), DType::Float32, 1e-5, Layout::ChannelsLast);
    check_case(three_by_three({2, 200, 15, 13}, 8), DType::Float32, 1e-5, Layout::ChannelsLast);
    check_case(three_by_three({2, 8, 15, 13}, 140), DType::Float32, 1e-5, Layout::ChannelsLast);
    check_case({{1, 400, 5, 6}, {70, 400, 1, 2}, {{1, 1}, {0, 0, 0, 0}, {1, 1}}}, DType::Float32, 2e-6,
               Layout::ChannelsLast);
}

TEST_CASE("3x3 convolutions whose weights outweigh their images transform those a tile at a time") {
    manual_seed(8);
    check_case(three_by_three({1, 64, 4, 4}, 64), DType::Float32, 1e-5, Layout::ChannelsLast);
    check_case(three_by_three({19, 70, 7, 6}, 83), DType::Float32, 1e-5, Layout::ChannelsFirst);
    check_case(three_by_three({1, 65, 3, 545}, 66, {0, 3, 2, 0}), DType::Float32, 1e-5, Layout::ChannelsLast);
    check_case(three_by_three({1, 150, 7, 7}, 130), DType::BFloat16, 8e-3, Layout::ChannelsLast);

    const Tensor x = randn({3, 130, 20, 20}).to(Layout::ChannelsLast).set_requires_grad();
    Tensor weight = randn({70, 130, 3, 3}).to(GENERATE(Layout::ChannelsFirst, Layout::ChannelsLast));
    weight.set_requires_grad();
    const auto results = [&](int workers) {
        const DeviceScope scope(Device({.workers = workers}));
        Tape tape;
        const Tensor y = conv(x, weight, {}, {.padding = {1}});
        const Tensors gradients = tape.gradient(y, {x, weight}, y.detach());
        return concat({flatten(y.detach()), flatten(gradients[0]), flatten(gradients[1])});
    };
    Tensor alone;
    // Each pass transforms its one or two images, and then multiplies.
    std::vector<std::size_t> launches;
    for (const auto& call : submitted<detail::primitive::Conv>([&] { alone = results(1); }))
        launches.push_back(call.launches);
    CHECK(launches == std::vector<std::size_t>{2, 3, 2});
    CHECK(same_bits(results(3), alone));
    const ExactConvolutions exact;
    CHECK(near(alone, results(1).to(DType::Float64), 1e-5));
}

TEST_CASE("a huge weight or pixel of a deep layer reaches only the outputs that it has a share in") {
    manual_seed(9);
    const Case c = three_by_three({1, 70, 8, 8}, 66);
    Tensor x = rand(c.input);
    Tensor weight = rand(c.weight);
    const Tensor bias = rand({66});
    const Tensor dy = rand({1, 66, 8, 8});
    const Tensor places[] = {x[0][68][5][6], weight[65][3][0][1], dy[0][65][2][2]};
    places[GENERATE(0, 1, 2)].fill(1e30);
    Tape tape;
    const Tensor y = conv(x.set_requires_grad(), weight.set_requires_grad(), bias, c.options);
    tape.backward(y, dy);
    const Results expected = by_definition(c, x, weight, bias, dy);
    CHECK(close(y, expected.y, 1e-4));
    CHECK(close(x.grad(), expected.dx, 1e-4));
    CHECK(close(weight.grad(), expected.dweight, 1e-4));
}

TEST_CASE("an infinite pixel reaches only the windows that hold it") {
    const DeviceScope scope(Device({.tile_memory = 65536, .isolated = GENERATE(false, true)}));
    const Case c = three_by_three({2, 8, 16, 16}, 8);
    const Tensor x = ones_but_one(c.input, INFINITY).set_requires_grad();
    const Tensor weight = ones(c.weight).set_requires_grad();
    const Tensor dy = GENERATE(false, true) ? ones_but_one(c.input, INFINITY) : ones(c.input);
    Tape tape;
    const Tensor y = conv(x, weight, {}, c.options);
    tape.backward(y, dy);
    const Results expected = by_definition(c, x, weight, zeros({8}), dy);
    CHECK(sum(isinf(y[0][0])).item<int>() == 9);
    CHECK(close(y, expected.y, 1e-4));
    CHECK(close(x.grad(), expected.dx, 1e-4));
    CHECK(close(weight.grad(), expected.dweight, 1e-4));
}

TEST_CASE("an infinite pixel that no used output sees adds nothing to the weight's gradient") {
    const bool transposed = GENERATE(false, true);
    const std::int64_t channels = GENERATE(2, 8, 64);
    const auto gradient = [&](double pixel) {
        const Tensor x = ones_but_one({2, channels, 16, 16}, pixel);
        const Tensor weight = ones({channels, channels, 3, 3}).set_requires_grad();
        Tape tape;
        const Tensor y = transposed ? conv_transpose(x, weight) : conv(x, weight);
        return tape.gradient(sum(slice(y, 2, 8, 14)), {weight})[0];
    };
    CHECK(close(gradient(INFINITY), gradient(1), 1e-4));
}

TEST_CASE("exact convolutions keep the rounding error of a large value inside its windows") {
    manual_seed(7);
    const Case c = three_by_three({2, 8, 16, 16}, 8);
    const bool one_pixel = GENERATE(true, false);
    const auto spread = [](const Shape& shape) { return exp(rand(shape) * 18 - 9); };
    const Tensor x = (one_pixel ? ones_but_one(c.input, 1e8) : spread(c.input)).set_requires_grad();
    const Tensor weight = (one_pixel ? ones(c.weight) : spread(c.weight)).set_requires_grad();
    const Results expected = by_definition(c, x, weight, zeros({8}), x);

    Tape tape;
    const Tensor y = [&] {
        const ExactConvolutions exact;
        return conv(x, weight, {}, c.options);
    }();
    tape.backward(y, x.detach());
    CHECK(close(y, expected.y, 1e-5));
    CHECK(close(x.grad(), expected.dx, 1e-5));
    CHECK(close(weight.grad(), expected.dweight, 1e-5));
    CHECK_FALSE(close(conv(x, weight, {}, c.options), expected.y, 1e-5));  // by Winograd's method again
}

TEST_CASE("huge padding is refused in the caller's terms") {
    const Tensor x = ones({1, 1, 4, 4});
    const Tensor weight = ones({1, 1, 3, 3});
    CHECK_FAILS(conv(x, weight, {}, {.padding = {1 << 30}}), "conv", "padding (1073741824, 1073741824)", "2^28");
    CHECK_FAILS(conv(x, weight, {}, {.stride = {30000}, .padding = {30000}}), "conv", "padding", "2^28");
    CHECK(has_values(sum(conv(x, weight, {}, {.stride = {500}, .padding = {500}})), {9}));
}

TEST_CASE("a transposed convolution spreads each input over a window") {
    const Tensor x = floats({1, 10}, {1, 1, 2});
    const Tensor weight = floats({1, 2, 3}, {1, 1, 3});
    CHECK(has_values(conv_transpose(x, weight), {1, 12, 23, 30}));
    CHECK(has_values(conv_transpose(x, weight, {}, {.stride = {2}}), {1, 2, 13, 20, 30}));
    CHECK(has_values(
        conv_transpose(x, weight, floats({100}, {1}), {.stride = {4}, .padding = {1, 0}, .output_padding = {1}}),
        {102, 103, 100, 110, 120, 130, 100}));
    CHECK(
        has_values(conv_transpose(x, weight, {}, {.stride = {2}, .auto_pad = AutoPad::SameUpper}), {1, 2, 13, 20}));
    CHECK(has_values(conv_transpose(x, weight, {}, {.stride = {2}, .auto_pad = AutoPad::SameLower}),
                     {2, 13, 20, 30}));
}

TEST_CASE("automatic padding puts the odd cell at the end it names") {
    const Tensor x = floats({1, 2, 3}, {1, 1, 3});
    const Tensor weight = floats({1, 10}, {1, 1, 2});
    CHECK(has_values(conv(x, weight, {}, {.auto_pad = AutoPad::SameUpper}), {21, 32, 3}));
    CHECK(has_values(conv(x, weight, {}, {.auto_pad = AutoPad::SameLower}), {10, 21, 32}));
    CHECK(has_values(conv(x, weight, {}, {.auto_pad = AutoPad::Valid}), {21, 32}));
}

TEST_CASE("an empty batch gives an empty result and a gradient of zeros") {
    const Tensor x = zeros({0, 2, 4, 4}).set_requires_grad();
    const Tensor weight = ones({3, 2, 3, 3}).set_requires_grad();
    Tape tape;
    const Tensor y = conv(x, weight);
    tape.backward(y, zeros({0, 3, 2, 2}));
    CHECK(x.grad().shape() == x.shape());
    CHECK(close(weight.grad(), zeros({3, 2, 3, 3})));
}

TEST_CASE("empty operands with huge axes neither overflow nor take long") {
    const Tensor weight = ones({0, std::int64_t{1} << 40, 1});
    CHECK_FAILS(conv(ones({1, 1, 3}), weight, {}, {.groups = INT32_MAX}), "conv", "2^48 channels");
    CHECK_FAILS(conv_transpose(ones({1, 0, 3}), weight, {}, {.groups = INT32_MAX}), "conv_transpose",
                "2^48 channels");
    constexpr std::int64_t stride = 1 << 20;
    CHECK(conv_transpose(ones({0, 1, 2, 2}), ones({1, 1, 1, 1}), {}, {.stride = {stride}}).shape() ==
          Shape{0, 1, stride + 1, stride + 1});
}

TEST_CASE("operands that do not fit are errors that name the shapes") {
    const Tensor weight = ones({8, 3, 3, 3});
    CHECK_FAILS(conv(ones({1, 32, 32, 3}), weight), "conv", "32 channels", "expects 3", "permute");
    CHECK_FAILS(conv(ones({3, 32, 32}), weight), "conv", "(3, 32, 32)", "unsqueeze");
    CHECK_FAILS(conv(ones({1, 3, 8, 8}, DType::UInt8), weight), "conv", "uint8", "Float32");
    CHECK_FAILS(conv(ones({1, 3, 2, 8}), weight), "conv", "no window fits");
    CHECK_FAILS(conv(ones({1, 3, 8, 8}), weight, ones({3})), "conv", "bias", "(8)");
    CHECK_FAILS(conv(ones({1, 9, 8, 8}), weight, {}, {.groups = 3}), "conv", "3 groups");
    CHECK_FAILS(conv(ones({1, 3, 8, 8}), weight, {}, {.stride = {0}}), "conv", "stride (0)");
    CHECK_FAILS(conv_transpose(ones({1, 8, 2, 2}), weight, {}, {.output_padding = {1}}), "conv_transpose",
                "output_padding");
    CHECK_FAILS(conv_transpose(ones({1, 8, 2, 2}), weight, {}, {.padding = {2}}), "conv_transpose",
                "leaves nothing");
}
