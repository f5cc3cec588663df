// The models whose training steps are timed.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string_view>

#include "classify/model.hpp"
#include "segment/model.hpp"
#include "superres/model.hpp"

namespace benchmarks {
namespace tg = tilegrad;

/// The stream that takes tensors like `x`.
inline tg::Stream stream_for(const tg::Tensor& x) { return {x.shape(), x.dtype(), x.layout()}; }

/// A model with one batch, its loss and its optimizer.
struct Training {
    using Loss = std::function<tg::Tensor(const tg::Tensor& output, const tg::Tensor& target)>;

    std::unique_ptr<tg::nn::Module> model;
    tg::Tensor input;
    tg::Tensor target;
    Loss loss;
    tg::optim::Adam optimizer{model->parameters()};

    /// Forward, backward and update. Returns the loss.
    tg::Tensor step(const tg::Tensor& x, const tg::Tensor& y) {
        tg::Tape tape;
        tg::Tensor value = loss((*model)(x), y);
        tape.backward(value);
        optimizer.step();
        optimizer.zero_grad();
        return value;
    }
    tg::Tensor step() { return step(input, target); }

    /// The step as a program with the inputs "x" and "y", and the output "loss".
    tg::Program captured() {
        return {{{"x", stream_for(input)}, {"y", stream_for(target)}},
                [this](const tg::NamedTensors& in) -> tg::NamedTensors {
                    return {{"loss", step(in.at("x"), in.at("y"))}};
                }};
    }
};

inline constexpr std::array<std::string_view, 4> reference_models = {"superres", "cnn", "unet", "mlp"};
/// The image models on other batches: one image of an uneven size, and ten times as many images.
inline constexpr std::array<std::string_view, 6> varied_models = {
    "superres-single", "cnn-single", "unet-single", "superres-tenfold", "cnn-tenfold", "unet-tenfold"};

/// One of `reference_models` or `varied_models`, with random weights and data.
inline Training reference_training(std::string_view name) {
    const bool single = name.ends_with("-single");
    const auto batch = [&](int usual) { return single ? 1 : name.ends_with("-tenfold") ? 10 * usual : usual; };
    const auto squares = [](const tg::Tensor& output, const tg::Tensor& target) {
        return tg::mse_loss(output, target);
    };
    const auto entropy = [](const tg::Tensor& output, const tg::Tensor& target) {
        return tg::cross_entropy(output, target);
    };
    const auto images = [](const tg::Shape& shape) { return tg::rand(shape).to(tg::Layout::ChannelsLast); };
    if (name.starts_with("superres")) {
        const auto [height, width] = single ? std::pair(45, 67) : std::pair(32, 32);
        return {std::make_unique<examples::SuperResolution>(), images({batch(16), 3, height, width}),
                images({batch(16), 3, 2 * height, 2 * width}), squares};
    }
    if (name.starts_with("cnn")) {
        return {std::make_unique<examples::Cnn>(), images({batch(64), 1, 28, 28}), tg::randint(0, 10, {batch(64)}),
                entropy};
    }
    if (name.starts_with("unet")) {
        const auto [height, width] = single ? std::pair(52, 76) : std::pair(64, 64);
        return {std::make_unique<examples::UNet>(), images({batch(8), 1, height, width}),
                tg::randint(0, 11, {batch(8), height, width}), entropy};
    }
    return {std::make_unique<tg::nn::Sequential>(tg::nn::Linear(16, 64), tg::nn::Tanh(), tg::nn::Linear(64, 64),
                                                 tg::nn::Tanh(), tg::nn::Linear(64, 1)),
            tg::randn({32, 16}), tg::randn({32, 1}), squares};
}

/// 1,000 adds and multiplies on 4 elements, forward and backward.
struct Chain {
    tg::Tensor x = tg::full({4}, 0.5).set_requires_grad();
    tg::Tensor scale = tg::full({4}, 0.999).set_requires_grad();
    tg::Tensor shift = tg::full({4}, 0.001).set_requires_grad();

    void step() const {
        tg::Tape tape;
        tg::Tensor y = x;
        for (int i = 0; i < 500; ++i) y = y * scale + shift;
        tape.backward(tg::sum(y));
    }
};

}  // namespace benchmarks
