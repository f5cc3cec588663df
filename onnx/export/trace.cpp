#include "tilegrad/onnx/export/trace.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/io/stored.hpp"
#include "tilegrad/onnx/export/translation.hpp"
#include "tilegrad/ops/common/composed.hpp"

namespace tilegrad::detail::onnx {
namespace {

using Value = CallGraph::Value;

/// Chains of origins are walked and freed by recursion, so longer ones are cut.
constexpr int max_ancestors = 1000;

/// Keeps the shape and the dtype, and lets the memory go.
void drop_elements(Value& value) {
    if (value.id != CallGraph::constant)
        value.tensor =
            broadcast_view("export", new_tensor("export", {}, value.tensor.dtype()), value.tensor.shape());
}

class Tracer : public OpObserver {
public:
    Tracer(std::string_view file, const Tensors& inputs, const std::vector<Initializer>& named,
           ConstantPool& constants)
        : file_(file), constants_(constants) {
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
        if (std::ranges::all_of(next.inputs, [](const Value& x) { return x.id == CallGraph::constant; })) {
            if (!is_opaque(call)) note_origin(std::move(next), call.outputs);
            return;
        }
        if (next.op == shape_from_values && !next.is_custom) {
            fail(file_, "nothing was written, as the shape that {} gives depends on values. {}",
                 std::get<std::string>(attribute_of(next.attributes, "op")),
                 std::get<std::string>(attribute_of(next.attributes, "cure")));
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

    CallGraph finish(const Tensors& outputs) {
        require(!outputs.empty(), file_, "the function returned no tensors");
        std::set<int> needed;
        for (const Tensor& output : outputs) {
            require(output.defined(), file_, "the function returned an undefined tensor");
            needed.insert(trace_.outputs.emplace_back(value_of(output)).id);
            trace_.results.push_back(output.detach());
        }
        std::vector<CallGraph::Call> kept;
        for (const CallGraph::Call& call : std::views::reverse(trace_.calls)) {
            // The function may use just the number of a call's results.
            if (!counts_values(call) && std::ranges::none_of(call.outputs, [&](const Value& y) {
                    return y.id != CallGraph::constant && needed.contains(y.id);
                }))
                continue;
            for (const Value& input : call.inputs) needed.insert(input.id);
            kept.push_back(call);
            std::ranges::for_each(kept.back().inputs, drop_elements);
            std::ranges::for_each(kept.back().outputs, drop_elements);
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

    /// Where a constant lies, and its copy in the pool. A write changes the second.
    using Contents = std::pair<const std::byte*, const TensorBody*>;

    void note_origin(CallGraph::Call call, std::span<const Tensor> outputs) {
        for (const Value& input : call.inputs) {
            if (input.origin != nullptr) call.ancestors = std::max(call.ancestors, input.origin->ancestors + 1);
        }
        if (call.ancestors > max_ancestors || !std::ranges::all_of(outputs, &Tensor::defined)) return;
        for (const Tensor& output : outputs) call.outputs.push_back({constants_.copy_of(output)});
        const auto origin = std::make_shared<const CallGraph::Call>(std::move(call));
        for (int i = 0; i < std::ssize(outputs); ++i) {
            const Tensor& kept = origin->outputs[i].tensor;
            origins_[{outputs[i].body().data, &kept.body()}] = {kept, CallGraph::constant, origin, i};
        }
    }

    Value constant_of(const Tensor& x) {
        const Tensor kept = constants_.copy_of(x);
        const auto made = origins_.find({x.body().data, &kept.body()});
        return made != origins_.end() ? made->second : Value{kept};
    }

    bool is_opaque(const OpCall& call) const {
        return call.type.is_custom || find_translator(call.name()) == nullptr;
    }

    /// The handles are kept, so no storage or body comes back as another.
    Value define(const Tensor& x) {
        Value value{x, trace_.ids++};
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
                    "y`, and use where, index_put or concat in place of copy_from and `x[i] = y`",
                    x.shape());
            return known->value;
        }
        if (!x.defined()) return {};
        if (!x.requires_grad()) return constant_of(x);
        Value leaf = define(x);
        trace_.weights.push_back({{fmt::format("parameter{}", unnamed_++), x, Role::Parameter}, leaf.id});
        return leaf;
    }

    std::string_view file_;
    ConstantPool& constants_;
    CallGraph trace_;
    std::map<const Storage*, std::vector<Known>> known_;
    std::map<Contents, Value> origins_;
    int unnamed_ = 0;
    int open_depth_ = forward_depth;  ///< Deeper calls are the inside of an op that is translated whole.
};

}  // namespace

bool is_same(const Tensor& a, const Tensor& b) {
    return &a.body() == &b.body() ||
           (a.dtype() == b.dtype() && a.shape() == b.shape() && RowMajorBytes(a).view() == RowMajorBytes(b).view());
}

Tensor ConstantPool::copy_of(const Tensor& x) {
    // Unlike `clone`, this is no op that the tracer would see.
    Tensor own = new_tensor("export", x.shape(), x.dtype());
    copy("export", x, own);
    const std::size_t hash = std::hash<std::string_view>()(RowMajorBytes(own).view());
    for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
        if (is_same(entry->second, own)) return entry->second;
    }
    by_hash_.emplace(hash, own);
    return own;
}

CallGraph trace(std::string_view file, const MultiFunction& function, const Tensors& inputs,
                const std::vector<Initializer>& named, ConstantPool& constants) {
    // On tensors that a tape tracks, `+=` is an op and not a write.
    const NoGrad hidden;
    const Tape tape;
    Tensors tracked;
    for (const Tensor& input : inputs)
        tracked.push_back(input.detach().set_requires_grad(is_floating(input.dtype())).clone());
    Tracer tracer(file, tracked, named, constants);
    return tracer.finish(function(tracked));
}

}  // namespace tilegrad::detail::onnx
