#include "tilegrad/autograd/function.hpp"

#include <memory>

#include "tilegrad/autograd/multi_function.hpp"
#include "tilegrad/autograd/op.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad {
namespace {

/// `Result` is Tensor or Tensors.
template <class Result>
struct Definition {
    std::string name;
    std::function<Result(const Tensors&)> forward;
    std::function<Tensors(const Result& dy, const Tensors& inputs, const Result& output)> backward;
};

void require_outputs(std::string_view op, std::span<const Tensor> outputs) {
    for (const Tensor& output : outputs) {
        detail::require(output.defined(), op, "its forward function returned an empty handle; expected a tensor");
    }
}

template <class Result>
struct CustomOp {
    static constexpr Saves saves = save::inputs | save::outputs;
    static constexpr bool has_one_output = std::is_same_v<Result, Tensor>;
    std::shared_ptr<const Definition<Result>> definition;
    std::string_view name = definition->name;

    Result forward(const Tensors& inputs) const {
        Result result = definition->forward(inputs);
        if constexpr (has_one_output) {
            require_outputs(name, {&result, 1});
        } else {
            require_outputs(name, result);
        }
        return result;
    }

    Tensors gradients_for(const BackwardStep& step, const Tensors& inputs) const {
        if constexpr (has_one_output) {
            return definition->backward(step.dy(), inputs, step.output());
        } else {
            Tensors dy;
            Tensors outputs;
            for (int i = 0; i < step.output_count(); ++i) {
                outputs.push_back(step.output(i));
                dy.push_back(is_floating(outputs.back().dtype()) ? step.dy(i) : Tensor());
            }
            return definition->backward(dy, inputs, outputs);
        }
    }

    void backward(BackwardStep& step) const {
        detail::require(
            definition->backward != nullptr, name,
            "a gradient has to pass through this op, but it has no backward rule; give custom_op one, or "
            "detach() its input");
        Tensors inputs;
        for (int i = 0; i < step.input_count(); ++i) inputs.push_back(step.input(i));
        Tensors gradients = gradients_for(step, inputs);
        detail::require(gradients.size() == inputs.size(), name,
                        "its backward rule returned {} gradients; expected {}, one per input. An empty Tensor() "
                        "stands for an input that has none",
                        gradients.size(), inputs.size());
        for (int i = 0; i < step.input_count(); ++i) step.give(i, std::move(gradients[i]));
    }
};

template <class Result>
std::function<Result(const Tensors&)> op_for(Definition<Result> definition) {
    detail::require(definition.forward != nullptr, "custom_op",
                    "the forward function of '{}' is empty; expected a callable", definition.name);
    return [shared = std::make_shared<const Definition<Result>>(std::move(definition))](const Tensors& inputs) {
        return run_op(CustomOp<Result>{shared}, inputs);
    };
}

}  // namespace

Function custom_op(std::string name, Function forward, Backward backward) {
    return op_for<Tensor>({std::move(name), std::move(forward), std::move(backward)});
}

MultiFunction custom_op(std::string name, MultiFunction forward, MultiBackward backward) {
    return op_for<Tensors>({std::move(name), std::move(forward), std::move(backward)});
}

}  // namespace tilegrad
