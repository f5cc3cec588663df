// ctc_loss. A target of L labels has 2L + 1 states: its labels, with blanks around each. A path stays in its state,
// goes to the next, or skips a blank between different labels.
#include "tilegrad/autograd/autocast.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/common/composed.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/loss/loss.hpp"
#include "tilegrad/ops/reduction/scans.hpp"
#include "tilegrad/ops/sequence/sequence_formulas.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::string_view ctc_name = "ctc_loss";

/// The logarithm of 1 where `holds`, and of 0 elsewhere.
Tensor log_of(const Tensor& holds) { return where(holds, zeros({}, DType::Float64), -infinite); }

/// The log-probability (N) of all paths from the first state to the state `last` (N, 1), given float64 `emissions`
/// (T, N, states) and the `tolls` (N, states) for skipping into each state.
struct CtcPaths {
    static constexpr std::string_view name = ctc_name;
    static constexpr Saves saves = save::inputs | save::outputs;
    Tensor forwards;

    /// The log-probability of reaching each state at each step, from `start` (N, states) and in `direction`.
    static Tensor walk(const Tensor& emissions, const Tensor& tolls, const Tensor& start, int direction) {
        const std::int64_t steps = emissions.size(0);
        const std::int64_t states = emissions.size(2);
        // The start lies beside the first step, and two states that no path reaches beside each end.
        const Tensor table = full({steps + 2, start.size(0), states + 4}, -infinite, DType::Float64);
        const auto row = [&](std::int64_t t, std::int64_t shift) {
            return strided_view(table, start.shape(), {states + 4, 1}, (t + 1) * table.strides()[0] + 2 + shift);
        };
        std::int64_t t = direction > 0 ? -1 : steps;
        row(t, 0).copy_from(start);
        for (std::int64_t done = 0; done < steps; ++done, t += direction) {
            map_into<PathStep>(name, row(t + direction, 0), row(t, 0), row(t, -direction), row(t, -2L * direction),
                               tolls, emissions[t + direction]);
        }
        return table[{Slice(1, -1), Slice(), Slice(2, -2)}];
    }

    static Tensor composed(const Tensor& emissions, const Tensor& tolls, const Tensor& last) {
        Tensor reached = log_of(arange(tolls.size(1)) == zeros_like(last));
        for (const Tensor& emission : emissions.unbind()) {
            const Tensor previous = shifted(reached, 1, -infinite);
            const Tensor far = where(tolls == 0, shifted(previous, 1, -infinite), -infinite);
            const Tensor total = reached.logaddexp(previous).logaddexp(far);
            reached = where((total == -infinite) | (emission == -infinite), -infinite, total + emission);
        }
        return reached.gather(1, last).squeeze(1);
    }

    Tensor forward(const Tensor& emissions, const Tensor& tolls, const Tensor& last) {
        forwards = walk(emissions, tolls, log_of(arange(tolls.size(1)) == zeros_like(last)), 1);
        return forwards[-1].gather(1, last).squeeze(1);
    }

    void backward(BackwardStep& step) const {
        if (step.is_recorded())
            return differentiate_composed(step,
                                          [](const Tensors& x) { return Tensors{composed(x[0], x[1], x[2])}; });
        const Tensor& emissions = step.input(0);
        const Tensor tolls = shifted(shifted(step.input(1), 1, -infinite, -1), 1, -infinite, -1);
        const Tensor backwards = walk(emissions, tolls, log_of(arange(tolls.size(1)) == step.input(2)), -1);
        step.give(0, map<PathShare>(name, {}, forwards, backwards, emissions, step.output().unsqueeze(1),
                                    step.dy().unsqueeze(1)));
    }

    static Samples samples() {
        const auto call = [](const Tensors& x) {
            return ctc_loss(x[0], from_vector({1, 1, 2, 0}, {2, 2}), from_vector({4, 3}, {2}),
                            from_vector({2, 1}, {2}), {.reduction = Reduction::None});
        };
        return {{call, {sample_between(-3, 0, {4, 2, 3})}}};
    }
};

/// The targets as (N, S), with blanks after their ends.
Tensor padded_targets(const Tensor& targets, const Tensor& lengths, std::int64_t classes, std::int64_t blank) {
    const std::int64_t count = lengths.size(0);
    require_integers(ctc_name, "target", targets);
    require(targets.rank() == 1 || (targets.rank() == 2 && targets.size(0) == count), ctc_name,
            "the targets have shape {}; expected ({}, S), or all of them in one vector", targets.shape(), count);
    require_everywhere((lengths >= 0) & (lengths <= targets.size(-1)), ctc_name,
                       "a target length is negative, or longer than the targets");
    Tensor rows = targets.to(DType::Int64);
    if (targets.rank() == 1) {
        require_everywhere(lengths.sum() == targets.size(0), ctc_name,
                           "the target lengths do not add up to the length of the vector of targets");
        const Tensor longest = lengths.pad({0, 1}).max();
        require_readable(ctc_name, longest, "Pad the targets to (N, S)");
        const Tensor places = (lengths.cumsum(0) - lengths).unsqueeze(1) + arange(longest.item<std::int64_t>());
        rows = rows[places.minimum(targets.size(0) - 1)];
    }
    const Tensor is_padding = arange(rows.size(1)) >= lengths.unsqueeze(1);
    require_everywhere(
        is_padding | ((rows >= 0) & (rows < classes) & (rows != blank)), ctc_name,
        "a target holds the blank, or a label that is no class; with the blank at 0, labels start at 1");
    return rows.masked_fill(is_padding, blank);
}

}  // namespace

TILEGRAD_REGISTER_OPS(ctc, CtcPaths);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor ctc_loss(const Tensor& log_probabilities, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options) {
    using detail::require;
    constexpr std::string_view op = detail::ctc_name;
    const Tensor x = detail::autocast_wide(log_probabilities);
    require(x.rank() == 3, op, "the log-probabilities have shape {}; expected (T, N, C)", x.shape());
    detail::require_floating(op, "input", x);
    require(options.blank >= 0 && options.blank < x.size(2), op, "the blank is {}; expected a class below {}",
            options.blank, x.size(2));
    for (const Tensor& lengths : {input_lengths, target_lengths}) {
        detail::require_integers(op, "tensor of lengths", lengths);
        require(lengths.shape() == Shape{x.size(1)}, op,
                "got lengths of shape {}; expected ({}), since the log-probabilities {} are (T, N, C)",
                lengths.shape(), x.size(1), x.shape());
    }
    detail::require_everywhere(
        (input_lengths >= 0) & (input_lengths <= x.size(0)), op,
        "an input length is negative, or longer than the first axis of the log-probabilities");
    const Tensor lengths = target_lengths.to(DType::Int64);
    const Tensor labels = detail::padded_targets(targets, lengths, x.size(2), options.blank);
    const Tensor states =
        stack(full_like(labels, options.blank), labels, 2).flatten(1).pad({0, 1}, PadMode::Constant, options.blank);
    const Tensor tolls =
        detail::log_of(states != detail::shifted(detail::shifted(states, 1, options.blank), 1, options.blank));

    // After its input has ended, a path can only wait in its last state. One more step brings all paths there.
    const Tensor last = 2 * lengths.unsqueeze(1);
    const Tensor picked =
        x.gather(2, states.expand({x.size(0), -1, -1})).to(DType::Float64).pad({0, 0, 0, 0, 0, 1});
    const Tensor has_input = (arange(x.size(0) + 1).unsqueeze(1) < input_lengths).unsqueeze(2);
    const Tensor emissions = where(has_input, picked, detail::log_of(arange(states.size(1)) == last));
    Tensor losses = -(detail::needs_composed_ops() ? detail::CtcPaths::composed(emissions, tolls, last)
                                                   : run_op(detail::CtcPaths{}, emissions, tolls, last));
    if (options.zero_infinity) losses = losses.masked_fill(losses == detail::infinite, 0);
    if (options.reduction == Reduction::Mean) losses = losses / lengths.maximum(1);
    return detail::reduce_losses(losses, options.reduction).to(x.dtype());
}

}  // namespace tilegrad
