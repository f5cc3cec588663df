// Each layer here has a twin of the same name in tools/parity/suites/layers.py.
#include <memory>

#include "parity/calls.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tilegrad::parity {
namespace {

using namespace nn;

/// A layer, and how to call it with the inputs of a case.
struct Layer {
    std::shared_ptr<Module> module;
    Function call;
};

template <class Kind, class Call>
Layer layer(Kind made, Call call) {
    auto module = std::make_shared<Kind>(std::move(made));
    return {module, [=](const Tensors& x) { return call(*module, x); }};
}

template <class... Kinds>
Layer chain(Kinds... made) {
    return layer(Sequential(std::move(made)...), [](Module& module, const Tensors& x) { return module(x[0]); });
}

Tensor with_masks(MultiheadAttention& attention, const Tensors& x) {
    return attention(x[0], x[1], x[2], {x[3], x[4]});
}

Layer layer_named(const std::string& name) {
    if (name == "linear") return chain(Linear(5, 3), Linear(3, 2, {.bias = false}));
    if (name == "conv1d") return chain(Conv1d(2, 4, 3, {.stride = 2, .padding = 2, .dilation = 2, .groups = 2}));
    if (name == "conv2d") return chain(Conv2d(2, 3, {2, 3}, {.padding = {1, 2}, .padding_mode = PadMode::Reflect}));
    if (name == "conv2d same") {
        return chain(Conv2d(2, 3, {2, 4}, {.padding_mode = PadMode::Circular, .auto_pad = AutoPad::SameUpper}));
    }
    if (name == "conv3d") return chain(Conv3d(2, 2, 2, {.bias = false}));
    if (name == "conv transpose") {
        return chain(ConvTranspose2d(4, 2, 3, {.stride = 2, .padding = 1, .output_padding = 1, .groups = 2}));
    }
    if (name == "batch norm")
        return chain(BatchNorm2d(3), BatchNorm2d(3, {.eps = 0.1, .momentum = 0.3, .affine = false}));
    if (name == "batch norm 1d")
        return chain(BatchNorm1d(3), Tanh(), BatchNorm1d(3, {.track_running_stats = false}));
    if (name == "layer norm") return chain(LayerNorm(4), LayerNorm({3, 4}, {.bias = false}), RMSNorm(4));
    if (name == "group norm") return chain(GroupNorm(2, 4), Tanh(), InstanceNorm(4));
    if (name == "embedding") return chain(Embedding(6, 3, {.padding_index = 1}));
    if (name == "pools")
        return chain(MaxPool2d(3, {.stride = 1, .padding = 1}), AvgPool2d(3, {.stride = 2, .padding = 1}));
    if (name == "ceil pools") return chain(MaxPool1d(2, {.ceil_mode = true}), LPPool1d(2, 2));
    if (name == "adaptive pools") return chain(AdaptiveMaxPool2d({4, 3}), AdaptiveAvgPool2d(2), Flatten());
    if (name == "resampling") {
        return chain(PixelShuffle(2), Upsample({.scale_factor = {1.5}, .mode = Interpolation::Linear}),
                     PixelUnshuffle(3), Pad({1, 0, 0, 1}, PadMode::Replicate), Unflatten(1, {3, -1}));
    }
    if (name == "smooth activations") {
        return chain(GELU(), SiLU(), Mish(), Softplus(), LogSigmoid(), ELU(), SELU(), GLU(), Sigmoid(),
                     LogSoftmax(0));
    }
    if (name == "kinked activations") return chain(LeakyReLU(), PReLU(4), Hardswish(), Hardtanh(), Softmax(1));
    if (name == "gates") return chain(ReLU6(), Hardsigmoid(), ReLU());
    if (name == "self-attention") return chain(MultiheadAttention(6, 2));
    if (name == "masked attention") return layer(MultiheadAttention(6, 3, {.bias = false}), with_masks);
    if (name == "cross-attention") {
        return layer(MultiheadAttention(4, 2, {.key_features = 3, .value_features = 5, .batch_first = true}),
                     with_masks);
    }
    if (name == "encoder") return chain(TransformerEncoderLayer(4, 2, {.feedforward = 3, .dropout = 0}));
    if (name == "decoder") {
        return layer(
            TransformerDecoderLayer(4, 2, {.feedforward = 3, .dropout = 0, .norm_first = true, .bias = false}),
            [](TransformerDecoderLayer& decoder, const Tensors& x) {
                return decoder(x[0], x[1], {.key_padding = x[2], .is_causal = true});
            });
    }
    throw std::invalid_argument("there is no layer " + name);
}

/// Takes the layer's inputs, then PyTorch's state under `keys`. Gives the output, then the buffers by name.
Tensors call_layer(const Tensors& x, const Json& options) {
    const auto keys = options["keys"].get<std::vector<std::string>>();
    const std::size_t input_count = x.size() - keys.size();
    NamedTensors state;
    for (std::size_t i = 0; i < keys.size(); ++i) state[keys[i]] = x[input_count + i];
    const Layer made = layer_named(options["layer"]);
    made.module->load_state_dict(state);
    made.module->train(options["training"]);
    Tensors outputs{made.call(x)};
    for (const auto& [name, buffer] : made.module->named_buffers()) outputs.push_back(buffer);
    return outputs;
}

const Calls layers = {{"nn.layer", call_layer}};

}  // namespace
}  // namespace tilegrad::parity
