// Each case is tried at lengths that no trace has seen: above their range, and of the other parity.
#include <memory>

#include "onnx/export_cases.hpp"
#include "segment/model.hpp"
#include "tilegrad/models.hpp"

namespace tilegrad::testing {
namespace {

template <class Model>
Function evaluated(Model model) {
    const auto shared = std::make_shared<Model>(std::move(model));
    // Some weights start at zero or close to it, which would hide the layers before them.
    for (const Tensor& weight : shared->parameters())
        weight.detach().copy_from(weight + 0.05 * randn(weight.shape()));
    shared->eval();
    return [shared](const Tensors& x) { return (*shared)(x[0]); };
}

ExportCase image_case(std::string name, Function function, const Shape& sample = {1, 3, 16, 12},
                      const Shape& other = {5, 3, 61, 7}) {
    return {std::move(name),
            listed(std::move(function)),
            {randn(sample)},
            {randn(other)},
            {.dynamic_axes = {{"input", 2, "height"}, {"input", 3, "width"}}}};
}

/// Of (N, T, 4).
ExportCase sequence_case(std::string name, MultiFunction function) {
    return {std::move(name),
            std::move(function),
            {randn({1, 10, 4})},
            {randn({5, 47, 4})},
            {.dynamic_axes = {{"input", 1, "steps"}}}};
}

ExportCase text_case(std::string name, Function function, std::int64_t sample_length, std::int64_t other_length) {
    return {std::move(name),
            listed(std::move(function)),
            {randint(0, 50, {1, sample_length})},
            {randint(0, 50, {5, other_length})},
            {.dynamic_axes = {{"input", 1, "sequence"}}}};
}

std::vector<ExportCase> network_cases() {
    using namespace models;
    const ViTOptions vit{.image_size = 16, .patch_size = 4, .depth = 1, .width = 8, .heads = 2, .classes = 3};
    ViTOptions dino = vit;
    dino.layer_scale = dino.any_size = dino.pools_patches = true;
    return {
        image_case("resnet", evaluated(ResNet({.depths = {1, 1, 1, 1}, .width = 4, .classes = 3}))),
        image_case("mobilenet", evaluated(MobileNetV2({.width = 0.25, .classes = 3})), {1, 3, 32, 32},
                   {5, 3, 67, 9}),
        image_case("convnext", evaluated(ConvNeXt({{1, 1, 1, 1}, {4, 4, 8, 8}, 3})), {1, 3, 64, 64},
                   {5, 3, 131, 33}),
        {"vit", listed(evaluated(ViT(vit))), {randn({1, 3, 16, 16})}, {randn({5, 3, 16, 16})}},
        image_case("dinov2", evaluated(ViT(dino)), {1, 3, 16, 16}),
        // The sample is the longest sequence that the model takes.
        text_case("gpt2", evaluated(Gpt2({.vocabulary = 50, .positions = 20, .depth = 2, .width = 8, .heads = 2})),
                  20, 3),
        text_case("llama",
                  evaluated(Llama(
                      {.vocabulary = 50, .depth = 2, .width = 16, .hidden = 8, .heads = 4, .key_value_heads = 2})),
                  6, 57),
        // It takes only multiples of four.
        image_case("unet", evaluated(examples::UNet()), {1, 1, 16, 12}, {5, 1, 60, 4}),
    };
}

std::vector<ExportCase> recurrent_cases() {
    const auto lstm = std::make_shared<nn::LSTM>(
        4, 3, nn::RecurrentOptions{.num_layers = 2, .batch_first = true, .bidirectional = true});
    const auto gru = std::make_shared<nn::GRU>(4, 3, nn::RecurrentOptions{.bidirectional = true});
    const auto rnn = std::make_shared<nn::RNN>(
        4, 3, nn::RecurrentOptions{.nonlinearity = nn::Nonlinearity::Relu, .bias = false, .batch_first = true});
    const auto padded = [gru](const Tensors& x) {
        const auto [output, state] = (*gru)(x[0], {}, x[1]);
        return Tensors{output, state};
    };
    return {sequence_case("lstm",
                          [lstm](const Tensors& x) {
                              const auto [output, state] = (*lstm)(x[0]);
                              return Tensors{output, state.h, state.c};
                          }),
            sequence_case("rnn", [rnn](const Tensors& x) { return Tensors{rnn->forward(x[0])}; }),
            {"gru",
             padded,
             {randn({6, 2, 4}), from_vector<std::int64_t>({6, 2}, {2})},
             {randn({41, 5, 4}), randint(1, 42, {5})},
             {.dynamic_axes = {{"input0", 0, "steps"}, {"input0", 1, "batch"}, {"input1", 0, "batch"}}}}};
}

Tensors length_arithmetic(const Tensors& inputs) {
    const Tensor& x = inputs[0];
    const std::int64_t steps = x.size(1);
    return {x.sum({1}) / std::sqrt(steps),
            x.slice(1, steps / 3, steps),
            x * linspace(-1, steps, steps).unsqueeze(1),
            x.flatten().slice(0, 0, x.numel() - 1),
            tril(matmul(x, x.transpose(1, 2))),
            matmul(eye(steps), x),
            rotary_embedding(x),
            roll(x, {1}, {1}),
            var(x, {0, 2}),
            diagonal(x, -1, 1, 2),
            arange(steps)};
}

Tensors scans_and_transforms(const Tensors& inputs) {
    const Tensor& x = inputs[0];
    const Tensor spectrum = fft::stft(x.flatten(1), 4, {.hop_length = 2});
    return {cumprod(x.tanh(), 1),
            logcumsumexp(x, 1),
            prod(x.cos(), {1}),
            spectrum,
            fft::istft(spectrum, 4, {.hop_length = 2}),
            fft::irfft(fft::rfft(x, std::nullopt, 1, fft::Norm::Ortho), x.size(1), 1)};
}

Tensors losses(const Tensors& inputs) {
    const Tensor& x = inputs[0];
    return {mse_loss(x, x.flip(1)), cross_entropy(x.transpose(1, 2), x.flip(1).argmax(2), {.label_smoothing = 0.1}),
            binary_cross_entropy_with_logits(x, x.flip(1).sigmoid())};
}

Tensors selections(const Tensors& inputs) {
    const Tensor& x = inputs[0];
    const Tensor positive = masked_select(x, x > 0);
    return {positive / positive.size(0), nonzero(x > 0.5), x[x.sum({2}) > 0], unique((x * 9).floor())};
}

Tensors detections(const Tensors& inputs) {
    const Tensor rows = inputs[0].flatten(0, 1);
    const Tensor corners = rows.slice(1, 0, 2);
    const Tensor boxes = concat(corners, corners + 2, 1);
    const Tensor kept = nms(boxes, rows.select(1, 2), 0.4);
    const Tensor pooled =
        roi_align(inputs[0].unsqueeze(1), concat(zeros({kept.size(0), 1}), boxes.index_select(0, kept), 1), {2, 2});
    return {kept, pooled, batched_nms(boxes, rows.select(1, 2), (rows.select(1, 3) > 0).to(DType::Int64), 0.4)};
}

Tensor pyramid(const Tensors& inputs) {
    const Tensor& x = inputs[0];
    const Tensor coarse =
        max_pool(x, {.kernel = {3}, .stride = {2}, .ceil_mode = true}) +
        avg_pool(x, {.kernel = {2}, .stride = {2}, .ceil_mode = true, .count_include_pad = true}).mean();
    const Tensor doubled = interpolate(coarse, {.scale_factor = {2}});
    const Ints size = {x.size(2), x.size(3)};
    return interpolate(doubled, {.size = size, .mode = Interpolation::Linear}) +
           interpolate(interpolate(x, {.scale_factor = {1.5}}),
                       {.size = size, .mode = Interpolation::NearestExact});
}

Tensor warped(const Tensors& inputs) {
    const Tensor& x = inputs[0];
    return grid_sample(x, affine_grid(x.mean({2, 3}).unsqueeze(1) + eye(3).slice(0, 0, 2), x.shape()));
}

}  // namespace

std::vector<ExportCase> dynamic_export_cases() {
    std::vector<ExportCase> cases = network_cases();
    std::ranges::move(recurrent_cases(), std::back_inserter(cases));
    cases.insert(cases.end(),
                 {sequence_case("encoder", listed(evaluated(nn::TransformerEncoderLayer(4, 2)))),
                  sequence_case("length_arithmetic", length_arithmetic),
                  sequence_case("scans_and_transforms", scans_and_transforms), sequence_case("losses", losses),
                  sequence_case("selections", selections), sequence_case("detections", detections),
                  image_case("pyramid", pyramid), image_case("warped", warped)});
    return cases;
}

}  // namespace tilegrad::testing
