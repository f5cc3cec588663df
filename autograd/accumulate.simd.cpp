#include "tilegrad/autograd/accumulate.hpp"

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/simd/formula.hpp"

namespace tilegrad::detail {

/// The sum of two gradients of one tensor.
struct Accumulate {
    static constexpr std::string_view name = "accumulate";
    static constexpr Saves saves = save::nothing;
    static constexpr int inputs = 2;

    static auto at(auto total, auto part) { return total + part; }
    static Tensor forward(const Tensor& total, const Tensor& part) {
        return map<Accumulate>(name, {.reuse_first = true}, total, part);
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
TILEGRAD_FORMULA(Accumulate);

#ifdef TILEGRAD_SIMD_BASELINE
void accumulate(Tensor& total, const Tensor& part) {
    const TensorBody& sum = total.body();
    const TensorBody& term = part.body();
    const bool is_unseen = active_recording == nullptr && innermost_observer == nullptr && sum.mark.recording == 0;
    if (is_unseen && sum.row_major && term.row_major && sum.dtype == DType::Float32 && is_sole_owner(total) &&
        runs_inline(static_cast<double>(sum.numel))) {
        void* const rows[] = {sum.data, term.data, sum.data};
        return kernels<FormulaRows<Accumulate>>().float32(rows, sum.numel, nullptr);
    }
    total = run_op(Accumulate{}, total, part);
}

void accumulate_in_place(const Tensor& total, const Tensor& part) { Accumulate::forward(total, part); }

TILEGRAD_REGISTER_OPS(accumulate, Accumulate);
#endif

}  // namespace tilegrad::detail
