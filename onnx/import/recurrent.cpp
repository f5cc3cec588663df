// LSTM, GRU and RNN.
#include "tilegrad/ops/sequence/recurrent.hpp"

#include <algorithm>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/elementwise/activation.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/linear/matmul.hpp"
#include "tilegrad/ops/sequence/endings.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail::onnx {
namespace {

// The positions of a node's inputs. The cell's first state follows the hidden one's.
enum : std::size_t { sequence, input_weight, hidden_weight, biases, sequence_lengths, first_state, peepholes = 7 };

enum class Direction { Forward, Reverse, Both };

/// ONNX's gates in PyTorch's order.
Tensor reordered(CellKind kind, const Tensor& gates) {
    if (gate_count(kind) == 1) return gates;
    const Tensors parts = chunk(gates, gate_count(kind));
    return kind == CellKind::Lstm ? concat({parts[0], parts[2], parts[3], parts[1]})
                                  : concat({parts[1], parts[0], parts[2]});
}

/// As `recurrent_layer`, for the cells that PyTorch lacks: an LSTM with peepholes, and without those a GRU that
/// resets its state before the product.
Tensors step_by_step(const Tensor& x, const CellWeights& weights, const Tensor& peephole, Tensors state) {
    const std::int64_t hidden = state[0].size(1);
    std::vector<Tensors> courses(state.size());
    for (const Tensor& input : unbind(linear(x, weights.input, weights.input_bias + weights.hidden_bias))) {
        const Tensors given = split(input, hidden, 1);
        const Tensors recurrent = split(weights.hidden, hidden);
        const auto gate = [&](std::size_t i, const Tensor& h) { return given[i] + linear(h, recurrent[i]); };
        const Tensor h = state[0];
        if (peephole.defined()) {
            const Tensors sees = split(peephole, hidden);
            state[1] = sigmoid(gate(1, h) + sees[2] * state[1]) * state[1] +
                       sigmoid(gate(0, h) + sees[0] * state[1]) * tanh(gate(2, h));
            state[0] = sigmoid(gate(3, h) + sees[1] * state[1]) * tanh(state[1]);
        } else {
            const Tensor update = sigmoid(gate(1, h));
            state[0] = (1 - update) * tanh(gate(2, sigmoid(gate(0, h)) * h)) + update * h;
        }
        for (std::size_t i = 0; i < state.size(); ++i) courses[i].push_back(state[i]);
    }
    for (std::size_t i = 0; i < state.size(); ++i) state[i] = stack(courses[i]);
    return state;
}

struct Layer {
    CellKind kind;
    Direction direction;
    bool batch_first;
    bool resets_first;

    std::int64_t directions() const { return direction == Direction::Both ? 2 : 1; }
    std::size_t states() const { return kind == CellKind::Lstm ? 2 : 1; }

    /// Checks the inputs, puts time first, and fills in zeros for the missing ones.
    void complete(Arguments& x) const {
        x.resize(peepholes + 1);
        require(x[sequence].rank() == 3 && x[sequence].size(batch_first ? 1 : 0) > 0, "X",
                "it has shape {}; expected three axes and at least one step", x[sequence].shape());
        if (batch_first) x[sequence] = transpose(x[sequence], 0, 1);
        const std::int64_t hidden = x[hidden_weight].size(-1);
        const std::int64_t gates = gate_count(kind) * hidden;
        require(hidden > 0, "R", "it has shape {}; expected at least one hidden unit", x[hidden_weight].shape());
        const auto expect = [&](std::size_t i, std::string_view name, const Shape& shape) {
            if (!x[i].defined()) x[i] = zeros(shape, x[sequence].dtype());
            require(x[i].shape() == shape, name, "it has shape {}; expected {}", x[i].shape(), shape);
        };
        expect(input_weight, "W", {directions(), gates, x[sequence].size(2)});
        expect(hidden_weight, "R", {directions(), gates, hidden});
        expect(biases, "B", {directions(), 2 * gates});
        if (x[peepholes].defined()) expect(peepholes, "P", {directions(), 3 * hidden});
        for (std::size_t i = first_state; i < first_state + states(); ++i) {
            if (batch_first && x[i].defined()) x[i] = transpose(x[i], 0, 1);
            expect(i, "the initial state, with directions first", {directions(), x[sequence].size(1), hidden});
        }
    }

    /// The states after each step of `input`, with the weights of one direction.
    Tensors courses_of(const Arguments& x, std::int64_t side, const Tensor& input) const {
        const auto own = [&](std::size_t i) { return select(x[i], 0, side); };
        const Tensors bias = chunk(own(biases), 2);
        const CellWeights weights{reordered(kind, own(input_weight)), reordered(kind, own(hidden_weight)),
                                  reordered(kind, bias[0]), reordered(kind, bias[1])};
        Tensors state;
        for (std::size_t i = 0; i < states(); ++i) state.push_back(own(first_state + i));
        if (x[peepholes].defined()) return step_by_step(input, weights, own(peepholes), state);
        return resets_first ? step_by_step(input, weights, {}, state)
                            : recurrent_layer(kind, input, weights, state);
    }

    Results operator()(Arguments& x) const {
        complete(x);
        // An empty sequence runs for one step. As in onnxruntime, all that it gives is then zero.
        const Tensor& lengths = x[sequence_lengths];
        const Tensor is_empty = lengths.defined() ? lengths == 0 : Tensor();
        const auto unless_empty = [&](const Tensor& y) {
            return is_empty.defined() ? masked_fill(y, unsqueeze(is_empty, 1), 0) : y;
        };
        const Endings endings("sequence_lens", is_empty.defined() ? masked_fill(lengths, is_empty, 1) : lengths,
                              x[sequence].size(0), x[sequence].size(1));
        const Tensor input = endings.without_padding(x[sequence]);
        std::vector<Tensors> sides(1 + states());
        for (std::int64_t side = 0; side < directions(); ++side) {
            const bool backward = side == 1 || direction == Direction::Reverse;
            const Tensors courses = courses_of(x, side, backward ? endings.reversed(input) : input);
            sides[0].push_back(endings.without_padding(backward ? endings.reversed(courses[0]) : courses[0]));
            for (std::size_t i = 0; i < states(); ++i)
                sides[1 + i].push_back(unless_empty(endings.last_of(courses[i])));
        }
        const Tensor y = unless_empty(stack(sides[0], 1)).to(input.dtype());
        Tensors results{batch_first ? movedim(y, 2, 0) : y};
        for (std::size_t i = 1; i < sides.size(); ++i)
            results.push_back(stack(sides[i], batch_first ? 1 : 0).to(input.dtype()));
        return results;
    }
};

/// `usual` has the activations of one direction.
Layer layer_of(NodeReader& node, CellKind kind, const Names& usual) {
    using enum Direction;
    node.ignore({"hidden_size", "output_sequence"});  // The weights and the outputs show them.
    const Names activations = node.texts("activations");
    for (std::size_t i = 0; i < activations.size(); ++i) {
        if (activations[i] != usual[i % usual.size()]) node.refuse("the activation " + activations[i]);
    }
    return {
        kind,
        node.choice<Direction>("direction", {{"forward", Forward}, {"reverse", Reverse}, {"bidirectional", Both}}),
        node.flag("layout"), kind == CellKind::Gru && !node.flag("linear_before_reset")};
}

Step import_lstm(NodeReader& node) {
    if (node.flag("input_forget")) node.refuse("input_forget");
    return layer_of(node, CellKind::Lstm, {"Sigmoid", "Tanh", "Tanh"});
}

Step import_gru(NodeReader& node) { return layer_of(node, CellKind::Gru, {"Sigmoid", "Tanh"}); }

Step import_rnn(NodeReader& node) {
    return std::ranges::count(node.texts("activations"), "Relu") > 0 ? layer_of(node, CellKind::Relu, {"Relu"})
                                                                     : layer_of(node, CellKind::Tanh, {"Tanh"});
}

// Exporters store a first state of zeros as an initializer.
constexpr Signature one_state{.required = 3, .optional = 3, .trained = 0b1111, .outputs = 2, .trainable = 0b100000};

constexpr Importer recurrent_table[] = {
    {"GRU", one_state, import_gru},
    {"LSTM",
     {.required = 3, .optional = 5, .trained = 0b10001111, .outputs = 3, .trainable = 0b1100000},
     import_lstm},
    {"RNN", one_state, import_rnn},
};

}  // namespace

std::span<const Importer> recurrent_importers() { return recurrent_table; }

}  // namespace tilegrad::detail::onnx
