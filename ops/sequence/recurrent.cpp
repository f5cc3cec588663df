#include "tilegrad/ops/sequence/recurrent.hpp"

#include "tilegrad/autograd/autocast.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/common/composed.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/arithmetic_formulas.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/sequence/sequence_formulas.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"

namespace tilegrad::detail {
namespace {

/// `projected` is a step of the input times its weights, with its bias.
Tensors next_state(CellKind kind, const Tensor& projected, const CellWeights& weights, const Tensors& state) {
    const Tensor recalled = state[0].linear(weights.hidden, weights.hidden_bias);
    if (kind == CellKind::Tanh) return {(projected + recalled).tanh()};
    if (kind == CellKind::Relu) return {(projected + recalled).relu()};
    const std::int64_t width = state[0].size(1);
    if (kind == CellKind::Gru) {
        const Tensors given = projected.split({2 * width, width}, 1);
        const Tensors known = recalled.split({2 * width, width}, 1);
        const Tensors gates = (given[0] + known[0]).sigmoid().chunk(2, 1);
        const Tensor candidate = (given[1] + gates[0] * known[1]).tanh();
        return {candidate + gates[1] * (state[0] - candidate)};
    }
    const Tensors gates = (projected + recalled).chunk(4, 1);
    const Tensor cell = gates[1].sigmoid() * state[1] + gates[0].sigmoid() * gates[2].tanh();
    return {gates[3].sigmoid() * cell.tanh(), cell};
}

Tensors step_by_step(CellKind kind, const Tensor& projected, const CellWeights& weights, Tensors state) {
    std::vector<Tensors> courses(state.size());
    for (const Tensor& step : projected.unbind()) {
        state = next_state(kind, step, weights, state);
        for (std::size_t i = 0; i < state.size(); ++i) courses[i].push_back(state[i]);
    }
    for (std::size_t i = 0; i < state.size(); ++i) state[i] = stack(courses[i]);
    return state;
}

/// Unlike a tape of steps, this finds the gradient of the weights in one product. It takes the projected input with
/// both biases, the hidden weights, and the first hidden state and cell.
struct Lstm {
    static constexpr std::string_view name = "lstm";
    static constexpr Saves saves = save::inputs | save::outputs;
    static constexpr bool copies_on_write = true;
    Tensor gates;  ///< (T, N, 4 * H): input, forget, candidate and output, after their activations.

    enum Gate { Input, Forget, Candidate, Output };

    static Tensor at(const Tensor& x, std::int64_t t) {
        return strided_view(x, {x.size(1), x.size(2)}, {x.strides()[1], x.strides()[2]}, t * x.strides()[0]);
    }
    static Tensor part(const Tensor& all, Gate first, int count = 1) {
        const std::int64_t width = all.size(1) / 4;
        return narrowed_view(all, 1, first * width, count * width);
    }

    std::array<Tensor, 2> forward(const Tensor& projected, const Tensor& weight, const Tensor& h0,
                                  const Tensor& c0) {
        const Shape shape{projected.size(0), h0.size(0), h0.size(1)};
        const Tensor hidden = new_tensor(name, shape, h0.dtype());
        const Tensor cells = new_tensor(name, shape, h0.dtype());
        gates = new_tensor(name, projected.shape(), h0.dtype());
        // A copy in the order that the product reads spares every step a transpose.
        const Tensor across = shape[0] > 2 ? weight.transpose().contiguous() : weight.transpose();
        for (std::int64_t t = 0; t < shape[0]; ++t) {
            const Tensor own = at(gates, t);
            const Tensor given = at(projected, t);
            submit(name, primitive::Matmul{}, {t == 0 ? h0 : at(hidden, t - 1), across, {}}, {own});
            map_into<SigmoidOfSum>(name, part(own, Input, 2), part(own, Input, 2), part(given, Input, 2));
            map_into<TanhOfSum>(name, part(own, Candidate), part(own, Candidate), part(given, Candidate));
            map_into<SigmoidOfSum>(name, part(own, Output), part(own, Output), part(given, Output));
            map_into<NextCell>(name, at(cells, t), part(own, Input), part(own, Forget), part(own, Candidate),
                               t == 0 ? c0 : at(cells, t - 1));
            map_into<GatedTanh>(name, at(hidden, t), part(own, Output), at(cells, t));
        }
        return {hidden, cells};
    }

    void backward(BackwardStep& step) const {
        if (step.is_recorded()) {
            return differentiate_composed(step, [](const Tensors& x) {
                return step_by_step(CellKind::Lstm, x[0], {.hidden = x[1]}, {x[2], x[3]});
            });
        }
        const Tensor& cells = step.output(1);
        const Tensor total = new_tensor_like(gates, gates.dtype());
        const Tensor dh = zeros(step.input(2).shape(), gates.dtype());
        const Tensor dc = zeros_like(dh);
        const Tensor all = ones_like(dh);
        Tensor forget = all;
        for (std::int64_t t = gates.size(0) - 1; t >= 0; --t) {
            const Tensor own = at(gates, t);
            const Tensor slopes = at(total, t);
            if (step.has_dy(0)) map_into<Plus>(name, dh, dh, at(step.dy(0), t));
            map_into<CellGradient>(name, dc, dc, forget, dh, part(own, Output), at(cells, t));
            if (step.has_dy(1)) map_into<Plus>(name, dc, dc, at(step.dy(1), t));
            forget = part(own, Forget);
            map_into<GateGradient>(name, part(slopes, Input), dc, part(own, Input), part(own, Candidate));
            map_into<GateGradient>(name, part(slopes, Forget), dc, forget,
                                   t == 0 ? step.input(3) : at(cells, t - 1));
            map_into<CandidateGradient>(name, part(slopes, Candidate), dc, part(own, Candidate), part(own, Input));
            map_into<OutputGateGradient>(name, part(slopes, Output), dh, part(own, Output), at(cells, t));
            if (t > 0 || step.needs(2))
                submit(name, primitive::Matmul{{.first = true}}, {slopes, step.input(1), {}}, {dh});
        }
        if (step.needs(1)) {
            const Tensor earlier = concat(step.input(2).unsqueeze(0), step.output(0).slice(0, 0, -1));
            step.give(1, matrix_product(total.flatten(0, 1).transpose(), earlier.flatten(0, 1), {.first = true}));
        }
        step.give(0, total);
        step.give(2, dh);
        step.give(3, weighted(dc, forget));
    }

    static Samples samples();
};

template <CellKind Kind>
struct CellSamples {
    static constexpr std::string_view name = Kind == CellKind::Gru ? "gru" : "rnn";
    static Samples samples() {
        const auto call = [](const Tensors& x) {
            const Tensors first(Kind == CellKind::Lstm ? 2 : 1, x[1]);
            return concat(recurrent_layer(Kind, x[0], {x[2], x[3], x[4], x[4] / 2}, first));
        };
        const std::int64_t rows = 2 * gate_count(Kind);
        return {{call,
                 {sample_values({3, 2, 2}), sample_between(-1, 1, {2, 2}), sample_between(-1, 1, {rows, 2}),
                  sample_between(-1, 1, {rows, 2}), sample_values({rows})}}};
    }
};

Samples Lstm::samples() { return CellSamples<CellKind::Lstm>::samples(); }

}  // namespace

Tensors recurrent_layer(CellKind kind, const Tensor& x, const CellWeights& weights, const Tensors& state) {
    // Rounding errors would add up from step to step.
    const Autocast exact(std::nullopt);
    DType dtype = compute_dtype(promote(x.dtype(), weights.hidden.dtype()));
    for (const Tensor& first : state) dtype = promote(dtype, first.dtype());
    const auto wide = [=](const Tensor& value) { return value.defined() ? value.to(dtype) : value; };
    Tensors first;
    for (const Tensor& value : state) first.push_back(wide(value));
    const CellWeights own{wide(weights.input), wide(weights.hidden), wide(weights.input_bias),
                          wide(weights.hidden_bias)};
    if (kind != CellKind::Lstm || needs_composed_ops() || first[0].numel() == 0)
        return step_by_step(kind, wide(x).linear(own.input, own.input_bias), own, first);
    const Tensor bias = own.input_bias.defined() ? own.input_bias + own.hidden_bias : Tensor();
    const auto [hidden, cells] = run_op(Lstm{}, wide(x).linear(own.input, bias), own.hidden, first[0], first[1]);
    return {hidden, cells};
}

TILEGRAD_REGISTER_OPS(recurrent, Lstm, CellSamples<CellKind::Gru>, CellSamples<CellKind::Tanh>);

}  // namespace tilegrad::detail
