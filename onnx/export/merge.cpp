#include "tilegrad/onnx/export/merge.hpp"

#include <set>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/export/lengths.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail::onnx {
namespace {

bool is_same_attribute(const NodeAttributes::value_type& a, const NodeAttributes::value_type& b) {
    const auto equals_other = [&]<class T>(const T& value) {
        const T& other = std::get<T>(b.second);
        if constexpr (std::is_same_v<T, Tensor>) {
            return is_same(value, other);
        } else if constexpr (std::is_same_v<T, Subgraph>) {
            return std::ranges::equal(value->nodes, other->nodes, have_one_form);
        } else {
            return value == other;
        }
    };
    return a.first == b.first && a.second.index() == b.second.index() && std::visit(equals_other, a.second);
}

/// For each position in the lists, its number in each trace.
template <class List>
std::vector<Series> by_position(const std::vector<List>& lists) {
    std::vector<Series> all(lists[0].size());
    for (const List& list : lists) {
        for (std::size_t i = 0; i < all.size(); ++i) all[i].push_back(static_cast<double>(list.at(i)));
    }
    return all;
}

/// Whether `x` holds equal steps from its first element to its last.
bool is_evenly_spaced(const Tensor& x) {
    const std::vector<double> values = x.to_vector<double>();
    return is_floating(x.dtype()) && x.rank() == 1 && !values.empty() &&
           is_same(x, linspace(values.front(), values.back(), x.numel(), x.dtype()));
}

/// Its vectors hold the same thing in each trace.
class Merger {
public:
    Merger(std::string_view file, const std::vector<const TracedGraph*>& graphs)
        : file_(file), graphs_(graphs), merged_(graphs[0]->graph), formulas_(merged_, graphs.size()) {}

    Graph run() {
        std::vector<Node> nodes = std::exchange(merged_.nodes, {});
        for (const Port& input : merged_.inputs) learn(input.name);
        for (std::size_t i = 0; i < nodes.size(); ++i) {
            Node& node = nodes[i];
            const Tensors values = node.op == "Constant" ? values_of(i) : Tensors();
            if (std::ranges::all_of(values, [&](const Tensor& x) { return is_same(x, values[0]); })) {
                merged_.nodes.push_back(node);
            } else {
                Node& reader = nodes[i + 1];
                const bool is_target = reader.op == "Reshape" && reader.inputs[1] == node.outputs[0];
                const std::string computed = is_target ? reshape_target(values, reader) : tensor_like(values);
                merged_.nodes.push_back({.op = "Identity", .inputs = {computed}, .outputs = node.outputs});
            }
            for (const std::string& output : node.outputs) learn(output);
        }
        free_changing_axes(&Graph::inputs);
        free_changing_axes(&Graph::outputs);
        return std::move(merged_);
    }

private:
    Tensors values_of(std::size_t node) const {
        Tensors values;
        for (const TracedGraph* traced : graphs_)
            values.push_back(std::get<Tensor>(traced->graph.nodes[node].attributes.at("value")));
        return values;
    }

    void learn(const std::string& name) {
        if (!graphs_[0]->shapes.contains(name)) return;
        std::vector<Shape> shapes;
        for (const TracedGraph* traced : graphs_) shapes.push_back(traced->shapes.at(name));
        if (const auto counted = graphs_[0]->counts.find(name); counted != graphs_[0]->counts.end()) {
            // A count that looks like something else would be written as that wherever the function uses it.
            const Series count = by_position(shapes)[0];
            require(counts_.contains(count) || !formulas_.has_formula(count, DType::Int64), file_,
                    "nothing was written, as the number of results of {} did not follow the values in any trace; "
                    "give samples for which it keeps some elements and drops others",
                    counted->second);
            counts_.insert(count);
        }
        formulas_.learn(name, shapes);
    }

    void require_possible(bool possible, const Tensors& values) const {
        if (possible) return;
        fail(
            file_,
            "nothing was written, as a constant of shape {} changed from one trace to the next: the function draws "
            "random numbers, reads a tensor's values into C++, or computes it from a dynamic length by an unknown "
            "formula (for that, compute it with ops from arange, turn dynamic_batch off or drop the dynamic axis)",
            values[0].shape());
    }

    std::string computed(const std::vector<Series>& elements, const Shape& shape, DType dtype,
                         const Tensors& values) {
        const std::optional<std::string> name = formulas_.compute(elements, shape, dtype);
        require_possible(name.has_value(), values);
        return name.value_or("");
    }

    static std::vector<Series> elements_of(const Tensors& values) {
        std::vector<Series> lists;
        for (const Tensor& x : values) lists.push_back(x.to_vector<double>());
        return by_position(lists);
    }

    /// Reshape works out one length by itself. That needs no formula, and runtimes can follow it without running.
    std::string reshape_target(const Tensors& values, Node& reshape) {
        require_possible(
            std::ranges::all_of(values, [&](const Tensor& x) { return x.shape() == values[0].shape(); }), values);
        std::vector<Series> lengths = elements_of(values);
        const auto varies = [](const Series& length) {
            return std::ranges::min(length) != std::ranges::max(length);
        };
        const auto lacks_formula = [&](const Series& length) {
            return !formulas_.has_formula(length, DType::Int64);
        };
        const auto all_positive = [&] {
            return std::ranges::all_of(lengths, [](const Series& length) { return length[0] > 0; });
        };
        const bool one_varies = std::ranges::count_if(lengths, varies) == 1;
        const auto left_out =
            one_varies ? std::ranges::find_if(lengths, varies) : std::ranges::find_if(lengths, lacks_formula);
        if (left_out != lengths.end() && all_positive()) std::ranges::fill(*left_out, -1);
        // Without this, a length of 0 would stand for that of the input.
        if (all_positive()) reshape.attributes["allowzero"] = std::int64_t{1};
        return computed(lengths, values[0].shape(), DType::Int64, values);
    }

    std::string tensor_like(const Tensors& values) {
        const Tensor& first = values[0];
        const auto all = [&](const auto& holds) { return std::ranges::all_of(values, holds); };
        require_possible(
            all([&](const Tensor& x) { return x.rank() == first.rank() && x.dtype() == first.dtype(); }), values);
        if (all([&](const Tensor& x) { return x.shape() == first.shape(); }))
            return computed(elements_of(values), first.shape(), first.dtype(), values);

        std::vector<Shape> shapes;
        for (const Tensor& x : values) shapes.push_back(x.shape());
        const std::vector<Series> lengths = by_position(shapes);
        const std::string shape = computed(lengths, {first.rank()}, DType::Int64, values);
        Tensor part = *std::ranges::max_element(values, {}, &Tensor::numel);
        for (int axis = 0; axis < part.rank(); ++axis) {
            if (std::ranges::min(lengths[axis]) != std::ranges::max(lengths[axis])) part = slice(part, axis, 0, 1);
        }
        if (part.numel() > 0 && all([&](const Tensor& x) { return is_same(x, broadcast_to(part, x.shape())); }))
            return formulas_.add("Expand", {formulas_.constant(part), shape});

        const std::string count = formulas_.reduce("ReduceProd", shape, {}, false);
        const std::string positions = formulas_.add("Range", {formulas_.index(0), count, formulas_.index(1)});
        if (all([](const Tensor& x) { return is_same(flatten(x), arange(x.numel()).to(x.dtype())); })) {
            return formulas_.add("Reshape", {formulas_.cast(positions, DType::Int64, first.dtype()), shape},
                                 {{"allowzero", std::int64_t{1}}});
        }
        require_possible(all(is_evenly_spaced), values);
        return evenly_spaced(values, positions, count);
    }

    /// What `linspace` gives.
    std::string evenly_spaced(const Tensors& values, const std::string& positions, const std::string& count) {
        GraphWriter& nodes = formulas_;
        const DType dtype = values[0].dtype();
        const auto element = [&](std::int64_t position) {
            Series numbers;
            for (const Tensor& x : values) numbers.push_back(select(x, 0, position).item<double>());
            return nodes.cast(computed({numbers}, {}, dtype, values), dtype, DType::Float64);
        };
        const auto real = [&](const std::string& x) { return nodes.cast(x, DType::Int64, DType::Float64); };
        const std::string start = element(0);
        const std::string steps = nodes.add("Max", {nodes.add("Sub", {count, nodes.index(1)}), nodes.index(1)});
        const std::string step = nodes.add("Div", {nodes.add("Sub", {element(-1), start}), real(steps)});
        return nodes.cast(nodes.add("Add", {start, nodes.add("Mul", {real(positions), step})}), DType::Float64,
                          dtype);
    }

    void free_changing_axes(std::vector<Port> Graph::* ports) {
        for (const TracedGraph* traced : graphs_) {
            for (std::size_t i = 0; i < (merged_.*ports).size(); ++i) {
                Shape& shape = (merged_.*ports)[i].shape.value();
                const Shape& other = (traced->graph.*ports)[i].shape.value();
                for (std::size_t axis = 0; axis < shape.size(); ++axis)
                    shape[axis] = shape[axis] == other.at(axis) ? shape[axis] : Port::any_length;
            }
        }
    }

    std::string_view file_;
    const std::vector<const TracedGraph*>& graphs_;
    Graph merged_;
    LengthFormulas formulas_;
    std::set<Series> counts_;
};

}  // namespace

bool have_one_form(const Node& a, const Node& b) {
    return a.op == b.op && a.inputs == b.inputs && a.outputs == b.outputs &&
           (a.op == "Constant" || std::ranges::equal(a.attributes, b.attributes, is_same_attribute));
}

Graph merge(std::string_view file, const std::vector<const TracedGraph*>& graphs) {
    return Merger(file, graphs).run();
}

}  // namespace tilegrad::detail::onnx
