#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Options for `rotary_embedding`.
struct RotaryOptions {
    double base = 10000;  ///< Pair i of the E features is rotated by base^(-2i / E) radians per position.
    /// If true, adjacent features form a pair, as in GPT-J. Otherwise features i and i + E / 2 do, as in Hugging
    /// Face's Llama.
    bool interleaved = false;
};

/// Rotary position embedding (RoPE): rotates pairs of features of `x` (..., L, E) by angles proportional to
/// `positions`. Those broadcast to (..., L), and default to 0, 1, ..., L - 1. The angles are computed in float64.
Tensor rotary_embedding(const Tensor& x, const Tensor& positions = {}, const RotaryOptions& options = {});

}  // namespace tilegrad
