// Layers that change a tensor's shape and have no parameters.
#pragma once

#include "tilegrad/nn/lambda.hpp"
#include "tilegrad/ops/resize/resize.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"

namespace tilegrad::nn {

/// Returns its input.
struct Identity : Lambda {
    Identity();
};

/// Merges the axes from `first` to `last`. Unlike the function `flatten`, it keeps the batch axis by default.
struct Flatten : Lambda {
    explicit Flatten(std::int64_t first = 1, std::int64_t last = -1);
};

/// Splits `axis` into `lengths`, one of which may be -1.
struct Unflatten : Lambda {
    Unflatten(std::int64_t axis, const Shape& lengths);
};

/// `pad` as a layer: PyTorch's ZeroPad, ConstantPad, ReflectionPad, ReplicationPad and CircularPad.
struct Pad : Lambda {
    explicit Pad(const Ints& padding, PadMode mode = PadMode::Constant, double value = 0);
};

/// `interpolate` as a layer.
struct Upsample : Lambda {
    explicit Upsample(const InterpolateOptions& options);
};

/// `pixel_shuffle` as a layer.
struct PixelShuffle : Lambda {
    explicit PixelShuffle(std::int64_t factor);
};

/// `pixel_unshuffle` as a layer.
struct PixelUnshuffle : Lambda {
    explicit PixelUnshuffle(std::int64_t factor);
};

}  // namespace tilegrad::nn

namespace tilegrad::paddle {

/// Paddle's `interpolate` as a layer.
struct Upsample : nn::Lambda {
    explicit Upsample(const InterpolateOptions& options);
};

}  // namespace tilegrad::paddle
