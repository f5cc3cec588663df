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

/// How an LSTM, a GRU or an RNN is built.
struct RecurrentOptions {
    std::int64_t num_layers = 1;                     ///< Each takes the output of the one before.
    Nonlinearity nonlinearity = Nonlinearity::Tanh;  ///< Only an RNN may have another.
    bool bias = true;                                ///< Whether the layers have biases.
    bool batch_first =
        false;  ///< The input and the output are (N, T, ...), and not (T, N, ...). States stay as they are.
    double dropout = 0;            ///< Between the layers, in training.
    bool bidirectional = false;    ///< Each layer also runs backward, and the two outputs stand side by side.
    DType dtype = DType::Float32;  ///< Of the parameters.
};

/// How an LSTMCell, a GRUCell or an RNNCell is built.
struct CellOptions {
    bool bias = true;                                ///< Whether it has biases.
    Nonlinearity nonlinearity = Nonlinearity::Tanh;  ///< Only an RNNCell may have another.
    DType dtype = DType::Float32;                    ///< Of the parameters.
};

/// The state of an LSTM or an LSTMCell. An empty handle stands for zeros.
struct LSTMState {
    Tensor h;  ///< The hidden state.
    Tensor c;  ///< The cell.
};

/// What a recurrent layer gives.
template <class State>
struct RecurrentResult {
    Tensor output;  ///< The last layer's hidden state at each step: (T, N, directions * hidden).
    State state;    ///< After the last step: (layers * directions, N, hidden).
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

/// Long short-term memory, from `in` features to `hidden`.
class LSTM : public detail::Recurrent {
public:
    TILEGRAD_ASSIGNABLE(LSTM);
    LSTM(std::int64_t in, std::int64_t hidden, const RecurrentOptions& options = {});

    /// Runs over `x` (T, N, in). With integer `lengths` (N), from 1 to T, each sequence ends there: its later
    /// outputs are zeros, and the backward direction starts at its own end, as for PyTorch's packed sequences.
    RecurrentResult<LSTMState> operator()(const Tensor& x, const LSTMState& state = {}, const Tensor& lengths = {});
    /// The output alone, as for a Sequential.
    Tensor forward(Tensor x) override;
};

/// Gated recurrent units. The state is one tensor.
class GRU : public detail::Recurrent {
public:
    TILEGRAD_ASSIGNABLE(GRU);
    GRU(std::int64_t in, std::int64_t hidden, const RecurrentOptions& options = {});

    /// As for an LSTM.
    RecurrentResult<Tensor> operator()(const Tensor& x, const Tensor& state = {}, const Tensor& lengths = {});
    /// The output alone, as for a Sequential.
    Tensor forward(Tensor x) override;
};

/// Elman's recurrent network. The state is one tensor.
class RNN : public detail::Recurrent {
public:
    TILEGRAD_ASSIGNABLE(RNN);
    RNN(std::int64_t in, std::int64_t hidden, const RecurrentOptions& options = {});

    /// As for an LSTM.
    RecurrentResult<Tensor> operator()(const Tensor& x, const Tensor& state = {}, const Tensor& lengths = {});
    /// The output alone, as for a Sequential.
    Tensor forward(Tensor x) override;
};

/// One step of an LSTM.
class LSTMCell : public detail::Recurrent {
public:
    TILEGRAD_ASSIGNABLE(LSTMCell);
    LSTMCell(std::int64_t in, std::int64_t hidden, const CellOptions& options = {});

    /// The state (N, hidden) after `x` (N, in).
    LSTMState operator()(const Tensor& x, const LSTMState& state = {});
};

/// One step of a GRU.
class GRUCell : public detail::Recurrent {
public:
    TILEGRAD_ASSIGNABLE(GRUCell);
    GRUCell(std::int64_t in, std::int64_t hidden, const CellOptions& options = {});

    /// The state (N, hidden) after `x` (N, in).
    Tensor operator()(const Tensor& x, const Tensor& state = {});
};

/// One step of an RNN.
class RNNCell : public detail::Recurrent {
public:
    TILEGRAD_ASSIGNABLE(RNNCell);
    RNNCell(std::int64_t in, std::int64_t hidden, const CellOptions& options = {});

    /// The state (N, hidden) after `x` (N, in).
    Tensor operator()(const Tensor& x, const Tensor& state = {});
};

}  // namespace tilegrad::nn
