#include "tilegrad/onnx/export/merge.hpp"

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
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
    Merger(std::string_view file, const std::vector<const TracedGraph*>& graphs, Evidence evidence)
        : file_(file),
          graphs_(graphs),
          evidence_(evidence),
          merged_(graphs[0]->graph),
          formulas_(merged_, evidence) {}

    Graph run() {
        std::vector<Node> nodes = std::exchange(merged_.nodes, {});
        for (const Port& input : merged_.inputs) learn(input.name);
        std::size_t next = 0;
        for (const TracedGraph::Part& part : graphs_[0]->parts) {
            reader_ = part.call != nullptr ? part.call->op : "an output";
            formulas_.start_call();
            for (const std::string& input : part.inputs) learn(input);
            for (; next < part.end; ++next) add_node(nodes, next);
            if (part.call != nullptr) check_result_length(part);
            for (const std::string& output : part.outputs) learn(output);
        }
        free_changing_axes(&Graph::inputs);
        free_changing_axes(&Graph::outputs);
        return std::move(merged_);
    }

private:
    void add_node(std::vector<Node>& nodes, std::size_t i) {
        const Tensors values = nodes[i].op == "Constant" ? values_of(i) : Tensors();
        if (std::ranges::all_of(values, [&](const Tensor& x) { return is_same(x, values[0]); })) {
            merged_.nodes.push_back(nodes[i]);
            return;
        }
        const bool is_target = nodes[i + 1].op == "Reshape" && nodes[i + 1].inputs[1] == nodes[i].outputs[0];
        const std::string name = is_target ? reshape_target(values, nodes[i + 1]) : tensor_like(values);
        merged_.nodes.push_back({.op = "Identity", .inputs = {name}, .outputs = nodes[i].outputs});
    }

    Tensors values_of(std::size_t node) const {
        Tensors values;
        for (const TracedGraph* traced : graphs_)
            values.push_back(std::get<Tensor>(traced->graph.nodes[node].attributes.at("value")));
        return values;
    }

    std::vector<Series> lengths_of(const std::string& name) const {
        std::vector<Shape> shapes;
        shapes.reserve(graphs_.size());
        for (const TracedGraph* traced : graphs_) shapes.push_back(traced->shapes.at(name));
        return by_position(shapes);
    }

    void learn(const std::string& name) {
        if (graphs_[0]->shapes.contains(name)) formulas_.learn(name, lengths_of(name));
    }

    /// A length that looks like another one in all traces could be mistaken for it wherever the function uses it.
    void check_result_length(const TracedGraph::Part& part) {
        const CallGraph::Call& call = *part.call;
        if (call.unreached_bound != 0 && evidence_ != Evidence::Products) {
            formulas_.distrust(
                lengths_of(part.inputs[0]).at(std::get<std::int64_t>(attribute_of(call.attributes, "axis"))),
                fmt::format("no trace was longer than the slice to {0}, so the lengths before and after it "
                            "look alike; give a sample of about {0}",
                            call.unreached_bound));
        }
        if (!counts_values(call)) return;
        const Series count = lengths_of(part.outputs[0])[0];
        const std::string advice = "give samples for which it keeps some elements and drops others";
        const auto [first, is_new] = counted_inputs_.try_emplace(count, part.inputs);
        require(!is_new || (!formulas_.has_formula(count, DType::Int64) && formulas_.objection().empty()), file_,
                "nothing was written, as the number of results of {} did not follow the values in any trace; {}",
                call.op, advice);
        if (first->second != part.inputs)
            formulas_.distrust(
                count, fmt::format("{} gave as many results as an earlier op in every trace; {}", call.op, advice));
    }

    void require_possible(bool possible, const Tensors& values) const {
        if (possible) return;
        require(formulas_.objection().empty(), file_, "nothing was written, as {}", formulas_.objection());
        throw NoFormula(
            fmt::format("{}: nothing was written, as a constant of shape {} for {} changed from one trace to the "
                        "next: the function "
                        "draws random numbers, reads a tensor's values into C++, writes into a tensor, or computes "
                        "it from a dynamic "
                        "length by an unknown formula (for that, compute it with ops from arange, turn "
                        "dynamic_batch off or drop the "
                        "dynamic axis)",
                        file_, to_string(values[0].shape()), reader_));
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
    Evidence evidence_;
    Graph merged_;
    LengthFormulas formulas_;
    std::string reader_;                      ///< The op whose nodes are being merged.
    std::map<Series, Names> counted_inputs_;  ///< Of the first call that gave each count.
};

}  // namespace

bool have_one_form(const Node& a, const Node& b) {
    return a.op == b.op && a.inputs == b.inputs && a.outputs == b.outputs &&
           (a.op == "Constant" || std::ranges::equal(a.attributes, b.attributes, is_same_attribute));
}

Graph merge(std::string_view file, const std::vector<const TracedGraph*>& graphs, Evidence evidence) {
    return Merger(file, graphs, evidence).run();
}

}  // namespace tilegrad::detail::onnx
