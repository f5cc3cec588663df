// One layer of a recurrent network, in one direction.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

enum class CellKind { Tanh, Relu, Gru, Lstm };

/// The gates of a cell, which its weights hold one below the other.
constexpr std::int64_t gate_count(CellKind kind) {
    return kind == CellKind::Lstm ? 4 : (kind == CellKind::Gru ? 3 : 1);
}

/// PyTorch's weight_ih, weight_hh, bias_ih and bias_hh. The biases may be undefined tensors.
struct CellWeights {
    Tensor input;
    Tensor hidden;
    Tensor input_bias;
    Tensor hidden_bias;
};

/// The states after each step of `x` (T, N, features), each as (T, N, H). A `state` is the hidden one (N, H), and
/// for an LSTM then the cell. They are computed in float32 or float64, and T is not 0.
Tensors recurrent_layer(CellKind kind, const Tensor& x, const CellWeights& weights, const Tensors& state);

}  // namespace tilegrad::detail
