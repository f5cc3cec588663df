// The steps of the fused LSTM and of the paths of ctc_loss.
#pragma once

#include "tilegrad/framework/formula/formula.hpp"
#include "tilegrad/framework/primitives/call.hpp"

namespace tilegrad::detail {

struct SigmoidOfSum {
    static constexpr int inputs = 2;
    static constexpr double cost = 5;
    static auto at(auto a, auto b) { return sigmoid(a + b); }
};
TILEGRAD_FORMULA(SigmoidOfSum);

struct TanhOfSum : SigmoidOfSum {
    static auto at(auto a, auto b) { return tanh(a + b); }
};
TILEGRAD_FORMULA(TanhOfSum);

struct GatedTanh : SigmoidOfSum {
    static auto at(auto gate, auto x) { return gate * tanh(x); }
};
TILEGRAD_FORMULA(GatedTanh);

struct NextCell {
    static constexpr int inputs = 4;
    static auto at(auto input, auto forget, auto candidate, auto cell) { return forget * cell + input * candidate; }
};
TILEGRAD_FORMULA(NextCell);

/// The gradient of a cell: what came back through `later_forget`, and what comes through its hidden state.
struct CellGradient {
    static constexpr int inputs = 5;
    static constexpr double cost = 6;
    static auto at(auto later, auto later_forget, auto dh, auto gate, auto cell) {
        const auto squashed = tanh(cell);
        return where(later == 0, 0, later * later_forget) +
               where(dh == 0, 0, dh * gate * (1 - squashed * squashed));
    }
};
TILEGRAD_FORMULA(CellGradient);

/// The gradient of what went into a sigmoid `gate`, whose product with `factor` has the gradient `dy`.
struct GateGradient {
    static constexpr int inputs = 3;
    static auto at(auto dy, auto gate, auto factor) {
        return where(dy == 0, 0, dy * (factor * (gate * (1 - gate))));
    }
};
TILEGRAD_FORMULA(GateGradient);

struct OutputGateGradient : GateGradient {
    static constexpr double cost = 6;
    static auto at(auto dy, auto gate, auto cell) { return GateGradient::at(dy, gate, tanh(cell)); }
};
TILEGRAD_FORMULA(OutputGateGradient);

struct CandidateGradient : GateGradient {
    static auto at(auto dy, auto candidate, auto gate) {
        return where(dy == 0, 0, dy * gate * (1 - candidate * candidate));
    }
};
TILEGRAD_FORMULA(CandidateGradient);

/// The log-probability of a state, from those that lead to it. `toll` is 0 where a path may skip, else -inf.
struct PathStep {
    static constexpr int inputs = 5;
    static constexpr double cost = 16;
    static auto at(auto same, auto previous, auto skipped, auto toll, auto emission) {
        const auto far = where(toll == 0, skipped, -infinite);
        const auto near = where(same < previous, previous, same);
        const auto top = where(near < far, far, near);
        const auto shift = where(top == -infinite, 0, top);
        const auto total = shift + log(exp(same - shift) + exp(previous - shift) + exp(far - shift));
        return where((emission == -infinite) | (total == -infinite), -infinite, total + emission);
    }
};
TILEGRAD_FORMULA(PathStep);

/// `dy` times the share of all paths that pass through a state. Both halves of a path count its emission.
struct PathShare {
    static constexpr int inputs = 5;
    static constexpr double cost = 5;
    static auto at(auto before, auto after, auto emission, auto total, auto dy) {
        const auto is_unused = (dy == 0) | (before == -infinite) | (after == -infinite) | (total == -infinite);
        return where(is_unused, 0, dy * exp(before - emission + after - total));
    }
};
TILEGRAD_FORMULA(PathShare);

/// Writes a formula into `target`, which has the dtype of the inputs: float32 or float64.
template <class F, class... Inputs>
void map_into(std::string_view op, const Tensor& target, const Inputs&... inputs) {
    submit(op, primitive::Map{&formula_of<F>, target.dtype()}, {inputs...}, {target});
}

}  // namespace tilegrad::detail
