// A small model with a layer of each family, and all that trains it.
#pragma once

#include <string>

#include "tilegrad/tilegrad.hpp"

namespace tilegrad::testing {

/// Convolutions, norms, pools, a resize, dropout, a recomputed block and products. It takes images of any size.
struct MixedNet : nn::Module {
    TILEGRAD_CHILD(stem, nn::Conv2d(3, 8, 3, {.padding = 1}));
    TILEGRAD_CHILD(norm, nn::BatchNorm2d(8));
    TILEGRAD_CHILD(block, nn::Sequential(nn::Conv2d(8, 8, 3, {.padding = 1}), nn::Dropout(0.25)));
    TILEGRAD_CHILD(group, nn::GroupNorm(2, 8));
    /// Its weight is large enough for several workers to update.
    TILEGRAD_CHILD(hidden, nn::Linear(128, 96));
    TILEGRAD_CHILD(head, nn::Linear(96, 5));

    Tensor forward(Tensor x) override;
};

/// A MixedNet with its optimizer and one batch, all drawn from `seed`. It seeds this thread.
struct Trainer {
    explicit Trainer(std::uint64_t seed, const Shape& images = {2, 3, 8, 8});

    /// Forward, backward and update. Returns the loss.
    Tensor step(const Tensor& x, const Tensor& y);
    Tensor step() { return step(batch.at("x"), batch.at("y")); }
    /// `step` as a program, to be run on `batch`.
    Program captured();

    /// The live parameters and the optimizer's state: what a failed step must leave alone.
    NamedTensors weights() const;
    /// `weights` and the running statistics.
    NamedTensors state() const;

    NamedTensors batch;
    MixedNet model;
    optim::Adam optimizer;
};

/// The bytes of all values, so that states can be kept and compared without holding a tensor.
std::string bits_of(const NamedTensors& tensors);
std::string bits_of(const Tensors& tensors);

}  // namespace tilegrad::testing
