#include "tilegrad/onnx/export/trace.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/onnx/export/translation.hpp"

namespace tilegrad::detail::onnx {
namespace {

using Value = CallGraph::Value;

/// As `clone`, but no observer sees it.
Tensor snapshot(const Tensor& x) {
    Tensor result = new_tensor_like(x, x.dtype());
    copy("export", x, result);
    return result;
}

class Tracer : public OpObserver {
public:
    Tracer(std::string_view file, const Tensors& inputs, const std::vector<Initializer>& named) : file_(file) {
        for (const Tensor& input : inputs) trace_.inputs.push_back(define(input));
        for (const Initializer& weight : named) {
            if (find(weight.value) == nullptr) trace_.weights.push_back({weight, define(weight.value).id});
        }
    }

    bool needs_composed_ops() const override { return true; }

    void before(const OpCall& call) override {
        if (call.depth > open_depth_) return;
        // Tracing must not move the running statistics.
        require(call.name() != "batch_norm" || call.type.is_custom || call.inputs.size() < 4 ||
                    !call.inputs[3]->defined() ||
                    std::get<std::int64_t>(attribute_of(call.attributes(), "training")) == 0,
                file_, "batch_norm is in training mode; call eval() on the module first");
        // The forward of an op without a translation may be made of ops that have one.
        open_depth_ = call.depth + (is_opaque(call) ? 1 : 0);
    }

    void after(const OpCall& call) override {
        if (call.depth > open_depth_) return;
        open_depth_ = call.depth;
        if (is_opaque(call) &&
            std::ranges::all_of(call.outputs, [&](const Tensor& y) { return find(y) != nullptr; }))
            return;
        CallGraph::Call next{
            .op = std::string(call.name()), .attributes = call.attributes(), .is_custom = call.type.is_custom};
        for (const Tensor* input : call.inputs) next.inputs.push_back(value_of(*input));
        const bool varies =
            std::ranges::any_of(next.inputs, [](const Value& x) { return x.id != CallGraph::constant; });
        if (!varies) return;
        for (Value& input : next.inputs) {
            if (input.id == CallGraph::constant && input.tensor.defined()) input.tensor = snapshot(input.tensor);
        }
        for (const Tensor& output : call.outputs)
            next.outputs.push_back(output.defined() ? define(output) : Value());
        trace_.calls.push_back(std::move(next));
    }

    /// The handle that is written stands for the value from now on. For all others on its data, a write is an
    /// error.
    void on_write(const Tensor& target, const Tensor& value) override {
        const Known* source = forward_depth <= open_depth_ && find(target) != nullptr ? find(value) : nullptr;
        if (source == nullptr || value.dtype() != target.dtype() || value.shape() != target.shape()) return;
        const Known written{{target, source->value.id}, target.body().storage->version};
        known_[target.body().storage].push_back(written);
    }

    bool keeps_tensors() const override { return true; }

    CallGraph finish(const Tensor& output) {
        require(output.defined(), file_, "the function returned an empty handle");
        trace_.output = value_of(output);
        std::set<int> needed = {trace_.output.id};
        std::vector<CallGraph::Call> kept;
        for (const CallGraph::Call& call : std::views::reverse(trace_.calls)) {
            if (std::ranges::none_of(call.outputs, [&](const Value& y) {
                    return y.id != CallGraph::constant && needed.contains(y.id);
                }))
                continue;
            for (const Value& input : call.inputs) needed.insert(input.id);
            kept.push_back(call);
        }
        trace_.calls.assign(kept.rbegin(), kept.rend());
        std::erase_if(trace_.weights, [&](const CallGraph::Weight& weight) { return !needed.contains(weight.id); });
        return std::move(trace_);
    }

private:
    struct Known {
        Value value;
        std::uint32_t version;
    };

    bool is_opaque(const OpCall& call) const {
        return call.type.is_custom || find_translator(call.name()) == nullptr;
    }

    /// The handles are kept, so no storage or body comes back as another.
    Value define(const Tensor& x) {
        Value value{x, next_id_++};
        known_[x.body().storage].push_back({value, x.body().storage->version});
        return value;
    }

    /// The latest value that is this handle or, as after `detach`, the earliest with the same elements.
    const Known* find(const Tensor& x) const {
        const auto views = x.defined() ? known_.find(x.body().storage) : known_.end();
        if (views == known_.end()) return nullptr;
        const Known* found = nullptr;
        for (const Known& known : views->second) {
            const TensorBody& body = known.value.tensor.body();
            const bool alike = body.data == x.body().data && body.dtype == x.dtype() && body.shape == x.shape() &&
                               body.strides == x.strides();
            if (&body == &x.body() || (alike && found == nullptr)) found = &known;
        }
        return found;
    }

    Value value_of(const Tensor& x) {
        if (const Known* known = find(x)) {
            require(known->version == x.body().storage->version, file_,
                    "a tensor of shape {} was overwritten, which ONNX cannot express; write `x = x + y` for `x += "
                    "y`, and build results with ops instead of copy_from",
                    x.shape());
            return known->value;
        }
        if (!x.defined()) return {};
        if (!x.requires_grad()) return {x};
        Value leaf = define(x);
        trace_.weights.push_back({{fmt::format("parameter{}", unnamed_++), x, Role::Parameter}, leaf.id});
        return leaf;
    }

    std::string_view file_;
    CallGraph trace_;
    std::map<const Storage*, std::vector<Known>> known_;
    int next_id_ = 0;
    int unnamed_ = 0;
    int open_depth_ = forward_depth;  ///< Deeper calls are the inside of an op that is translated whole.
};

}  // namespace

CallGraph trace(std::string_view file, const Function& function, const Tensors& inputs,
                const std::vector<Initializer>& named) {
    // On tensors that a tape tracks, `+=` is an op and not a write.
    const NoGrad hidden;
    const Tape tape;
    Tensors tracked;
    for (const Tensor& input : inputs)
        tracked.push_back(input.detach().set_requires_grad(is_floating(input.dtype())).clone());
    Tracer tracer(file, tracked, named);
    return tracer.finish(function(tracked));
}

}  // namespace tilegrad::detail::onnx
