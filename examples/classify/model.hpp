#pragma once

#include <tilegrad/tilegrad.hpp>

namespace examples {
namespace tg = tilegrad;

/// Scores 10 classes for each image of a (N, 1, 28, 28) batch.
struct Cnn : tg::nn::Module {
    TILEGRAD_CHILD(conv1, tg::nn::Conv2d(1, 32, 3, {.padding = 1}));
    TILEGRAD_CHILD(conv2, tg::nn::Conv2d(32, 64, 3, {.padding = 1}));
    TILEGRAD_CHILD(fc1, tg::nn::Linear(64 * 7 * 7, 128));
    TILEGRAD_CHILD(fc2, tg::nn::Linear(128, 10));

    tg::Tensor forward(tg::Tensor x) override {
        x = tg::max_pool(tg::relu(conv1(x)), {.kernel = {2}});
        x = tg::max_pool(tg::relu(conv2(x)), {.kernel = {2}});
        return fc2(tg::relu(fc1(tg::flatten(x, 1))));
    }
};

}  // namespace examples
