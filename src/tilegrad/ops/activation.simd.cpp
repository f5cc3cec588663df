#include "tilegrad/ops/activation.hpp"

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/simd/formula.hpp"
#include "tilegrad/framework/simd/math.hpp"
#include "tilegrad/ops/arithmetic.hpp"

namespace tilegrad::detail {

/// Passes `x` where `gate` is not at most zero. It is the backward of relu, and its own.
struct ReluGate {
    static constexpr std::string_view name = "relu_backward";
    static constexpr Saves saves = save::input(1);
    static constexpr int inputs = 2;
    bool reuse_input = false;

    static auto at(auto x, auto gate) { return gate <= 0 ? 0 : x; }
    Tensor forward(const Tensor& x, const Tensor& gate) const {
        return map<ReluGate>(name, {.reuse_first = reuse_input}, x, gate);
    }
    static void backward(BackwardStep& step) {
        if (step.needs(0)) step.give(0, run_op(ReluGate{}, step.dy(), step.input(1)));
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return run_op(ReluGate{}, x[0], x[1]); },
                 {randn({3, 7}, DType::Float64), randn({3, 7}, DType::Float64)}}};
    }
};
TILEGRAD_FORMULA(ReluGate);

struct Relu {
    static constexpr std::string_view name = "relu";
    static constexpr Saves saves = save::outputs;
    static constexpr int inputs = 1;
    static constexpr bool integers = true;
    bool reuse_input = false;

    static auto at(auto x) { return x < 0 ? 0 : x; }
    Tensor forward(const Tensor& x) const { return map<Relu>(name, {.reuse_first = reuse_input}, x); }
    static void backward(BackwardStep& step) {
        step.give(0, run_op(ReluGate{.reuse_input = true}, step.dy(), step.output()));
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return relu(x[0]); }, {randn({2, 3, 4, 5}, DType::Float64)}}};
    }
};
TILEGRAD_FORMULA(Relu);

struct TanhSlope {
    static constexpr int inputs = 2;
    static auto at(auto dy, auto y) { return dy * (1 - y * y); }
};
TILEGRAD_FORMULA(TanhSlope);

struct Tanh {
    static constexpr std::string_view name = "tanh";
    static constexpr Saves saves = save::outputs;
    static constexpr int inputs = 1;
    static constexpr double cost = 4;

    static auto at(auto x) { return simd::tanh(x); }
    static Tensor forward(const Tensor& x) { return map<Tanh>(name, {}, x); }
    static void backward(BackwardStep& step) {
        const Tensor& y = step.output();
        step.give(0, step.is_recorded() ? step.dy() * (1 - y * y)
                                        : map<TanhSlope>("tanh_backward", {.reuse_first = true}, step.dy(), y));
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return tanh(x[0]); }, {randn({2, 3, 4, 5}, DType::Float64)}}};
    }
};
TILEGRAD_FORMULA(Tanh);

#ifdef TILEGRAD_SIMD_BASELINE
TILEGRAD_REGISTER_OPS(activation, Relu, ReluGate, Tanh);
#endif

}  // namespace tilegrad::detail

#ifdef TILEGRAD_SIMD_BASELINE
namespace tilegrad {

Tensor relu(const Tensor& x) { return run_op(detail::Relu{}, x); }
Tensor relu(Tensor&& x) { return run_op(detail::Relu{.reuse_input = true}, Tensor(std::move(x))); }
Tensor tanh(const Tensor& x) { return run_op(detail::Tanh{}, x); }

}  // namespace tilegrad
#endif
