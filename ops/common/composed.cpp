#include "tilegrad/ops/common/composed.hpp"

#include "tilegrad/ops/shape/concat.hpp"

namespace tilegrad::detail {
namespace {

struct ExportedWhole {
    static constexpr Saves saves = save::inputs;
    static constexpr std::size_t optional_from = 1;
    std::string_view name;
    Attributes options;
    std::function<Tensors(const Tensors&)> composed;

    Tensors forward(const Tensors& inputs) const { return composed(inputs); }
    void backward(BackwardStep& step) const { differentiate_composed(step, composed); }
    Attributes attributes() const { return options; }
};

}  // namespace

Tensors exported_as(std::string_view name, Attributes attributes, const Tensors& inputs,
                    std::function<Tensors(const Tensors&)> composed) {
    if (!needs_composed_ops()) return composed(inputs);
    return run_op(ExportedWhole{name, std::move(attributes), std::move(composed)}, inputs);
}

void differentiate_composed(BackwardStep& step, const std::function<Tensors(const Tensors&)>& composed) {
    Tape tape;
    Tensors inputs;
    Tensors wanted;
    for (int i = 0; i < step.input_count(); ++i) {
        // A copy tells apart the places of a tensor that is given twice.
        inputs.push_back(step.needs(i) ? wanted.emplace_back(step.input(i).clone()) : step.input(i));
    }
    const Tensors outputs = composed(inputs);
    Tensors flat;
    Tensors upstream;
    for (int i = 0; i < step.output_count(); ++i) {
        if (!step.has_dy(i)) continue;
        flat.push_back(outputs[i].flatten());
        upstream.push_back(step.dy(i).flatten());
    }
    const Tensor joined = concat(flat);
    if (!tape.recorded(joined)) return;
    const Tensors gradients = tape.gradient(joined, wanted, concat(upstream));
    for (int i = 0, next = 0; i < step.input_count(); ++i) {
        if (step.needs(i)) step.give(i, gradients[next++]);
    }
}

}  // namespace tilegrad::detail
