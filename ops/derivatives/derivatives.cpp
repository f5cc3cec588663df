#include "tilegrad/ops/derivatives/derivatives.hpp"

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/pull_back.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad {
namespace {

using detail::pull_back;
using detail::require;

constexpr std::int64_t most_jacobian_elements = std::int64_t{1} << 30;

bool has_gradient(const Tensor& x) { return x.defined() && is_floating(x.dtype()); }

/// The inputs as the function gets them: each floating one is a variable of its own, which an outer tape follows.
struct Variables {
    explicit Variables(const Tensors& inputs) {
        for (const Tensor& x : inputs) {
            if (has_gradient(x)) floating.push_back(is_tracked(x) ? x.clone() : x.detach().set_requires_grad());
            all.push_back(has_gradient(x) ? floating.back() : x);
        }
    }

    /// `results`, which has one per floating input, with undefined tensors for the others.
    template <class Result>
    std::vector<Result> by_input(const std::vector<Result>& results) const {
        std::vector<Result> spread;
        auto next = results.begin();
        for (const Tensor& x : all) spread.push_back(has_gradient(x) ? *next++ : Result());
        return spread;
    }

    Tensors all;
    Tensors floating;
};

Tensor output_of(std::string_view op, const Function& function, const Variables& variables) {
    require(function != nullptr, op, "the function is empty");
    Tensor y = function(variables.all);
    require(y.defined(), op, "the function returned an undefined tensor");
    detail::require_floating(op, "function's output", y);
    return y;
}

/// The derivatives of `y`, which `tape` keeps, by each of `inputs`.
Tensors blocks_of(std::string_view op, Tape& tape, const Tensor& y, const Tensors& inputs) {
    std::vector<Tensors> rows;
    for (const Tensor& x : inputs) {
        require(x.numel() == 0 || y.numel() <= most_jacobian_elements / x.numel(), op,
                "the result for shapes {} and {} would have more than {} elements; use jvp or Tape::gradient",
                y.shape(), x.shape(), most_jacobian_elements);
        rows.push_back({zeros({0}, x.dtype())});
    }
    for (std::int64_t k = 0; k < y.numel(); ++k) {
        const Tensor one_hot = zeros(y.shape(), y.dtype());
        detail::strided_view(one_hot, {}, {}, k).fill(1);
        const Tensors gradients = pull_back(tape, {y}, {one_hot}, inputs);
        for (std::size_t i = 0; i < inputs.size(); ++i)
            rows[i].push_back(reshape(gradients[i], {inputs[i].numel()}));
    }
    Tensors blocks;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        Shape shape = y.shape();
        shape.insert(shape.end(), inputs[i].shape().begin(), inputs[i].shape().end());
        blocks.push_back(reshape(concat(rows[i]), shape));
    }
    return blocks;
}

/// A sum of products, and the size that its rounding goes by.
struct Dot {
    void add(const Tensor& a, const Tensor& b) {
        if (!b.defined()) return;
        const auto left = a.to_vector<double>();
        const auto right = b.to_vector<double>();
        for (std::size_t i = 0; i < left.size(); ++i) {
            sum += left[i] * right[i];
            size = std::hypot(size, left[i] * right[i]);
            reach = std::hypot(reach, right[i]);
        }
    }

    double sum = 0;
    double size = 0;
    double reach = 0;  ///< The length of the right side.
};

/// The backward pass is linear in the upstream gradient v, so the gradient of (Jᵀv)·t by v is Jt. A rule that a
/// tape cannot see through would make that silently wrong, which shows as (Jᵀv)·t differing from v·(Jt).
Tensor push_forward(std::string_view op, Tape& tape, const Tensors& gradients, const Tensors& tangents,
                    const Tensor& v) {
    Tensor tangent = pull_back(tape, gradients, tangents, {v})[0];
    Dot backward;
    Dot forward;
    for (std::size_t i = 0; i < gradients.size(); ++i) backward.add(gradients[i], tangents[i]);
    forward.add(v, tangent);
    const auto has_two_bytes = [](const Tensor& x) { return size_of(x.dtype()) == 2; };
    const bool is_half = has_two_bytes(v) || std::ranges::any_of(gradients, has_two_bytes);
    const double allowed =
        (is_half ? 0.1 : 1e-3) * (backward.size + forward.size) + (is_half ? 0x1p-7 : 0x1p-20) * backward.reach;
    require(!(std::abs(backward.sum - forward.sum) > allowed), op,
            "a backward rule on the way is not written with ops, so it cannot be differentiated; check_grad with "
            "{{.order = 2}} names it");
    return tangent;
}

}  // namespace

Tensors jacobian(const Function& function, const Tensors& inputs) {
    Tape tape({.keep = true});
    const Variables variables(inputs);
    return variables.by_input(
        blocks_of("jacobian", tape, output_of("jacobian", function, variables), variables.floating));
}

std::vector<Tensors> hessian(const Function& function, const Tensors& inputs) {
    Tape outer({.keep = true});
    const Variables variables(inputs);
    Tape inner;
    const Tensor y = output_of("hessian", function, variables);
    require(y.numel() == 1, "hessian", "the function's output has shape {}; expected one element", y.shape());
    const Tensor v = ones_like(y).set_requires_grad();
    const Tensors gradients = pull_back(inner, {y}, {v}, variables.floating);
    Tensors probes;
    for (const Tensor& gradient : gradients) probes.push_back(gradient.detach());
    push_forward("hessian", outer, gradients, probes, v);

    std::vector<Tensors> blocks;
    for (const Tensor& gradient : gradients) {
        blocks.push_back(variables.by_input(blocks_of("hessian", outer, gradient, variables.floating)));
    }
    blocks = variables.by_input(blocks);
    for (Tensors& row : blocks) row.resize(inputs.size());
    return blocks;
}

JvpResult jvp(const Function& function, const Tensors& inputs, const Tensors& tangents) {
    require(tangents.size() == inputs.size(), "jvp", "got {} tangents for {} inputs; expected one each",
            tangents.size(), inputs.size());
    Tensors directions;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (has_gradient(inputs[i])) directions.push_back(tangents[i]);
        if (!tangents[i].defined()) continue;
        require(has_gradient(inputs[i]), "jvp",
                "input {} is not floating; expected an undefined tensor as its tangent", i);
        detail::require_floating("jvp", "tangent", tangents[i]);
        require(tangents[i].shape() == inputs[i].shape(), "jvp",
                "tangent {} has shape {}; expected its input's, {}", i, tangents[i].shape(), inputs[i].shape());
    }
    Tape outer;
    const Variables variables(inputs);
    Tensor y;
    Tensor v;
    Tensors gradients;
    {
        Tape inner;
        y = output_of("jvp", function, variables);
        const SeedScope own_numbers(0);
        v = randn(y.shape(), y.dtype()).set_requires_grad();
        gradients = pull_back(inner, {y}, {v}, variables.floating);
    }
    return {y, push_forward("jvp", outer, gradients, directions, v)};
}

}  // namespace tilegrad
