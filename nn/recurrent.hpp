// Recurrent layers, with PyTorch's formulas, initial values and state keys:
//
//     const auto [output, state] = lstm(x);
//     lstm(later, state);
#pragma once

#include <array>
#include <vector>

#include "tilegrad/nn/module.hpp"
#include "tilegrad/ops/sequence/recurrent.hpp"

namespace tilegrad::nn {

/// The activation of an RNN or an RNNCell.
enum class Nonlinearity { Tanh, Relu };

/// Options for an `LSTM`, a `GRU` or an `RNN`.
struct RecurrentOptions {
    std::int64_t num_layers = 1;                     ///< The number of stacked layers.
    Nonlinearity nonlinearity = Nonlinearity::Tanh;  ///< The activation. Only an `RNN` may change it.
    bool bias = true;                                ///< Whether the layers have biases.
    /// If true, the input and output are (N, T, ...) instead of (T, N, ...). It does not affect the state.
    bool batch_first = false;
    double dropout = 0;            ///< The dropout probability between layers.
    bool bidirectional = false;    ///< Also runs each layer in reverse, and concatenates the two outputs.
    DType dtype = DType::Float32;  ///< The dtype of the parameters.
};

/// Options for an `LSTMCell`, a `GRUCell` or an `RNNCell`.
struct CellOptions {
    bool bias = true;                                ///< Whether the cell has biases.
    Nonlinearity nonlinearity = Nonlinearity::Tanh;  ///< The activation. Only an `RNNCell` may change it.
    DType dtype = DType::Float32;                    ///< The dtype of the parameters.
};

/// The state of an `LSTM` or an `LSTMCell`. An undefined tensor stands for zeros.
struct LSTMState {
    Tensor h;  ///< The hidden state.
    Tensor c;  ///< The cell state.
};

/// The result of a recurrent layer.
template <class State>
struct RecurrentResult {
    Tensor output;  ///< The last layer's hidden state at each step: (T, N, directions * hidden).
    State state;    ///< The state after the last step: (layers * directions, N, hidden).
};

}  // namespace tilegrad::nn

namespace tilegrad::detail {

/// The weights of recurrent layers or of a cell, and the ways to run them.
class Recurrent : public nn::Module {
public:
    std::string describe() const override;

protected:
    Recurrent(const char* name, CellKind kind, std::int64_t in, std::int64_t hidden,
              const nn::RecurrentOptions& options, bool is_cell);

    /// The output, and then the last state.
    Tensors run_layers(Tensor x, const Tensors& state, const Tensor& lengths);
    /// The same, as a call of this module.
    Tensors run(const Tensor& x, const Tensors& state, const Tensor& lengths);
    /// The next state of a cell.
    Tensors step(const Tensor& x, const Tensors& state);

private:
    CellWeights weights_of(std::size_t layer) const;
    Tensors checked_state(const Tensors& state, const Shape& shape) const;

    const char* name_;
    CellKind kind_;
    std::int64_t in_;
    std::int64_t hidden_;
    nn::RecurrentOptions options_;
    std::vector<std::array<const Tensor*, 4>> weights_;  ///< By layer, and then by direction.
};

}  // namespace tilegrad::detail

namespace tilegrad::nn {

/// A long short-term memory network with `in` input features and a hidden size of `hidden`.
class LSTM : public detail::Recurrent {
public:
    TILEGRAD_ASSIGNABLE(LSTM);
    LSTM(std::int64_t in, std::int64_t hidden, const RecurrentOptions& options = {});

    /// Runs over `x` (T, N, in). The optional integer `lengths` (N), each from 1 to T, take the place of PyTorch's
    /// packed sequences: the outputs past a sequence's length are zeros, and the reverse direction starts at its
    /// last real step.
    RecurrentResult<LSTMState> operator()(const Tensor& x, const LSTMState& state = {}, const Tensor& lengths = {});
    /// Returns only the output, so that the layer can be used in a `Sequential`.
    Tensor forward(Tensor x) override;
};

/// A network of gated recurrent units. Its state is a single tensor.
class GRU : public detail::Recurrent {
public:
    TILEGRAD_ASSIGNABLE(GRU);
    GRU(std::int64_t in, std::int64_t hidden, const RecurrentOptions& options = {});

    /// Runs over `x` (T, N, in), starting from `state`, or from zeros if that is undefined. `lengths` works as in
    /// `LSTM`.
    RecurrentResult<Tensor> operator()(const Tensor& x, const Tensor& state = {}, const Tensor& lengths = {});
    /// Returns only the output, so that the layer can be used in a `Sequential`.
    Tensor forward(Tensor x) override;
};

/// An Elman recurrent network. Its state is a single tensor.
class RNN : public detail::Recurrent {
public:
    TILEGRAD_ASSIGNABLE(RNN);
    RNN(std::int64_t in, std::int64_t hidden, const RecurrentOptions& options = {});

    /// Runs over `x` (T, N, in), starting from `state`, or from zeros if that is undefined. `lengths` works as in
    /// `LSTM`.
    RecurrentResult<Tensor> operator()(const Tensor& x, const Tensor& state = {}, const Tensor& lengths = {});
    /// Returns only the output, so that the layer can be used in a `Sequential`.
    Tensor forward(Tensor x) override;
};

/// One step of an LSTM.
class LSTMCell : public detail::Recurrent {
public:
    TILEGRAD_ASSIGNABLE(LSTMCell);
    LSTMCell(std::int64_t in, std::int64_t hidden, const CellOptions& options = {});

    /// Takes the input `x` (N, in) and returns the next state (N, hidden). `state` defaults to zeros.
    LSTMState operator()(const Tensor& x, const LSTMState& state = {});
};

/// One step of a GRU.
class GRUCell : public detail::Recurrent {
public:
    TILEGRAD_ASSIGNABLE(GRUCell);
    GRUCell(std::int64_t in, std::int64_t hidden, const CellOptions& options = {});

    /// Takes the input `x` (N, in) and returns the next state (N, hidden). `state` defaults to zeros.
    Tensor operator()(const Tensor& x, const Tensor& state = {});
};

/// One step of an RNN.
class RNNCell : public detail::Recurrent {
public:
    TILEGRAD_ASSIGNABLE(RNNCell);
    RNNCell(std::int64_t in, std::int64_t hidden, const CellOptions& options = {});

    /// Takes the input `x` (N, in) and returns the next state (N, hidden). `state` defaults to zeros.
    Tensor operator()(const Tensor& x, const Tensor& state = {});
};

}  // namespace tilegrad::nn
