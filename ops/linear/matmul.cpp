#include "tilegrad/ops/linear/matmul.hpp"

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/common/products.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad {
namespace detail {
namespace {

/// `a` (..., m, k) times `b` (..., k, n), plus `bias` (n) if there is one. Leading axes broadcast. No tape sees it.
Tensor multiply_matrices(std::string_view op, const Tensor& a, const Tensor& b, const Tensor& bias,
                         StrongZeros zeros = {}) {
    DType result = promote(a.dtype(), b.dtype());
    if (bias.defined()) result = promote(result, bias.dtype());
    const DType dtype = compute_dtype(result);
    // The back end widens 16-bit floats as it reads them, which spares a copy of a whole weight.
    const auto operand = [&](const Tensor& x) {
        return is_floating(x.dtype()) && compute_dtype(x.dtype()) == dtype ? x : converted(x, dtype);
    };
    const Tensor left = operand(a);
    const Tensor right = operand(b);
    const Tensor start = bias.defined() ? converted(bias, dtype, Layout::ChannelsFirst) : Tensor();
    Shape shape = broadcast_shapes(op, leading_axes(a), leading_axes(b));
    shape.push_back(a.shape()[a.rank() - 2]);
    shape.push_back(b.shape().back());
    const Tensor c = new_tensor(op, shape, dtype);
    const Tensor* const inputs[] = {&left, &right, &start};
    const Tensor* const outputs[] = {&c};
    if (c.numel() > 0) submit({op, primitive::Matmul{zeros}, inputs, outputs});
    return converted(c, result);
}

/// `x` with all its leading axes as rows.
Tensor as_rows(const Tensor& x) {
    if (x.rank() == 2) return x;
    return x.rank() == 1 ? unsqueeze(x, 0) : flatten(x, 0, -2);
}

/// The reverse of `as_rows` for a `model` that may have other columns.
Tensor from_rows(const Tensor& rows, const Shape& model) {
    if (model.size() == 2) return rows;
    Shape shape = model;
    shape.back() = rows.shape().back();
    return reshape(rows, shape);
}

/// Of tensors with two axes or more.
struct Matmul {
    static constexpr std::string_view name = "matmul";
    static constexpr Saves saves = save::inputs;
    StrongZeros zeros;

    Tensor forward(const Tensor& a, const Tensor& b) const {
        if (b.rank() == 2) return from_rows(multiply_matrices(name, as_rows(a), b, {}, zeros), a.shape());
        return multiply_matrices(name, a, b, {}, zeros);
    }
    void backward(BackwardStep& step) const {
        const Tensor& a = step.input(0);
        const Tensor& b = step.input(1);
        // Terms that are summed over a batch may overflow 16 bits where their sum does not.
        const Tensor dy = b.rank() == 2 ? step.dy() : widened(step.dy());
        if (step.needs(0)) step.give(0, sum_to(matrix_product(dy, transpose(b), {true, zeros.second}), a.shape()));
        if (!step.needs(1)) return;
        step.give(1, b.rank() == 2 ? matrix_product(transpose(as_rows(a)), as_rows(dy), {zeros.first, true})
                                   : sum_to(matrix_product(transpose(a), dy, {zeros.first, true}), b.shape()));
    }
    static Samples samples() {
        const auto call = [](const Tensors& x) { return matmul(x[0], x[1]); };
        return {{call, {randn({2, 7, 5}, DType::Float64), randn({5, 9}, DType::Float64)}},
                {call, {randn({2, 1, 3, 4}, DType::Float64), randn({3, 4, 2}, DType::Float64)}},
                {call, {randn({6}, DType::Float64), randn({6}, DType::Float64)}}};
    }
};

[[noreturn]] void fail_on_features(const Tensor& x, const Tensor& weight) {
    const std::int64_t in = weight.size(1);
    std::string cure = "unsqueeze(x, 0) gives it an axis";
    if (x.rank() > 0)
        cure = fmt::format("Make the layer with {} input features, or check the input's size", x.size(-1));
    if (x.rank() > 2 && x.numel() == x.size(0) * in) cure = "flatten(x, 1) joins the axes after the batch";
    if (x.rank() == 1 && in > 0 && x.numel() % in == 0)
        cure = "flatten(x, 1) keeps the batch axis, and flatten(x) does not";
    if (x.rank() == 1 && in == 1) cure = "unsqueeze(x, 1) makes each value an example";
    fail("linear", "the input has shape {}, but the weight {} expects its last axis to be {}. {}", x.shape(),
         weight.shape(), in, cure);
}

struct Linear {
    static constexpr std::string_view name = "linear";
    static constexpr Saves saves = save::input(0) | save::input(1);
    static constexpr std::size_t optional_from = 2;

    static Tensor forward(const Tensor& x, const Tensor& weight, const Tensor& bias) {
        require(weight.rank() == 2, name, "the weight has shape {}; expected (out, in)", weight.shape());
        if (x.rank() == 0 || x.shape().back() != weight.shape()[1]) fail_on_features(x, weight);
        if (bias.defined()) {
            require(bias.shape() == Shape{weight.shape()[0]}, name,
                    "the bias has shape {}; expected ({}) for weight {}", bias.shape(), weight.shape()[0],
                    weight.shape());
        }
        return from_rows(multiply_matrices(name, as_rows(x), transpose(weight), bias), x.shape());
    }
    static void backward(BackwardStep& step) {
        const Tensor dy = as_rows(step.dy());
        if (step.needs(0))
            step.give(0, from_rows(matrix_product(dy, step.input(1), {.first = true}), step.input_shape(0)));
        if (step.needs(1)) step.give(1, matrix_product(transpose(dy), as_rows(step.input(0)), {.first = true}));
        if (step.needs(2)) step.give(2, sum(dy, {0}));
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return linear(x[0], x[1], x[2]); },
                 {randn({2, 4, 5}, DType::Float64), randn({9, 5}, DType::Float64), randn({9}, DType::Float64)}},
                {[](const Tensors& x) { return linear(x[0], x[1]); },
                 {randn({5}, DType::Float64), randn({3, 5}, DType::Float64)}}};
    }
};

}  // namespace

Tensor matrix_product(const Tensor& a, const Tensor& b, StrongZeros zeros) { return run_op(Matmul{zeros}, a, b); }

TILEGRAD_REGISTER_OPS(matmul, Matmul, Linear);

}  // namespace detail

Tensor matmul(const Tensor& a, const Tensor& b) {
    detail::require(a.rank() > 0 && b.rank() > 0, "matmul",
                    "got shapes {} and {}; expected at least one axis each. For a number, use *", a.shape(),
                    b.shape());
    const std::int64_t b_rows = b.shape()[b.rank() == 1 ? 0 : b.rank() - 2];
    detail::require(a.shape().back() == b_rows, "matmul",
                    "shapes {} and {} do not multiply: the first has {} columns and the second {} rows{}",
                    a.shape(), b.shape(), a.shape().back(), b_rows,
                    a.shape().back() == b.shape().back() ? ". transpose(b) would fit" : "");
    if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
    if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
    return detail::run_product(detail::Matmul{}, a, b);
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
    return detail::run_product(detail::Linear{}, x, weight, bias);
}

}  // namespace tilegrad
