#include <limits>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/reduction/softmax.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail::onnx {
namespace {

using Reduce = Tensor (*)(const Tensor& x, const Ints& axes, bool keep_axes);

Step reduction_step(NodeReader& node, Reduce reduce) {
    return [reduce, listed = node.integers("axes"), keep = node.flag("keepdims", true),
            none_without_axes = node.flag("noop_with_empty_axes")](Arguments& x) {
        const Ints axes = axis_list_from(x[1], listed);
        // To reduce no axis is to reduce one of length 1: the squares and logarithms are still taken.
        const Tensor y =
            axes.empty() && none_without_axes ? reduce(unsqueeze(x[0], 0), {0}, false) : reduce(x[0], axes, keep);
        return y.to(x[0].dtype());
    };
}

template <Reduce Function>
Step reduction(NodeReader& node) {
    return reduction_step(node, Function);
}

Tensor sum_of_magnitudes(const Tensor& x, const Ints& axes, bool keep) { return sum(abs(x), axes, keep); }
Tensor sum_of_squares(const Tensor& x, const Ints& axes, bool keep) { return sum(square(x), axes, keep); }
Tensor euclidean_norm(const Tensor& x, const Ints& axes, bool keep) {
    return norm(x.to(floating_dtype(x.dtype())), 2, axes, keep);
}
Tensor log_of_sum(const Tensor& x, const Ints& axes, bool keep) { return log(sum(x, axes, keep)); }

/// ONNX has a result for no elements: the lowest or highest value of the dtype, to which an infinity saturates.
template <Reduce Function, int Sign>
Tensor extreme(const Tensor& x, const Ints& axes, bool keep) {
    if (x.numel() > 0) return Function(x, axes, keep);
    const double value = x.dtype() == DType::Bool && Sign < 0 ? 0 : Sign * std::numeric_limits<double>::infinity();
    return full(sum(x, axes, keep).shape(), value, DType::Float64);
}

template <Tensor (*Find)(const Tensor&, std::int64_t, bool)>
Step position_of_extreme(NodeReader& node) {
    return [axis = node.integer("axis", 0), keep = node.flag("keepdims", true),
            last = node.flag("select_last_index")](Arguments& x) {
        return last ? x[0].size(axis) - 1 - Find(flip(x[0], {axis}), axis, keep) : Find(x[0], axis, keep);
    };
}

Tensor hardmax(const Tensor& x, std::int64_t axis) {
    const Tensor first = argmax(x, axis, true);
    return scatter(zeros_like(x), axis, first, ones(first.shape(), x.dtype()));
}

/// Before opset 13, all axes from `axis` on counted as one.
template <Tensor (*Function)(const Tensor&, std::int64_t)>
Step softmax_like(NodeReader& node) {
    if (node.opset() >= 13) return [axis = node.integer("axis", -1)](Arguments& x) { return Function(x[0], axis); };
    return [axis = node.integer("axis", 1)](Arguments& x) {
        return reshape(Function(flatten(x[0], axis), -1), x[0].shape());
    };
}

template <Tensor (*Function)(const Tensor&, std::int64_t), int Neutral>
Step running(NodeReader& node) {
    return [exclusive = node.flag("exclusive"), reverse = node.flag("reverse")](Arguments& x) {
        const auto axis = x[1].item<std::int64_t>();
        Tensor y = Function(reverse ? flip(x[0], {axis}) : x[0], axis);
        if (exclusive) y = concat({full_like(slice(y, axis, 0, 1), Neutral), slice(y, axis, 0, -1)}, axis);
        return (reverse ? flip(y, {axis}) : y).to(x[0].dtype());
    };
}

Step import_log_cum_sum_exp(NodeReader& node) {
    return [axis = node.integer("axis", 0)](Arguments& x) { return logcumsumexp(x[0], axis); };
}

Step import_top_k(NodeReader& node) {
    if (!node.has_input(1)) node.need("k");
    node.ignore({"sorted"});
    return [k = node.integer("k", 0), axis = node.integer("axis", -1),
            largest = node.flag("largest", true)](Arguments& x) {
        const auto [values, indices] = topk(x[0], x[1].defined() ? x[1].item<std::int64_t>() : k, axis, largest);
        return Tensors{values, indices};
    };
}

constexpr Signature with_axes{.optional = 1, .trained = 1};

constexpr Importer reduction_table[] = {
    {"ArgMax", {.trained = 0}, position_of_extreme<argmax>},
    {"ArgMin", {.trained = 0}, position_of_extreme<argmin>},
    {"CumProd", {.required = 2, .trained = 1}, running<cumprod, 1>},
    {"CumSum", {.required = 2, .trained = 1}, running<cumsum, 0>},
    {"Hardmax", {.trained = 0}, softmax_like<hardmax>},
    {"LogCumSumExp", {}, import_log_cum_sum_exp},
    {"LogSoftmax", {}, softmax_like<log_softmax>},
    {"ReduceL1", with_axes, reduction<sum_of_magnitudes>},
    {"ReduceL2", with_axes, reduction<euclidean_norm>},
    {"ReduceLogSum", with_axes, reduction<log_of_sum>},
    {"ReduceLogSumExp", with_axes, reduction<logsumexp>},
    {"ReduceMax", with_axes, reduction<extreme<amax, -1>>},
    {"ReduceMean", with_axes, reduction<mean>},
    {"ReduceMin", with_axes, reduction<extreme<amin, 1>>},
    {"ReduceProd", with_axes, reduction<prod>},
    {"ReduceSum", with_axes, reduction<sum>},
    {"ReduceSumSquare", with_axes, reduction<sum_of_squares>},
    {"Softmax", {}, softmax_like<softmax>},
    {"TopK", {.optional = 1, .trained = 1, .outputs = 2}, import_top_k},
};

}  // namespace

std::span<const Importer> reduction_importers() { return reduction_table; }

}  // namespace tilegrad::detail::onnx
