#include "tilegrad/nn/recompute.hpp"

#include <algorithm>
#include <unordered_set>

#include "tilegrad/autograd/autocast.hpp"
#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/recording.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/elementwise/activation.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"

namespace tilegrad::detail {
namespace {

constinit thread_local int second_runs = 0;

Tensor run_again(const Function& function, const Tensors& inputs, const RandomState& first_random_state) {
    struct Counted {
        Counted() { ++second_runs; }
        ~Counted() { --second_runs; }
    } const counted;
    const SeedScope restores_state(0);
    set_random_state(first_random_state);
    return function(inputs);
}

bool holds(const Tensors& tensors, const Tensor& x) {
    return std::ranges::any_of(tensors,
                               [&](const Tensor& held) { return held.defined() && &held.body() == &x.body(); });
}

/// A tensor that the function has captured, as its first run left it.
struct Captured {
    Tensor tensor;
    std::uint32_t version;

    bool is_written() const { return tensor.body().storage->version != version; }
};

/// Watches the first run, which no tape records, for whatever would silently lose a gradient.
class FirstRun final : OpObserver {
public:
    FirstRun(Recording* recording, const Tensors& declared, const Tensors& inputs)
        : recording_(recording), declared_(declared) {
        for (const Tensor& x : inputs) {
            if (x.defined()) known_.insert(x.body().storage);
        }
    }

    /// What a second run will read again. Running statistics, which the run itself writes, do not count.
    std::vector<Captured> captured() && {
        std::erase_if(captured_, [](const Captured& x) { return x.is_written() || is_sole_owner(x.tensor); });
        return std::move(captured_);
    }

private:
    void before(const OpCall& call) override {
        for (const Tensor* input : call.inputs) {
            if (recording_ == nullptr || !input->defined()) continue;
            const Storage* storage = input->body().storage;
            if (known_.insert(storage).second) captured_.push_back({alias(*input), storage->version});
            recording_->catch_up(*input);
            require(!recording_->tracks(*input) || holds(declared_, *input), "recompute",
                    "{} takes a tensor of shape {} that needs a gradient; list it in `inputs` or `parameters`",
                    call.name(), input->shape());
        }
    }

    void after(const OpCall& call) override {
        const bool has_gradient =
            std::ranges::any_of(call.inputs, [this](const Tensor* x) { return leads_to_leaf(*x); });
        for (const Tensor& y : call.outputs) {
            if (!y.defined()) continue;
            known_.insert(y.body().storage);
            if (has_gradient) mark(y);
        }
    }

    void on_write(const Tensor& target, const Tensor& source) override {
        if (leads_to_leaf(source)) mark(target);
    }

    bool leads_to_leaf(const Tensor& x) const {
        return recording_ != nullptr && x.defined() && (recording_->tracks(x) || recording_->is_cut(x));
    }
    /// Only the function's result gets a gradient. A pass warns if it meets another one that the function has kept.
    void mark(const Tensor& y) const {
        if (is_floating(y.dtype())) recording_->note_cut(y, Cut::Cause::Recomputed);
    }

    Recording* recording_;
    const Tensors& declared_;
    std::unordered_set<const Storage*> known_;
    std::vector<Captured> captured_;
};

/// Its tensors are the function's inputs, then the parameters.
struct Recompute {
    static constexpr std::string_view name = "recompute";
    static constexpr Saves saves = save::inputs;
    static constexpr std::size_t optional_from = 1;
    Function function;
    std::ptrdiff_t input_count;
    Recording* recording;
    RandomState random_state = tilegrad::random_state();
    std::optional<DType> autocast = autocast_dtype();
    mutable std::vector<Captured> captured{};

    Tensor forward(const Tensors& tensors) const {
        const Tensors inputs(tensors.begin(), tensors.begin() + input_count);
        std::vector<std::uint32_t> versions;
        for (const Tensor& x : inputs) versions.push_back(x.defined() ? x.body().storage->version : 0);
        const Autocast as_outside(autocast);
        FirstRun run(recording, tensors, inputs);
        Tensor output = function(inputs);
        captured = std::move(run).captured();
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            require(!inputs[i].defined() || inputs[i].body().storage->version == versions[i], name,
                    "the function overwrites input {}, which its second run needs; write `x = x + y` in place of "
                    "`x += y`, or clone() the input first",
                    i);
        }
        return output;
    }

    void backward(BackwardStep& step) const {
        Tensors inputs;
        Tensors wanted;
        std::vector<int> positions;
        for (int i = 0; i < step.input_count(); ++i) {
            const Tensor& tensor = step.input(i);
            if (i < input_count) inputs.push_back(tensor);
            // A tensor that is listed twice gets its whole gradient at its first position.
            if (!step.needs(i) || holds(wanted, tensor)) continue;
            wanted.push_back(tensor);
            positions.push_back(i);
        }
        for (const Captured& x : captured) {
            require(
                !x.is_written(), name,
                "a tensor of shape {} that the function uses has been written since the forward pass; write to a "
                "clone(), or after the backward pass",
                x.tensor.shape());
        }
        const Autocast as_at_first(autocast);
        Tape tape;
        Tensor output = run_again(function, inputs, random_state);
        if (!is_tracked(output)) return;
        // The function may return one of its inputs, but a pass starts at an op.
        if (!tape.recorded(output)) output = output.clone();
        Tensors gradients = tape.gradient(output, wanted, step.dy());
        for (std::size_t i = 0; i < positions.size(); ++i) step.give(positions[i], std::move(gradients[i]));
    }

    static Samples samples() {
        const auto block = [](const Tensors& x) { return tanh(x[0] * x[1]) * x[0]; };
        return {{[=](const Tensors& x) { return nn::recompute(block, x); },
                 {randn({3, 5}, DType::Float64), randn({3, 5}, DType::Float64)}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(recompute, Recompute);

}  // namespace tilegrad::detail

namespace tilegrad::nn {

Tensor recompute(Function function, const Tensors& inputs, const Tensors& parameters) {
    Tensors tensors = inputs;
    tensors.insert(tensors.end(), parameters.begin(), parameters.end());
    if (std::ranges::none_of(tensors, is_tracked)) return function(inputs);
    return run_op(detail::Recompute{std::move(function), std::ssize(inputs), detail::active_recording}, tensors);
}

Tensor recompute(Module& block, const Tensor& x) {
    const auto run = [&block, training = block.is_training()](const Tensors& inputs) {
        detail::require(
            block.is_training() == training, "recompute",
            "the block's mode has changed since the forward pass; call train() or eval() after backward");
        // Without a tape, the block's `x += layer(x)` would overwrite what the second run needs.
        return block(inputs[0].clone());
    };
    return recompute(run, {x}, block.parameters());
}

bool is_recomputing() { return detail::second_runs > 0; }

}  // namespace tilegrad::nn
