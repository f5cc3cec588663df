#include "tilegrad/autograd/function.hpp"

#include <memory>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad {
namespace {

struct Definition {
    std::string name;
    Function forward;
    Backward backward;
};

struct CustomOp {
    static constexpr Saves saves = save::inputs | save::outputs;
    std::shared_ptr<const Definition> definition;
    std::string_view name = definition->name;

    Tensor forward(const Tensors& inputs) const {
        Tensor output = definition->forward(inputs);
        detail::require(output.defined(), name, "its forward function returned an empty handle; expected a tensor");
        return output;
    }

    void backward(BackwardStep& step) const {
        detail::require(
            definition->backward != nullptr, name,
            "a gradient has to pass through this op, but it has no backward rule; give custom_op one, or "
            "detach() its input");
        Tensors inputs;
        for (int i = 0; i < step.input_count(); ++i) inputs.push_back(step.input(i));
        Tensors gradients = definition->backward(step.dy(), inputs, step.output());
        detail::require(gradients.size() == inputs.size(), name,
                        "its backward rule returned {} gradients; expected {}, one per input. An empty Tensor() "
                        "stands for an input that has none",
                        gradients.size(), inputs.size());
        for (int i = 0; i < step.input_count(); ++i) step.give(i, std::move(gradients[i]));
    }
};

}  // namespace

Function custom_op(std::string name, Function forward, Backward backward) {
    detail::require(forward != nullptr, "custom_op", "the forward function of '{}' is empty; expected a callable",
                    name);
    auto definition =
        std::make_shared<const Definition>(Definition{std::move(name), std::move(forward), std::move(backward)});
    return [definition = std::move(definition)](const Tensors& inputs) {
        return run_op(CustomOp{definition}, inputs);
    };
}

}  // namespace tilegrad
