// The ops that change how values are stored, not what they are. The engine itself needs them.
#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad {
namespace detail {
namespace {

struct Cast {
    static constexpr std::string_view name = "cast";
    static constexpr Saves saves = save::nothing;
    DType dtype;

    Tensor forward(const Tensor& x) const { return converted(x, dtype); }
    static void backward(BackwardStep& step) { step.give(0, step.dy()); }
    Attributes attributes() const { return {{"dtype", std::string(to_string(dtype))}}; }
    static Samples samples() {
        const auto there_and_back = [](const Tensors& x) {
            return run_op(Cast{x[0].dtype()}, run_op(Cast{DType::Float64}, x[0]));
        };
        return {{there_and_back, {randn({2, 3, 4, 5}, DType::Float64)}}};
    }
};

struct ToLayout {
    static constexpr std::string_view name = "to_layout";
    static constexpr Saves saves = save::nothing;
    Layout layout;

    Tensor forward(const Tensor& x) const { return converted(x, x.dtype(), layout); }
    static void backward(BackwardStep& step) { step.give(0, step.dy()); }
    Attributes attributes() const { return {{"layout", std::string(to_string(layout))}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return x[0].to(Layout::ChannelsLast); },
                 {randn({2, 9, 4, 5}, DType::Float64)}}};
    }
};

struct Clone {
    static constexpr std::string_view name = "clone";
    static constexpr Saves saves = save::nothing;

    static Tensor forward(const Tensor& x) {
        Tensor result = empty_like(x);
        copy(name, x, result);
        return result;
    }
    static void backward(BackwardStep& step) { step.give(0, step.dy()); }
    static Samples samples() {
        return {{[](const Tensors& x) { return x[0].clone(); }, {randn({2, 3, 4, 5}, DType::Float64)}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(convert, Cast, ToLayout, Clone);

}  // namespace detail

Tensor Tensor::to(DType dtype) const { return this->dtype() == dtype ? *this : run_op(detail::Cast{dtype}, *this); }

Tensor Tensor::to(Layout layout) const {
    return is_contiguous(layout) ? *this : run_op(detail::ToLayout{layout}, *this);
}

Tensor Tensor::clone() const { return run_op(detail::Clone{}, *this); }

}  // namespace tilegrad
