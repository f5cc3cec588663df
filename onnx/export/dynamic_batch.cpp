#include "tilegrad/onnx/export/dynamic_batch.hpp"

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/io/stored.hpp"
#include "tilegrad/onnx/export/translation.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail::onnx {
namespace {

/// Something as it was in each trace.
template <class T>
using Probed = std::array<T, probe_batches.size()>;

bool is_same(const Tensor& a, const Tensor& b) {
    return a.dtype() == b.dtype() && a.shape() == b.shape() && RowMajorBytes(a).view() == RowMajorBytes(b).view();
}

bool is_same(const AttributeValue& a, const AttributeValue& b) {
    return a.index() == b.index() && std::visit(
                                         [&]<class T>(const T& value) {
                                             if constexpr (std::is_same_v<T, Tensor>) {
                                                 return is_same(value, std::get<T>(b));
                                             } else {
                                                 return value == std::get<T>(b);
                                             }
                                         },
                                         a);
}

/// Whether the nodes are alike but for a Constant's value.
bool have_one_form(const Node& a, const Node& b) {
    const auto same_attribute = [](const auto& x, const auto& y) {
        return x.first == y.first && is_same(x.second, y.second);
    };
    return a.op == b.op && a.inputs == b.inputs &&
           (a.op == "Constant" || std::ranges::equal(a.attributes, b.attributes, same_attribute));
}

/// Writes the nodes that work out constants from the batch size.
class BatchFormulas : public GraphWriter {
public:
    BatchFormulas(std::string_view file, Graph& graph)
        : GraphWriter(graph, "/batch/"), file_(file), input_(graph.inputs[0].name) {}

    /// The last node that this adds gives the value.
    std::string constant_like(const Probed<Tensor>& values, bool is_reshape_target) {
        require_possible(values[0].rank() == values[1].rank() && values[0].rank() == values[2].rank());
        if (values[0].shape() == values[1].shape()) return linear(values, is_reshape_target);
        const auto counts_rows = [](const Tensor& x, std::int64_t batch) {
            return is_same(flatten(x), arange(batch));
        };
        if (std::ranges::equal(values, probe_batches, counts_rows)) {
            Shape shape = values[0].shape();
            std::ranges::replace(shape, probe_batches[0], -1);
            return reshape(
                add("Range", {constant(zeros({}, DType::Int64)), batch_size(), constant(ones({}, DType::Int64))}),
                shape);
        }
        // It must be one slice, repeated along the axes that grow.
        Tensor part = values[2];
        for (int axis = 0; axis < part.rank(); ++axis) {
            if (values[0].size(axis) != values[1].size(axis)) part = tilegrad::slice(part, axis, 0, 1);
        }
        Probed<Tensor> shapes;
        for (std::size_t i = 0; i < values.size(); ++i) {
            require_possible(part.numel() > 0 && is_same(values[i], broadcast_to(part, values[i].shape())));
            shapes[i] = from_vector(std::vector<std::int64_t>(values[i].shape().begin(), values[i].shape().end()),
                                    {part.rank()});
        }
        return add("Expand", {constant(part), linear(shapes, false)});
    }

private:
    void require_possible(bool possible) const {
        require(possible, file_,
                "nothing was written, as a constant changed from one trace to the next: the function draws random "
                "numbers, reads a tensor's values into C++, or uses the batch size in a way that is not linear "
                "(for that, turn dynamic_batch off)");
    }

    std::string batch_size() {
        if (batch_size_.empty())
            batch_size_ = add("Gather", {add("Shape", {input_}), constant(zeros({}, DType::Int64))});
        return batch_size_;
    }

    std::string linear(const Probed<Tensor>& values, bool is_reshape_target) {
        const Shape& shape = values[0].shape();
        const DType dtype = values[0].dtype();
        require_possible(values[2].shape() == shape && dtype != DType::Bool);
        const Probed<std::vector<double>> at = {values[0].to_vector<double>(), values[1].to_vector<double>(),
                                                values[2].to_vector<double>()};
        std::vector<double> slopes;
        std::vector<double> offsets;
        for (std::size_t i = 0; i < at[0].size(); ++i) {
            slopes.push_back(at[1][i] - at[0][i]);
            offsets.push_back(at[0][i] - slopes[i] * probe_batches[0]);
            require_possible(at[2][i] - at[1][i] == slopes[i]);
        }
        // Reshape works out one length by itself, which runtimes can follow without running the graph.
        const auto varies = [](double slope) { return slope != 0; };
        if (is_reshape_target && std::ranges::count_if(slopes, varies) == 1 && std::ranges::count(at[0], 0) == 0) {
            offsets[std::ranges::find_if(slopes, varies) - slopes.begin()] = -1;
            return constant(from_vector(offsets, shape).to(dtype));
        }
        const DType wide = is_floating(dtype) ? DType::Float64 : DType::Int64;
        const std::string growth =
            add("Mul", {cast(batch_size(), DType::Int64, wide), constant(from_vector(slopes, shape).to(wide))});
        return cast(add("Add", {growth, constant(from_vector(offsets, shape).to(wide))}), wide, dtype);
    }

    std::string_view file_;
    std::string input_;
    std::string batch_size_;
};

void mark_dynamic_axes(std::vector<Port>& ports, const std::vector<Port>& in_next_trace) {
    for (std::size_t i = 0; i < ports.size(); ++i) {
        Shape& shape = *ports[i].shape;
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            const std::int64_t next = in_next_trace[i].shape->at(axis);
            if (next == shape[axis]) continue;
            shape[axis] =
                shape[axis] == probe_batches[0] && next == probe_batches[1] ? Port::batch_length : Port::any_length;
        }
    }
}

}  // namespace

Graph with_dynamic_batch(std::string_view file, const Probed<Graph>& graphs) {
    const std::vector<Node>& nodes = graphs[0].nodes;
    for (const Graph& other : graphs) {
        require(std::ranges::equal(nodes, other.nodes, have_one_form) &&
                    other.outputs[0].shape->size() == graphs[0].outputs[0].shape->size(),
                file,
                "nothing was written, as the ops changed from one trace to the next: they depend on a tensor's "
                "values, or on the batch size (for that, turn dynamic_batch off)");
    }
    Graph graph = graphs[0];
    graph.nodes.clear();
    BatchFormulas formulas(file, graph);
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        Node node = nodes[i];
        if (node.op == "Constant") {
            Probed<Tensor> values;
            for (std::size_t k = 0; k < graphs.size(); ++k)
                values[k] = std::get<Tensor>(graphs[k].nodes[i].attributes.at("value"));
            if (!is_same(values[0], values[1]) || !is_same(values[0], values[2])) {
                const bool is_reshape_target =
                    nodes[i + 1].op == "Reshape" && nodes[i + 1].inputs[1] == node.outputs[0];
                formulas.constant_like(values, is_reshape_target);
                graph.nodes.back().outputs = node.outputs;
                continue;
            }
        }
        graph.nodes.push_back(std::move(node));
    }
    mark_dynamic_axes(graph.inputs, graphs[1].inputs);
    mark_dynamic_axes(graph.outputs, graphs[1].outputs);
    return graph;
}

}  // namespace tilegrad::detail::onnx
