// The layers of suites/recurrent.py. The inputs are x, h, c, the lengths, and then the weights under `keys`.
#include "parity/calls.hpp"
#include "tilegrad/nn/module_tree.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tilegrad::parity {
namespace {

Tensor joined(const Tensor& state) { return state.flatten(); }
Tensor joined(const nn::LSTMState& state) { return concat(state.h.flatten(), state.c.flatten()); }

template <class Layer, class Cell, class State>
Tensor run_as(const Tensors& x, const Json& options, const State& given) {
    const auto keys = options["keys"].get<std::vector<std::string>>();
    const auto with_weights = [&](auto layer) {
        // Assigned, and not loaded, so that the gradients reach the inputs of the case.
        std::size_t next = 0;
        detail::ModuleTree::each_slot(layer, [&](const std::string& key, detail::ModuleTree::Slot& slot) {
            if (key != keys.at(next) || slot.value.shape() != x[4 + next].shape())
                throw Error("another weight: " + key);
            slot.value = x[4 + next++];
        });
        return layer;
    };
    const auto nonlinearity = choice<nn::Nonlinearity>(
        options, "nonlinearity", {{"tanh", nn::Nonlinearity::Tanh}, {"relu", nn::Nonlinearity::Relu}});
    const State state = options["has_state"] ? given : State();
    if (options["is_cell"])
        return joined(
            with_weights(Cell(x[0].size(-1), x[1].size(-1), {options["bias"], nonlinearity}))(x[0], state));
    const nn::RecurrentOptions built{
        options["num_layers"], nonlinearity, options["bias"], options["batch_first"], 0, options["bidirectional"]};
    const auto [output, last] = with_weights(Layer(x[0].size(-1), x[1].size(-1), built))(
        x[0], state, options["has_lengths"] ? x[3] : Tensor());
    return concat(output.flatten(), joined(last));
}

Outputs run_recurrent(const Tensors& x, const Json& options) {
    if (options["kind"] == "LSTM") return run_as<nn::LSTM, nn::LSTMCell>(x, options, nn::LSTMState{x[1], x[2]});
    if (options["kind"] == "GRU") return run_as<nn::GRU, nn::GRUCell>(x, options, x[1]);
    return run_as<nn::RNN, nn::RNNCell>(x, options, x[1]);
}

const Calls recurrent({{"nn.recurrent", run_recurrent}});

}  // namespace
}  // namespace tilegrad::parity
