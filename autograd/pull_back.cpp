#include "tilegrad/autograd/pull_back.hpp"

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/framework/creation.hpp"

namespace tilegrad::detail {
namespace {

/// The root of a pass over several outputs: it hands each its upstream gradient. Its own value means nothing.
struct Upstream {
    static constexpr std::string_view name = "upstream";
    static constexpr Saves saves = save::nothing;
    const Tensors* dy;

    static Tensor forward(const Tensors& /*outputs*/) { return zeros({}, DType::Float64); }
    void backward(BackwardStep& step) const {
        for (int i = 0; i < step.input_count(); ++i) step.give(i, (*dy)[i]);
    }
};

}  // namespace

Tensors pull_back(Tape& tape, const Tensors& outputs, const Tensors& dy, const Tensors& inputs) {
    Tensors roots;
    Tensors root_dy;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        if (!dy[i].defined() || !is_tracked(outputs[i])) continue;
        roots.push_back(outputs[i]);
        root_dy.push_back(dy[i]);
    }
    if (!roots.empty()) return tape.gradient(run_op(Upstream{&root_dy}, roots), inputs);
    Tensors gradients;
    for (const Tensor& input : inputs) gradients.push_back(zeros_like(input));
    return gradients;
}

}  // namespace tilegrad::detail
