// Matrix products, normalization and dropout.
#include <algorithm>
#include <numeric>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/dropout.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/indexing/searching.hpp"
#include "tilegrad/ops/linalg/linalg.hpp"
#include "tilegrad/ops/linear/matmul.hpp"
#include "tilegrad/ops/normalization/normalization.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/unfold.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail::onnx {
namespace {

constexpr double default_epsilon = 1e-5F;

Ints axes_from(int first, int rank) {
    Ints axes(static_cast<std::size_t>(rank - first));
    std::iota(axes.begin(), axes.end(), first);
    return axes;
}

Step import_matmul(NodeReader& /*node*/) {
    return [](Arguments& x) { return matmul(x[0], x[1]); };
}

Step import_gemm(NodeReader& node) {
    if (node.opset() < 7) node.ignore({"broadcast"});
    return [alpha = node.real("alpha", 1), beta = node.real("beta", 1), transpose_a = node.flag("transA"),
            transpose_b = node.flag("transB")](Arguments& x) {
        const Tensor a = transpose_a && x[0].rank() > 1 ? transpose(x[0]) : x[0];
        const Tensor c = beta == 0 || !x[2].defined() ? Tensor() : beta == 1 ? x[2] : x[2] * beta;
        if (transpose_b && alpha == 1 && is_floating(a.dtype()) &&
            (!c.defined() || c.shape() == Shape{x[1].size(0)}))
            return linear(a, x[1], c);
        Tensor y = matmul(a, transpose_b ? transpose(x[1]) : x[1]);
        if (alpha != 1) y = y * alpha;
        if (c.defined()) y = y + c;
        return is_floating(a.dtype()) ? y : y.to(a.dtype());
    };
}

/// The rows are sorted by their groups, so that each group takes one product.
Step import_grouped_matmul(NodeReader& node) {
    return [transposed = node.flag("transB")](Arguments& x) {
        require(x[0].rank() == 2 && x[1].rank() == 3 && x[2].rank() == 2 && x[2].size(0) == x[0].size(0), "inputs",
                "they have the shapes {}, {} and {}; expected (M, K), three axes, and (M, S)", x[0].shape(),
                x[1].shape(), x[2].shape());
        const Tensor weights = transposed ? transpose(x[1]) : x[1];
        // The lookup refuses a group that is not there.
        const Tensor groups = index_select(arange(weights.size(0)), 0, flatten(x[2]));
        const Tensor order = sort(groups).indices;
        const Tensor rows = index_select(x[0], 0, floor_divide(order, std::max<std::int64_t>(x[2].size(1), 1)));
        Tensors parts = split(rows, list_from(bincount(groups, {}, weights.size(0))));
        const Tensors matrices = unbind(weights);
        for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = matmul(parts[i], matrices[i]);
        const Tensor y = index_select(concat(parts), 0, reshape(sort(order).indices, x[2].shape()));
        return x[3].defined() ? y + index_select(x[3], 0, x[2]) : y;
    };
}

Step import_det(NodeReader& /*node*/) {
    return [](Arguments& x) {
        const auto [sign, logarithm] = linalg::slogdet(x[0].to(DType::Float64));
        return (sign * exp(logarithm)).to(x[0].dtype());
    };
}

/// The outputs after the first are the running mean and variance and, before opset 14, the batch's mean and its
/// inverse deviation, as onnxruntime has it. ONNX's momentum is the share of the old value, and its running
/// variance is not corrected for bias.
struct BatchNormStep {
    bool trains;
    bool updates;              ///< The running statistics are the model's own.
    bool statistics_are_used;  ///< They are not worth recording otherwise.
    double epsilon;
    double momentum;

    Tensors operator()(Arguments& x) const {
        if (!trains || !x.training) {
            return {batch_norm(x[0], x[3], x[4], x[1], x[2], {.eps = epsilon}), x[3], x[4], x[3],
                    statistics_are_used ? rsqrt(x[4] + epsilon) : Tensor()};
        }
        const Tensor y = batch_norm(x[0], {}, {}, x[1], x[2], {.training = true, .eps = epsilon});
        Ints axes = axes_from(1, x[0].rank());
        axes[0] = 0;
        const Tensor data = statistics_are_used ? x[0] : x[0].detach();
        const Tensor batch_mean = mean(data, axes);
        const Tensor batch_var = var(data, axes, {.correction = 0});
        const Tensor running_mean = (updates ? x[3].detach() : x[3]) * momentum + batch_mean * (1 - momentum);
        const Tensor running_var = (updates ? x[4].detach() : x[4]) * momentum + batch_var * (1 - momentum);
        if (updates) {
            x[3].copy_from(running_mean.detach());
            x[4].copy_from(running_var.detach());
        }
        return {y, running_mean, running_var, batch_mean,
                statistics_are_used ? rsqrt(batch_var + epsilon) : Tensor()};
    }
};

Step import_batch_norm(NodeReader& node) {
    node.ignore({"is_test"});
    if (!node.flag("spatial", true)) node.refuse("spatial 0");
    const bool is_old = node.opset() < 14;
    if (!is_old && (node.has_output(3) || node.has_output(4))) node.refuse("more than 3 outputs after opset 13");
    return BatchNormStep{
        .trains = is_old ? node.has_output(1) || node.has_output(2) || node.has_output(3) || node.has_output(4)
                         : node.flag("training_mode"),
        .updates = node.is_initializer(3) && node.is_initializer(4),
        .statistics_are_used = node.is_used(1) || node.is_used(2) || node.is_used(3) || node.is_used(4),
        .epsilon = node.real("epsilon", default_epsilon),
        .momentum = node.real("momentum", 0.9F)};
}

Step import_instance_norm(NodeReader& node) {
    return [epsilon = node.real("epsilon", default_epsilon)](Arguments& x) {
        return instance_norm(x[0], x[1], x[2], epsilon);
    };
}

/// Before opset 21 there was one scale and bias per group.
Step import_group_norm(NodeReader& node) {
    node.need("num_groups");
    node.ignore({"stash_type"});
    return [groups = node.integer("num_groups", 1), epsilon = node.real("epsilon", default_epsilon)](Arguments& x) {
        const auto per_channel = [&](const Tensor& values) {
            return groups > 0 && values.numel() == groups ? repeat_interleave(values, x[0].size(1) / groups, 0)
                                                          : values;
        };
        return group_norm(x[0], groups, per_channel(x[1]), per_channel(x[2]), epsilon);
    };
}

Step import_layer_norm(NodeReader& node) {
    node.ignore({"stash_type"});
    return [axis = node.integer("axis", -1), epsilon = node.real("epsilon", default_epsilon),
            statistics = node.has_output(1) || node.has_output(2)](Arguments& x) {
        const int first = checked_axis("LayerNormalization", axis, x[0].rank());
        const Shape shape(x[0].shape().begin() + first, x[0].shape().end());
        Tensor y;
        if (x[1].shape() == shape && (!x[2].defined() || x[2].shape() == shape)) {
            y = layer_norm(x[0], shape, x[1], x[2], epsilon);
        } else {
            y = layer_norm(x[0], shape, {}, {}, epsilon) * x[1];
            if (x[2].defined()) y = y + x[2];
        }
        if (!statistics) return Tensors{y};
        const Ints axes = axes_from(first, x[0].rank());
        const Tensor wide = x[0].to(compute_dtype(x[0].dtype()));
        return Tensors{y, mean(wide, axes, true),
                       rsqrt(var(wide, axes, {.correction = 0, .keep_axes = true}) + epsilon)};
    };
}

Step import_rms_norm(NodeReader& node) {
    node.ignore({"stash_type"});
    return [axis = node.integer("axis", -1), epsilon = node.real("epsilon", default_epsilon)](Arguments& x) {
        const Shape shape(x[0].shape().begin() + checked_axis("RMSNormalization", axis, x[0].rank()),
                          x[0].shape().end());
        return x[1].shape() == shape ? rms_norm(x[0], shape, x[1], epsilon)
                                     : rms_norm(x[0], shape, {}, epsilon) * x[1];
    };
}

Step import_lp_norm(NodeReader& node) {
    return [axis = node.integer("axis", -1), p = node.integer("p", 2)](Arguments& x) {
        const Tensor length = norm(x[0], static_cast<double>(p), {axis}, true);
        return x[0] / masked_fill(length, length == 0, 1);
    };
}

/// An even `size` has its extra channel after the middle one, and not before it as in PyTorch.
Step import_local_response_norm(NodeReader& node) {
    node.need("size");
    const std::int64_t size = node.integer("size", 1);
    if (size < 1) node.refuse(fmt::format("size {}", size));
    return [size, alpha = node.real("alpha", 1e-4F), beta = node.real("beta", 0.75),
            bias = node.real("bias", 1)](Arguments& x) {
        const Tensor wide = x[0].to(compute_dtype(x[0].dtype()));
        const std::int64_t before = std::min((size - 1) / 2, wide.size(1));
        const std::int64_t after = std::min(size / 2, wide.size(1));
        const Tensor squares = pad(movedim(square(wide), 1, -1), {before, after});
        const Tensor sums = movedim(sum(unfold(squares, -1, before + 1 + after, 1), Ints{-1}), -1, 1);
        return (wide / pow(bias + alpha / static_cast<double>(size) * sums, beta)).to(x[0].dtype());
    };
}

Step import_mean_variance_norm(NodeReader& node) {
    return [axes = node.has("axes") ? node.integers("axes") : Ints{0, 2, 3},
            epsilon = node.real("epsilon", 1e-9F)](Arguments& x) {
        const Tensor wide = x[0].to(compute_dtype(x[0].dtype()));
        const Tensor deviation = stddev(wide, axes, {.correction = 0, .keep_axes = true});
        return ((wide - mean(wide, axes, true)) / (deviation + epsilon)).to(x[0].dtype());
    };
}

/// The mask comes from our own random numbers, so the node's seed has no say.
Step import_dropout(NodeReader& node) {
    node.ignore({"seed"});
    const bool old_trains = node.opset() < 7 && !node.flag("is_test");
    return [old_trains, listed_ratio = node.real("ratio", 0.5), with_mask = node.has_output(1)](Arguments& x) {
        const bool trains = x.training && (x[2].defined() ? x[2].item<bool>() : old_trains);
        if (trains) warn_if_tracked("Dropout", "ratio", x[1]);
        const double ratio = !trains ? 0 : x[1].defined() ? x[1].item<double>() : listed_ratio;
        if (!with_mask) return Tensors{dropout(x[0], ratio, trains)};
        const Tensor factors = dropout(ones_like(x[0]), ratio, trains);
        return Tensors{ratio == 0 ? x[0] : x[0] * factors, factors != 0};
    };
}

Step import_einsum(NodeReader& node) {
    node.need("equation");
    return [equation = node.text("equation")](Arguments& x) { return einsum(equation, x).to(x[0].dtype()); };
}

constexpr Importer layer_table[] = {
    {"BatchNormalization", {.required = 5, .trained = 0b111, .outputs = 5}, import_batch_norm},
    {"Det", {}, import_det},
    {"Dropout", {.optional = 2, .trained = 1, .outputs = 2}, import_dropout},
    {"Einsum", {.optional = Signature::many}, import_einsum},
    {"Gemm", {.required = 2, .optional = 1}, import_gemm},
    {"GroupNormalization", {.required = 3}, import_group_norm},
    {"GroupedMatMul", {.required = 3, .optional = 1, .trained = 0b1011}, import_grouped_matmul},
    {"InstanceNormalization", {.required = 3}, import_instance_norm},
    {"LRN", {}, import_local_response_norm},
    {"LayerNormalization", {.required = 2, .optional = 1, .outputs = 3}, import_layer_norm},
    {"LpNormalization", {}, import_lp_norm},
    {"MatMul", {.required = 2}, import_matmul},
    {"MeanVarianceNormalization", {}, import_mean_variance_norm},
    {"RMSNormalization", {.required = 2}, import_rms_norm},
};

}  // namespace

std::span<const Importer> layer_importers() { return layer_table; }

}  // namespace tilegrad::detail::onnx
