#pragma once

#include <tilegrad/io/dataset.hpp>

#include "common/fashion_mnist.hpp"

namespace examples {

inline constexpr int scene_size = 64;
/// The background is class 0, and Fashion-MNIST's class i is class i + 1.
inline constexpr int scene_classes = 11;

/// Two to four random items, which may hide parts of each other, on a noisy background.
///
/// The input is float32 (1, 64, 64), and the target the int64 class of each pixel.
tg::Example random_scene(const LabelledImages& items);

}  // namespace examples
