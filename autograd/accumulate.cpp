#include "tilegrad/autograd/accumulate.hpp"

#include "tilegrad/autograd/accumulate_formulas.hpp"
#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

/// The sum of two gradients of one tensor.
struct Accumulate {
    static constexpr std::string_view name = "accumulate";
    static constexpr Saves saves = save::nothing;

    static Tensor forward(const Tensor& total, const Tensor& part) {
        return map<GradientSum>(name, {.reuse_first = true}, total, part);
    }
    static void backward(BackwardStep& step) {
        step.give(0, step.dy());
        step.give(1, step.dy());
    }
    static Samples samples() {
        const auto sum = [](const Tensors& x) {
            Tensor total = x[0];
            accumulate(total, x[1]);
            return total;
        };
        return {{sum, {randn({3, 7}, DType::Float64), randn({3, 7}, DType::Float64)}}};
    }
};

}  // namespace

bool may_add_in_place(const Tensor& total) {
    return active_recording == nullptr && innermost_observer == nullptr && total.body().mark.recording == 0 &&
           is_sole_owner(total);
}

void accumulate(Tensor& total, const Tensor& part) {
    if (total.body().row_major && may_add_in_place(total)) return accumulate_in_place(total, part);
    total = run_op(Accumulate{}, total, part);
}

void accumulate_in_place(const Tensor& total, const Tensor& part) {
    const Tensor* const operands[] = {&total, &part};
    const DType dtype = compute_dtype(total.dtype());
    const bool is_plain = total.dtype() == dtype && total.body().row_major && part.body().row_major;
    submit({Accumulate::name, primitive::Map{&formula_of<GradientSum>, dtype, {}, is_plain}, operands,
            TensorRefs(operands).first(1)});
}

TILEGRAD_REGISTER_OPS(accumulate, Accumulate);

}  // namespace tilegrad::detail
