#include "tilegrad/nn/lora.hpp"

#include <algorithm>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/nn/layer_support.hpp"
#include "tilegrad/nn/module_tree.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/dropout.hpp"
#include "tilegrad/ops/linear/matmul.hpp"

namespace tilegrad::nn {
namespace {

constexpr const char* adapter_name = "lora";

struct LoraAdapter : Module {
    LoraAdapter(const Tensor& weight, const LoraOptions& options)
        : scale(options.alpha / static_cast<double>(options.rank)),
          dropout_probability(options.dropout),
          a(add_parameter("a", detail::fan_in_uniform({options.rank, weight.size(1)}, weight.size(1)))),
          b(add_parameter("b", zeros({weight.size(0), options.rank}))) {
        to(detail::compute_dtype(weight.dtype()));
    }

    Tensor forward(Tensor x) override {
        if (dropout_probability > 0) x = dropout(x, dropout_probability, is_training());
        // The scale goes where there are fewest elements.
        return linear(linear(x.to(a.dtype()), a) * scale, b);
    }

    std::string describe() const override { return fmt::format("Lora(rank {})", a.size(0)); }

    double scale;
    double dropout_probability;
    Tensor& a;
    Tensor& b;
};

/// Whether `path`, or the rest of it after a dot, is one of `targets`. Those that match are set to true.
bool match_targets(std::string_view path, std::map<std::string_view, bool>& targets) {
    bool matches = false;
    for (std::size_t start = 0; start <= path.size(); ++start) {
        if (start > 0 && path[start - 1] != '.') continue;
        if (const auto target = targets.find(path.substr(start)); target != targets.end())
            target->second = matches = true;
    }
    return matches;
}

}  // namespace

Lora::Lora(Module& model, const LoraOptions& options) {
    detail::checked_count("Lora", "rank", options.rank);
    detail::checked_probability("Lora", options.dropout);
    detail::require(std::isfinite(options.alpha), "Lora", "alpha is {}, expected a finite number", options.alpha);
    std::map<std::string_view, bool> matched;
    for (const std::string& target : options.targets) matched[target] = false;
    std::string examples;
    model.visit([&](const std::string& path, Module& module) {
        auto* layer = dynamic_cast<Linear*>(&module);
        if (layer == nullptr) return;
        if (examples.size() < 200) examples += (examples.empty() ? "" : ", ") + path;
        if (!matched.empty() && !match_targets(path, matched)) return;
        detail::require(layer->adapter_ == nullptr, "Lora",
                        "the layer '{}' has an adapter already; merge that first", path);
        layers_.emplace_back(path, layer);
    });
    detail::require(!examples.empty() || !layers_.empty(), "Lora", "the model has no Linear layer");
    for (const std::string& target : options.targets) {
        detail::require(matched.at(target), "Lora", "no Linear layer's path ends in '{}'; the first ones are {}",
                        target, examples);
    }
    std::map<const detail::TensorBody*, int> owners;
    detail::ModuleTree::each_slot(
        model, [&](const std::string& /*path*/, const auto& slot) { ++owners[&slot.value.body()]; });
    model.freeze();
    for (const auto& [path, layer] : layers_) {
        layer->adapter_ = &detail::ModuleTree::attach(*layer, adapter_name,
                                                      std::make_unique<LoraAdapter>(layer->weight, options));
        if (owners[&layer->weight.body()] > 1) tied_layer_ = path;
        layer->adapter_->train(layer->is_training());
    }
}

Tensors Lora::parameters() const {
    Tensors all;
    for (const auto& [path, layer] : layers_)
        std::ranges::copy(layer->adapter_->parameters(), std::back_inserter(all));
    return all;
}

NamedTensors Lora::state_dict() const {
    NamedTensors state;
    for (const auto& [path, layer] : layers_) {
        for (const auto& [name, x] : layer->adapter_->state_dict())
            state[detail::ModuleTree::joined(path, adapter_name + ('.' + name))] = x;
    }
    return state;
}

void Lora::load_state_dict(const NamedTensors& state) {
    const NamedTensors own = state_dict();
    const StateMismatch mismatch = detail::compare_states(own, state);
    detail::require(mismatch.empty(), "Lora",
                    "the saved state does not fit, so nothing was loaded:\n{}\nUse the same targets and rank",
                    mismatch);
    detail::copy_state(own, state);
}

void Lora::merge() {
    const NoGrad untracked;
    detail::require(tied_layer_.empty(), "Lora",
                    "the weight of '{}' is shared with another layer, which merging would change too; leave it out "
                    "of the targets",
                    tied_layer_);
    for (; !layers_.empty(); layers_.pop_back()) {
        Linear& layer = *layers_.back().second;
        const auto& adapter = static_cast<const LoraAdapter&>(*layer.adapter_);
        layer.weight.copy_from(layer.weight.to(adapter.a.dtype()) + matmul(adapter.b * adapter.scale, adapter.a));
        detail::ModuleTree::detach(layer, *std::exchange(layer.adapter_, nullptr));
    }
}

}  // namespace tilegrad::nn
