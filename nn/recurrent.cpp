#include "tilegrad/nn/recurrent.hpp"

#include "tilegrad/nn/layer_support.hpp"
#include "tilegrad/ops/common/composed.hpp"
#include "tilegrad/ops/sequence/endings.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"

namespace tilegrad::detail {
namespace {

CellKind elman_kind(nn::Nonlinearity nonlinearity) {
    return nonlinearity == nn::Nonlinearity::Relu ? CellKind::Relu : CellKind::Tanh;
}

nn::RecurrentOptions one_layer(const nn::CellOptions& options) {
    return {.nonlinearity = options.nonlinearity, .bias = options.bias, .dtype = options.dtype};
}

/// Takes the input, the lengths, the four weights and the first states. Gives the hidden state of every step, and
/// then the last states. This is what one of ONNX's recurrent nodes does.
Tensors run_direction(CellKind kind, const Endings& endings, const Tensors& inputs) {
    return exported_as(
        "recurrent_layer", {{"kind", static_cast<std::int64_t>(kind)}}, inputs, [=](const Tensors& x) {
            const Tensors courses = recurrent_layer(kind, x[0], {x[2], x[3], x[4], x[5]}, {x.begin() + 6, x.end()});
            Tensors results = {courses[0]};
            for (const Tensor& course : courses) results.push_back(endings.last_of(course));
            return results;
        });
}

}  // namespace

Recurrent::Recurrent(const char* name, CellKind kind, std::int64_t in, std::int64_t hidden,
                     const nn::RecurrentOptions& options, bool is_cell)
    : name_(name),
      kind_(kind),
      in_(checked_count(name, "in", in)),
      hidden_(checked_count(name, "hidden", hidden)),
      options_(options) {
    checked_count(name, "num_layers", options.num_layers);
    checked_probability(name, options.dropout);
    require(options.nonlinearity == nn::Nonlinearity::Tanh || kind == CellKind::Relu, name,
            "got the nonlinearity Relu, which only an RNN and an RNNCell have");
    const std::int64_t rows = element_count(name, {gate_count(kind), hidden});
    const int directions = options.bidirectional ? 2 : 1;
    for (std::int64_t i = 0; i < element_count(name, {options.num_layers, directions}); ++i) {
        const std::string suffix =
            is_cell ? "" : fmt::format("_l{}{}", i / directions, i % directions == 1 ? "_reverse" : "");
        const auto make = [&](const char* key, const Shape& shape) {
            return &add_parameter(key + suffix,
                                  shape.size() == 2 || options.bias ? fan_in_uniform(shape, hidden) : Tensor());
        };
        weights_.push_back({make("weight_ih", {rows, i < directions ? in : directions * hidden}),
                            make("weight_hh", {rows, hidden}), make("bias_ih", {rows}), make("bias_hh", {rows})});
    }
    to(options.dtype);
}

std::string Recurrent::describe() const { return fmt::format("{}({}, {})", name_, in_, hidden_); }

CellWeights Recurrent::weights_of(std::size_t layer) const {
    const auto& own = weights_[layer];
    return {*own[0], *own[1], *own[2], *own[3]};
}

Tensors Recurrent::checked_state(const Tensors& state, const Shape& shape) const {
    Tensors whole;
    for (const Tensor& given : state) {
        whole.push_back(given.defined() ? given : zeros(shape, weights_[0][0]->dtype()));
        require(whole.back().shape() == shape, name_, "the state has shape {}; expected {}", whole.back().shape(),
                shape);
    }
    return whole;
}

Tensors Recurrent::run_layers(Tensor x, const Tensors& state, const Tensor& lengths) {
    const bool batch_first = options_.batch_first;
    require(x.rank() == 3 && x.size(2) == in_ && x.size(batch_first ? 1 : 0) > 0, name_,
            "the input has shape {}; expected ({}, {}), with at least one step", x.shape(),
            batch_first ? "N, T" : "T, N", in_);
    const DType dtype = promote(x.dtype(), weights_[0][0]->dtype());
    if (batch_first) x = x.transpose(0, 1);
    const Tensors first = checked_state(state, {std::ssize(weights_), x.size(1), hidden_});
    const Endings endings(name_, lengths, x.size(0), x.size(1));
    std::vector<Tensors> lasts(state.size());
    const auto run_one = [&](std::int64_t layer, const Tensor& input) {
        Tensors inputs = {input, lengths};
        for (const Tensor* weight : weights_[layer]) inputs.push_back(*weight);
        for (const Tensor& all : first) inputs.push_back(all[layer]);
        const Tensors results = run_direction(kind_, endings, inputs);
        for (std::size_t i = 0; i < lasts.size(); ++i) lasts[i].push_back(results[i + 1]);
        return results[0];
    };
    x = endings.without_padding(x);
    for (std::int64_t layer = 0; layer < std::ssize(weights_);) {
        if (layer > 0 && options_.dropout > 0) x = x.dropout(options_.dropout, is_training());
        const Tensor forwards = run_one(layer++, x);
        x = options_.bidirectional ? concat(forwards, endings.reversed(run_one(layer++, endings.reversed(x))), 2)
                                   : forwards;
        x = endings.without_padding(x);
    }
    Tensors results{(batch_first ? x.transpose(0, 1) : x).to(dtype)};
    for (const Tensors& last : lasts) results.push_back(stack(last).to(dtype));
    return results;
}

Tensors Recurrent::run(const Tensor& x, const Tensors& state, const Tensor& lengths) {
    Tensors results;
    const Tensor output = call([&] { return (results = run_layers(x, state, lengths))[0]; });
    results[0] = output;
    return results;
}

Tensors Recurrent::step(const Tensor& x, const Tensors& state) {
    Tensors next;
    const Tensor hidden = call([&] {
        require(x.rank() == 2 && x.size(1) == in_, name_, "the input has shape {}; expected (N, {})", x.shape(),
                in_);
        next = recurrent_layer(kind_, x.unsqueeze(0), weights_of(0), checked_state(state, {x.size(0), hidden_}));
        for (Tensor& part : next) part = part.squeeze(0).to(promote(x.dtype(), weights_[0][0]->dtype()));
        return next[0];
    });
    next[0] = hidden;
    return next;
}

}  // namespace tilegrad::detail

namespace tilegrad::nn {

using detail::CellKind;

LSTM::LSTM(std::int64_t in, std::int64_t hidden, const RecurrentOptions& options)
    : Recurrent("LSTM", CellKind::Lstm, in, hidden, options, false) {}

RecurrentResult<LSTMState> LSTM::operator()(const Tensor& x, const LSTMState& state, const Tensor& lengths) {
    const Tensors results = run(x, {state.h, state.c}, lengths);
    return {results[0], {results[1], results[2]}};
}

GRU::GRU(std::int64_t in, std::int64_t hidden, const RecurrentOptions& options)
    : Recurrent("GRU", CellKind::Gru, in, hidden, options, false) {}

RecurrentResult<Tensor> GRU::operator()(const Tensor& x, const Tensor& state, const Tensor& lengths) {
    const Tensors results = run(x, {state}, lengths);
    return {results[0], results[1]};
}

RNN::RNN(std::int64_t in, std::int64_t hidden, const RecurrentOptions& options)
    : Recurrent("RNN", detail::elman_kind(options.nonlinearity), in, hidden, options, false) {}

RecurrentResult<Tensor> RNN::operator()(const Tensor& x, const Tensor& state, const Tensor& lengths) {
    const Tensors results = run(x, {state}, lengths);
    return {results[0], results[1]};
}

Tensor LSTM::forward(Tensor x) { return run_layers(std::move(x), Tensors(2), {})[0]; }
Tensor GRU::forward(Tensor x) { return run_layers(std::move(x), Tensors(1), {})[0]; }
Tensor RNN::forward(Tensor x) { return run_layers(std::move(x), Tensors(1), {})[0]; }

LSTMCell::LSTMCell(std::int64_t in, std::int64_t hidden, const CellOptions& options)
    : Recurrent("LSTMCell", CellKind::Lstm, in, hidden, detail::one_layer(options), true) {}

LSTMState LSTMCell::operator()(const Tensor& x, const LSTMState& state) {
    const Tensors next = step(x, {state.h, state.c});
    return {next[0], next[1]};
}

GRUCell::GRUCell(std::int64_t in, std::int64_t hidden, const CellOptions& options)
    : Recurrent("GRUCell", CellKind::Gru, in, hidden, detail::one_layer(options), true) {}

Tensor GRUCell::operator()(const Tensor& x, const Tensor& state) { return step(x, {state})[0]; }

RNNCell::RNNCell(std::int64_t in, std::int64_t hidden, const CellOptions& options)
    : Recurrent("RNNCell", detail::elman_kind(options.nonlinearity), in, hidden, detail::one_layer(options), true) {
}

Tensor RNNCell::operator()(const Tensor& x, const Tensor& state) { return step(x, {state})[0]; }

}  // namespace tilegrad::nn
