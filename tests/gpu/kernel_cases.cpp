#include <fmt/format.h>

#include <limits>

#include "gpu/cases.hpp"

namespace tilegrad::testing {
namespace {

using Shapes = std::vector<Shape>;

constexpr double infinite = std::numeric_limits<double>::infinity();

class Cases {
public:
    /// `function` of normal float32 values with these shapes.
    void add(const std::string& name, const Shapes& shapes, const Function& function,
             Layout layout = Layout::ChannelsFirst, DType dtype = DType::Float32) {
        const auto sample = [=] {
            Tensors inputs;
            for (const Shape& shape : shapes) inputs.push_back(randn(shape).to(dtype).to(layout));
            return Sample{function, inputs};
        };
        all.push_back({fmt::format("{} {} {} {}", name, shapes.empty() ? "" : to_string(shapes[0]),
                                   to_string(dtype), to_string(layout)),
                       sample});
    }
    /// In both layouts.
    void add_image(const std::string& name, const Shapes& shapes, const Function& function) {
        for (const Layout layout : {Layout::ChannelsFirst, Layout::ChannelsLast})
            add(name, shapes, function, layout);
    }

    GpuCases all;
};

/// A function of the tensors `x`.
#define OF_X(...) [=]([[maybe_unused]] const Tensors& x) -> Tensor { return __VA_ARGS__; }

Tensor flat_concat(Tensors parts) {
    for (Tensor& part : parts) part = flatten(part.to(DType::Float64));
    return concat(parts);
}

/// `x` with `value` in one row of axis -2.
Tensor with_row(const Tensor& x, std::int64_t row, double value) {
    return masked_fill(x, unsqueeze(arange(x.size(-2)) == row, 1), value);
}

void add_elementwise(Cases& cases) {
    cases.add("broadcast", {{9, 40, 12}, {40, 1}, {12}}, OF_X(x[0] * x[1] + x[2]));
    cases.add("odd offset", {{2001}}, OF_X(tanh(slice(x[0], 0, 1, 2001))));
    cases.add("six axes", {{2, 3, 4, 3, 2, 5}}, OF_X(permute(x[0], {5, 3, 1, 0, 2, 4}).contiguous()));
    cases.add("transpose", {{3, 70, 45}}, OF_X(transpose(x[0], 1, 2).contiguous()));
    cases.add("flip", {{30, 44}}, OF_X(flip(x[0], {0, 1})));
    cases.add("pad", {{5, 30, 20}}, OF_X(pad(x[0], {1, 2, 3, 0})));
    cases.add_image("pixel_shuffle", {{2, 16, 9, 10}}, OF_X(pixel_shuffle(x[0], 2)));
    for (const DType dtype : {DType::Bool, DType::UInt8, DType::Int8, DType::Int32, DType::Int64, DType::Float16,
                              DType::BFloat16, DType::Float64}) {
        const auto convert = [dtype](const Tensors& x) {
            const Tensor ends = from_vector<float>({0, 1e30F, -1e30F, 65520, 1e-7F, 255.5F, -128.5F, NAN}, {8});
            return where(arange(1008) < 8, arange(1008).to(dtype), concat({ends, x[0].detach() * 200}).to(dtype)) +
                   concat({ends, x[0].detach()}).to(dtype);
        };
        cases.add(fmt::format("to {}", to_string(dtype)), {{1000}}, convert);
    }
    const auto integers = [](const Tensors&) {
        const Tensor a = randint(-1000, 1000, {900});
        const Tensor b = randint(1, 9, {900}) * (randint(0, 2, {900}) * 2 - 1);
        return stack({floor_divide(a, b), remainder(a, b), fmod(a, b), pow(a, b), abs(a) * INT64_MAX, -a, a & b,
                      a ^ b, cumprod(b, 0), searchsorted(sort(a).values, b), cumsum(a, 0), sort(a).indices,
                      a * 0 + sum(a), a * 0 + argmin(a), matmul(reshape(a, {900, 1}), unsqueeze(b, 0))[7]});
    };
    cases.add("integers", {}, integers);
    cases.add("draws", {},
              OF_X(flat_concat({rand({700}), rand({700}, DType::Float64), randn({700}, DType::Float64),
                                rand({700}, DType::BFloat16), randint(-5, 9, {700}), randperm(700),
                                linspace(-1, 3, 700), multinomial(rand({3, 50}), 200, true)})));
}

void add_lines(Cases& cases, std::int64_t long_line) {
    const Shapes shapes = {{300, 7, 1}, {9, 300, 1}, {2, long_line, 1}, {3, 40, 70}, {1, long_line / 8, 3}};
    for (const Shape& shape : shapes) {
        cases.add("sum", {shape}, OF_X(sum(x[0] + 1, {1})));
        cases.add("softmax", {shape}, OF_X(softmax(x[0], 1)));
        cases.add("log_softmax", {shape}, OF_X(log_softmax(x[0], 1)));
        cases.add("max", {shape}, OF_X(flat_concat({max(x[0], 1).values, argmin(round(x[0]), 1)})));
        cases.add("sort", {shape}, OF_X(sort(round(x[0] * 9), 1, true).indices));
        cases.add("cumsum", {shape}, OF_X(cumsum(x[0], 1)));
        cases.add("cross_entropy", {shape, {shape[1]}},
                  OF_X(cross_entropy(x[0], randint(0, shape[1], {shape[0], shape[2]}),
                                     {.weight = abs(x[1]).detach(), .ignore_index = 1, .label_smoothing = 0.1})));
        cases.add("layer_norm", {shape, {shape[1], shape[2]}, {shape[1], shape[2]}},
                  OF_X(layer_norm(x[0], {shape[1], shape[2]}, x[1], x[2])));
        cases.add("gather", {shape}, OF_X(gather(x[0], 1, randint(0, shape[1], {shape[0], 150, shape[2]}))));
        cases.add("scatter", {shape, shape}, OF_X(scatter(x[0], 1, randint(0, shape[1], shape), x[1])));
    }
    for (const Shape& shape : Shapes{{300, 7, 1}, {3, 40, 70}}) {
        cases.add("cumprod", {shape}, OF_X(cumprod(x[0] / 9 + 1, 1)));
        cases.add("logcumsumexp", {shape}, OF_X(logcumsumexp(x[0], 1)));
        for (const auto way : {ScatterReduce::Amax, ScatterReduce::Amin}) {
            cases.add(way == ScatterReduce::Amax ? "scatter_amax" : "scatter_amin", {shape, shape},
                      OF_X(scatter_reduce(x[0], 1, randint(0, shape[1], shape), with_row(x[1], 2, NAN), way)));
        }
    }
    cases.add("searchsorted", {{3, 70}, {3, 400}},
              OF_X(searchsorted(sort(round(x[0] * 4)).values, round(x[1] * 4), true)));
    cases.add("sum of two axes", {{6, 5, 7, 30}}, OF_X(mean(x[0], {0, 2}) + norm(x[0], 2, {1, 3})[0][0]));
    cases.add("sum in parts", {{2 * long_line, 3}}, OF_X(mean(x[0] + 1, {0})));
    cases.add("sum that overflows on the way", {}, OF_X(sum(from_vector<float>({3e38F, 3e38F, -3e38F}, {3}))));
    cases.add("mse_loss", {{8 * long_line}, {8 * long_line}}, OF_X(mse_loss(x[0], x[1])));
    cases.add("embedding", {{40, 24}}, OF_X(embedding(randint(0, 40, {5, 70}), x[0])));
    cases.add("masked rows", {{4, 9}}, OF_X(softmax(with_row(x[0], 2, -infinite), 1)));
    cases.add("unused infinite line", {{4, 9}}, OF_X(slice(rms_norm(with_row(x[0], 0, infinite), {9}), 0, 1, 4)));
    cases.add("far from 0", {{20, 100}}, OF_X(layer_norm(x[0] * 1e30 + 1e34, {100})));
    cases.add("NaN wins", {{4, 900}},
              OF_X(argmax(with_row(x[0], 1, NAN), 0) + sort(with_row(x[0], 1, NAN), 0).indices));
}

void add_products(Cases& cases, std::int64_t size) {
    for (const DType dtype : {DType::Float32, DType::Float64, DType::Float16, DType::BFloat16}) {
        cases.add("linear", {{size + 6, size + 8}, {size - 3, size + 8}, {size - 3}},
                  OF_X(linear(x[0], x[1], x[2])), Layout::ChannelsFirst, dtype);
    }
    cases.add("batches", {{2, 1, size, 20}, {3, 20, size}}, OF_X(matmul(x[0], x[1])));
    cases.add("strided", {{size, 2 * size}, {size + 1, size + 1}},
              OF_X(matmul(slice(x[0], 1, 0, 2 * size, 2), slice(slice(x[1], 0, 1, size + 1), 1, 1, size + 1))));
    cases.add("mixed dtypes", {{1, size}, {size, size}}, OF_X(matmul(x[0], x[1].detach().to(DType::BFloat16))));
    cases.add("long sum", {{5, 17 * size + 1}, {7, 17 * size + 1}, {7}}, OF_X(linear(x[0], x[1], x[2])));
    cases.add("unused infinite row", {{size, size}, {size, size}},
              OF_X(slice(matmul(with_row(x[0], 0, infinite), x[1]), 0, 1, size)));
    cases.add("unused infinite weight", {{size, size}, {size, size}},
              OF_X(slice(linear(x[0], with_row(x[1], 0, infinite)), 1, 1, size)));

    const Shape heads{2, size / 2 + 3, 3, 16};
    const auto attend = [](const Tensors& x, const AttentionOptions& options) {
        return scaled_dot_product_attention(transpose(x[0], 1, 2), transpose(x[1], 1, 2), transpose(x[2], 1, 2),
                                            options);
    };
    cases.add("causal attention", {heads, heads, heads}, OF_X(attend(x, {.dropout = 0.2, .is_causal = true})));
    cases.add("more keys", {heads, {2, size, 1, 16}, {2, size, 1, 8}},
              OF_X(attend(x, {.is_causal = true, .enable_gqa = true})));
    cases.add("masked NaN", {{2, size, 8}, {2, size, 8}, {2, size, 8}},
              OF_X(scaled_dot_product_attention(
                  x[0], with_row(x[1], 3, NAN), with_row(x[2], 3, NAN),
                  {.mask = logical_and(arange(size) != 3, unsqueeze(arange(size), 1) != 5)})));
}

void add_convolutions(Cases& cases, std::int64_t side) {
    const auto add = [&](const std::string& name, std::int64_t channels, const Shape& weight,
                         const ConvOptions& options) {
        Shape input{2, channels, side, side + 1, 5};
        input.resize(weight.size());
        cases.add("conv " + name, {input, weight, {weight[0]}}, OF_X(conv(x[0], x[1], x[2], options)),
                  Layout::ChannelsLast);
    };
    add("3x3", 8, {12, 8, 3, 3}, {.padding = {1}});
    add("stem", 3, {8, 3, 5, 5}, {.stride = {2}, .padding = {2}});
    add("pointwise", 72, {68, 72, 1, 1}, {});
    add("patches", 4, {6, 4, 3, 3}, {.stride = {3}});
    add("dilated", 4, {5, 4, 3, 2}, {.stride = {2, 1}, .padding = {3}, .dilation = {3, 2}});
    add("depthwise", 8, {8, 1, 3, 3}, {.stride = {2}, .padding = {1}, .groups = 8});
    add("small groups", 6, {9, 2, 3, 3}, {.groups = 3});
    add("large groups", 24, {16, 12, 3, 3}, {.padding = {1}, .groups = 2});
    add("3-D", 2, {3, 2, 2, 3, 2}, {.padding = {1}});
    cases.add("conv_transpose", {{2, 8, side, side}, {8, 4, 4, 4}, {4}},
              OF_X(conv_transpose(x[0], x[1], x[2], {.stride = {2}, .padding = {1}})));
    for (const std::int64_t groups : {1, 8}) {
        cases.add("conv of an unused infinite row", {{2, 8, side, side}, {8, 8 / groups, 3, 3}},
                  OF_X(slice(conv(with_row(x[0], 0, infinite), x[1], {}, {.groups = groups}), 2, 1, side - 2)));
    }
}

void add_windows(Cases& cases, std::int64_t side) {
    for (const Shape& shape : Shapes{{2, 8, side, side + 3}, {1, 3, side + 2, side}}) {
        const auto add = [&](const std::string& name, const Function& function) {
            cases.add_image(name, {shape}, function);
        };
        const std::int64_t channels = shape[1];
        add("max_pool",
            OF_X(max_pool(round(x[0]).detach() + x[0] * 0, {.kernel = {3}, .stride = {2}, .padding = {1}})));
        add("max_pool indices",
            OF_X(max_pool_with_indices(with_row(x[0], 2, NAN), {.kernel = {2}, .dilation = {2}}).indices));
        add("avg_pool", OF_X(avg_pool(x[0], {.kernel = {3}, .stride = {2}, .padding = {1}, .ceil_mode = true})));
        add("adaptive pools", OF_X(adaptive_avg_pool(x[0], {5, 4}) + adaptive_max_pool(x[0], {5, 4})));
        add("global pools", OF_X(global_avg_pool(x[0]) + global_max_pool(x[0])));
        add("nearest", OF_X(interpolate(x[0], {.size = {2 * side, side / 2}})));
        add("bilinear", OF_X(interpolate(x[0], {.scale_factor = {1.7}, .mode = Interpolation::Linear})));
        add("bicubic",
            OF_X(interpolate(x[0], {.size = {4, 3 * side}, .mode = Interpolation::Cubic, .antialias = true})));
        add("bytes", OF_X(interpolate((x[0] * 50 + 128).to(DType::UInt8),
                                      {.scale_factor = {2}, .mode = Interpolation::Linear})));
        const auto batch_norm_twice = [=](const Tensors& x) {
            const Tensor mean = zeros({channels});
            const Tensor variance = ones({channels});
            const Tensor trained = batch_norm(x[0] + 100, mean, variance, x[1], x[2], {.training = true});
            return trained + batch_norm(x[0], mean.clone(), variance.clone());
        };
        cases.add_image("batch_norm", {shape, {channels}, {channels}}, batch_norm_twice);
        cases.add_image("group_norm", {shape, {channels}}, OF_X(group_norm(x[0], channels == 8 ? 2 : 3, x[1])));
    }
    cases.add("trilinear", {{1, 4, 5, 6, 7}},
              OF_X(interpolate(x[0], {.scale_factor = {2}, .mode = Interpolation::Linear})));
    cases.add("long filter", {{1, 2, 1200}},
              OF_X(resize(x[0], {.sizes = {1, 2, 3}, .mode = Interpolation::Linear, .antialias = true})));
    cases.add("outer axes", {{5, 3, 8}}, OF_X(resize(x[0], {.sizes = {9, 3, 5}, .mode = Interpolation::Linear})));
    cases.add("long window", {{1, 2, 20, 40}},
              OF_X(avg_pool(x[0], {.kernel = {20}}) + max_pool(x[0], {.kernel = {20}})));
    cases.add(
        "huge dilated window", {{1, 1, 100}},
        OF_X(avg_pool(x[0],
                      {.kernel = {1 << 30}, .stride = {INT32_MAX}, .padding = {INT32_MAX - 1}, .dilation = {2}})));
    cases.add("64-bit indices", {{1, 4, 9, 9}}, OF_X(max_pool(x[0], {.kernel = {2}, .stride = {1, 1 << 30}})));
    cases.add("batch_norm in parts", {{400 * side, 4}},
              OF_X(batch_norm(x[0], zeros({4}), ones({4}), {}, {}, {.training = true})));
}

template <class Optimizer, class Options>
void add_optimizer(Cases& cases, const std::string& name, const Options& options, double gradient_size = 1,
                   DType dtype = DType::Float32) {
    const auto steps = [=](const Tensors&) {
        const Tensor weight = rand({50, 21}).to(dtype).set_requires_grad();
        Optimizer optimizer({weight}, options);
        for (int step = 0; step < 3; ++step) {
            weight.set_grad((rand({50, 21}) - 0.5).to(dtype) * gradient_size);
            optimizer.step();
        }
        return weight.detach();
    };
    cases.add(name, {}, steps);
}

void add_optimizers(Cases& cases) {
    using namespace optim;
    add_optimizer<SGD>(cases, "SGD", SGDOptions{.lr = 0.1, .weight_decay = 0.1});
    add_optimizer<SGD>(cases, "momentum", SGDOptions{.lr = 0.1, .momentum = 0.9, .dampening = 0.2});
    add_optimizer<SGD>(cases, "Nesterov", SGDOptions{.lr = 0.1, .momentum = 0.9, .nesterov = true});
    add_optimizer<Adam>(cases, "AMSGrad", AdamOptions{.lr = 0.1, .amsgrad = true});
    add_optimizer<Adam>(cases, "Adam on huge gradients", AdamOptions{.lr = 0.1}, 1e30);
    add_optimizer<Adam>(cases, "Adam on tiny gradients", AdamOptions{.lr = 0.1, .eps = 0}, 1e-30);
    add_optimizer<Adam>(cases, "Adam on huge doubles", AdamOptions{.lr = 0.1}, 1e300, DType::Float64);
    add_optimizer<RMSprop>(cases, "RMSprop on huge gradients", RMSpropOptions{.centered = true}, 1e30);
    for (const DType dtype : {DType::Float32, DType::Float64, DType::BFloat16})
        add_optimizer<AdamW>(cases, fmt::format("AdamW {}", to_string(dtype)), AdamWOptions{.lr = 0.1}, 1, dtype);
    for (const bool centered : {false, true}) {
        for (const double momentum : {0.0, 0.5}) {
            add_optimizer<RMSprop>(cases, fmt::format("RMSprop {} {}", centered, momentum),
                                   RMSpropOptions{.momentum = momentum, .centered = centered});
        }
    }
}

/// Calls whose unfolded windows or scores are cut into chunks.
void add_chunked(Cases& cases) {
    cases.add("conv in chunks of samples", {{5, 16, 200, 200}, {4, 16, 5, 5}}, OF_X(conv(x[0], x[1])));
    cases.add("conv in chunks of a sample", {{2, 16, 430, 430}, {4, 16, 5, 5}}, OF_X(conv(x[0], x[1])));
    const Shape heads{1, 33, 2100, 16};
    cases.add("attention in blocks", {heads, heads, heads},
              OF_X(scaled_dot_product_attention(x[0], x[1], x[2], {.dropout = 0.1, .is_causal = true})));
}

}  // namespace

GpuCases kernel_cases(bool large) {
    Cases cases;
    add_lines(cases, large ? 200'000 : 2'400);
    add_products(cases, large ? 600 : 72);
    add_convolutions(cases, large ? 90 : 9);
    add_windows(cases, large ? 150 : 12);
    if (large) {
        add_chunked(cases);
    } else {
        add_elementwise(cases);
        add_optimizers(cases);
    }
    return cases.all;
}

}  // namespace tilegrad::testing
