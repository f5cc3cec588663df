#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// How `rotary_embedding` turns the features.
struct RotaryOptions {
    double base = 10000;  ///< Pair i of E features turns by base^(-2i / E) radians per position.
    /// A pair is two neighbours, as in GPT-J. Otherwise it is i and i + E / 2, as in Hugging Face's Llama.
    bool interleaved = false;
};

/// Turns pairs of the features of `x` (..., L, E) by angles that grow with `positions`, which broadcast to (...,
/// L). An empty handle stands for 0, 1, ..., L - 1. The angles are worked out in float64.
Tensor rotary_embedding(const Tensor& x, const Tensor& positions = {}, const RotaryOptions& options = {});

}  // namespace tilegrad
