#include "tilegrad/ops/indexing/indexing.hpp"

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/common/folding.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/indexing/searching.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail::onnx {
namespace {

/// ONNX lets positions count from the end. One that is out of range stays so, for the op to refuse.
Tensor from_start(const Tensor& index, std::int64_t length) {
    const Tensor wide = index.to(DType::Int64);
    return where(wide < 0, wide + length, wide);
}

/// The first axes of a tensor as one, and the positions on it that the tuples in the last axis of an index name.
struct Rows {
    Tensor table;
    Tensor positions;
};

Rows rows_named(std::string_view op, const Tensor& x, const Tensor& tuples, std::int64_t batch_axes) {
    const std::int64_t depth = tuples.size(-1);
    require(batch_axes >= 0 && batch_axes < tuples.rank() && depth >= 1 && depth <= x.rank() - batch_axes, op,
            "indices of shape {} with {} batch axes do not fit data of shape {}", tuples.shape(), batch_axes,
            x.shape());
    Shape batch(tuples.shape().begin(), tuples.shape().begin() + batch_axes);
    require(batch == Shape(x.shape().begin(), x.shape().begin() + batch_axes), op,
            "the first {} axes of indices {} and data {} differ", batch_axes, tuples.shape(), x.shape());
    batch.resize(tuples.shape().size() - 1, 1);
    Tensor positions = reshape(arange(element_count(op, batch)), batch);
    for (std::int64_t i = 0; i < depth; ++i) {
        const std::int64_t length = x.size(batch_axes + i);
        // The lookup refuses a position past this axis, which the sum would hide.
        positions = positions * length + index_select(arange(length), 0, from_start(select(tuples, -1, i), length));
    }
    return {flatten(x, 0, batch_axes + depth - 1), positions};
}

using Scatter = Tensor (*)(const Tensor&, std::int64_t, const Tensor&, const Tensor&);

template <ScatterReduce Reduce>
Tensor scatter_by(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source) {
    return scatter_reduce(x, axis, index, source, Reduce);
}

Scatter scatter_kind(NodeReader& node) {
    using enum ScatterReduce;
    return node.choice<Scatter>("reduction", {{"none", scatter},
                                              {"add", scatter_add},
                                              {"mul", scatter_by<Prod>},
                                              {"mean", scatter_by<Mean>},
                                              {"max", scatter_by<Amax>},
                                              {"min", scatter_by<Amin>}});
}

Step import_gather(NodeReader& node) {
    return [axis = node.integer("axis", 0)](Arguments& x) {
        return index_select(x[0], axis, from_start(x[1], x[0].size(axis)));
    };
}

Step import_gather_elements(NodeReader& node) {
    return [axis = node.integer("axis", 0)](Arguments& x) {
        return gather(x[0], axis, from_start(x[1], x[0].size(axis)));
    };
}

Step import_gather_nd(NodeReader& node) {
    return [batch_axes = node.integer("batch_dims", 0)](Arguments& x) {
        const Rows rows = rows_named("GatherND", x[0], x[1], batch_axes);
        return index_select(rows.table, 0, rows.positions);
    };
}

Step import_scatter_elements(NodeReader& node) {
    return [put = scatter_kind(node), axis = node.integer("axis", 0)](Arguments& x) {
        return put(x[0], axis, from_start(x[1], x[0].size(axis)), x[2]);
    };
}

Step import_scatter_nd(NodeReader& node) {
    return [put = scatter_kind(node)](Arguments& x) {
        const Rows rows = rows_named("ScatterND", x[0], x[1], 0);
        Shape updates = rows.table.shape();
        Shape column(updates.size(), 1);
        updates[0] = column[0] = rows.positions.numel();
        const Tensor index = broadcast_to(reshape(rows.positions, column), updates);
        return reshape(put(rows.table, 0, index, reshape(x[2], updates)), x[0].shape());
    };
}

Step import_non_zero(NodeReader& /*node*/) {
    return [](Arguments& x) { return transpose(nonzero(x[0])); };
}

Step import_compress(NodeReader& node) {
    return [flat = !node.has("axis"), axis = node.integer("axis", 0)](Arguments& x) {
        return index_select(flat ? reshape(x[0], {-1}) : x[0], axis, squeeze(nonzero(x[1]), 1));
    };
}

/// A position outside the depth marks nothing.
Step import_one_hot(NodeReader& node) {
    return [axis = node.integer("axis", -1)](Arguments& x) {
        const auto depth = x[1].to(DType::Int64).item<std::int64_t>();
        const Tensor hot = unsqueeze(from_start(x[0], depth), -1) == arange(depth);
        return movedim(where(hot, select(x[2], 0, 1), select(x[2], 0, 0)), -1, axis);
    };
}

Step import_unique(NodeReader& node) {
    return [flat = !node.has("axis"), axis = node.integer("axis", 0),
            sorted = node.flag("sorted", true)](Arguments& x) {
        const Tensor all = flat ? reshape(x[0], {x[0].numel()}) : x[0];
        auto [values, inverse, counts] = flat ? unique_all(all.detach()) : unique_all(all.detach(), axis);
        Tensor first =
            scatter_reduce(zeros_like(counts), 0, inverse, arange(inverse.numel()), ScatterReduce::Amin, false);
        if (!sorted) {
            const auto [ascending, order] = sort(first);
            first = ascending;
            inverse = index_select(sort(order).indices, 0, inverse);
            counts = index_select(counts, 0, order);
        }
        return Tensors{index_select(all, axis, first), first, inverse, counts};
    };
}

Step import_reverse_sequence(NodeReader& node) {
    const std::int64_t time = node.integer("time_axis", 0);
    if ((time != 0 && time != 1) || node.integer("batch_axis", 1) != 1 - time)
        node.refuse("axes other than 0 and 1");
    return [time](Arguments& x) {
        const std::int64_t steps = x[0].size(time);
        require(x[1].shape() == Shape{x[0].size(1 - time)}, "sequence_lens", "it has shape {}; expected ({})",
                x[1].shape(), x[0].size(1 - time));
        const Tensor step = along_axis(arange(steps), x[0].shape(), time);
        // The lookup refuses a length that is negative or too large.
        const Tensor length = along_axis(index_select(arange(steps + 1), 0, x[1]), x[0].shape(), 1 - time);
        return gather(x[0], time, broadcast_to(where(step < length, length - 1 - step, step), x[0].shape()));
    };
}

constexpr Signature gathers{.required = 2, .trained = 1};
constexpr Signature scatters{.required = 3, .trained = 0b101};

constexpr Importer indexing_table[] = {
    {"Gather", gathers, import_gather},
    {"GatherElements", gathers, import_gather_elements},
    {"GatherND", gathers, import_gather_nd},
    {"ScatterElements", scatters, import_scatter_elements},
    {"ScatterND", scatters, import_scatter_nd},
    {"Scatter", scatters, import_scatter_elements},
    {"Compress", gathers, import_compress},
    {"NonZero", {.trained = 0}, import_non_zero},
    {"ReverseSequence", gathers, import_reverse_sequence},
    {"Unique", {.trained = 1, .outputs = 4}, import_unique},
    {"OneHot", {.required = 3, .trained = 0}, import_one_hot},
};

}  // namespace

std::span<const Importer> indexing_importers() { return indexing_table; }

}  // namespace tilegrad::detail::onnx
