// If, Loop and Scan, which run subgraphs.
#include <algorithm>
#include <limits>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/record/trace.hpp"
#include "tilegrad/framework/warn.hpp"
#include "tilegrad/onnx/import/interpreter.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail::onnx {
namespace {

/// A node's subgraph, ready to be called.
class Body {
public:
    /// Refuses the node unless the subgraph is supported, and has these numbers of inputs and outputs.
    Body(NodeReader& node, const std::string& attribute, std::int64_t inputs, std::int64_t outputs)
        : captured_(node.captured()) {
        node.need(attribute);
        const Subgraph stored = node.subgraph(attribute);
        if (!stored) return;
        if (std::ssize(stored->inputs) != inputs || std::ssize(stored->outputs) != outputs) {
            node.refuse(fmt::format("a {} from {} to {} values, where {} to {} are expected", attribute,
                                    stored->inputs.size(), stored->outputs.size(), inputs, outputs));
        }
        Graph graph = *stored;
        for (const std::string& name : graph.captured) graph.inputs.push_back({.name = name});
        try {
            interpreter_ = std::make_shared<Interpreter>(attribute, std::move(graph));
            for (const std::string& name : stored->captured) {
                if (interpreter_->reached.trained.contains(name)) node.reached_inside.trained.insert(name);
                if (interpreter_->reached.trainable.contains(name)) node.reached_inside.trainable.insert(name);
            }
        } catch (const Unsupported& error) {
            for (const std::string& what : error.needs) node.refuse_inside(what);
        } catch (const Error& error) {
            // The error starts with the attribute's name. As a refusal, it gains those of the file and the node.
            node.refuse(fmt::format("a malformed {}", error.what()));
        }
    }

    /// The outputs for `inputs`. The node's arguments `x` end with the values from outside.
    Tensors operator()(const Tensors& inputs, const Arguments& x) const {
        const Graph& graph = interpreter_->graph;
        NamedTensors named;
        for (std::size_t i = 0; i < inputs.size(); ++i) named[graph.inputs[i].name] = inputs[i];
        for (const std::string& name : graph.captured)
            named[name] = x[x.size() - (captured_.end() - std::ranges::lower_bound(captured_, name))];
        const NamedTensors results = interpreter_->run({}, named, x.training);
        Tensors outputs;
        for (const Port& port : graph.outputs) outputs.push_back(results.at(port.name));
        return outputs;
    }

    /// What the last `count` outputs look like, as far as the file says.
    std::span<const Port> last_outputs(std::size_t count) const {
        return std::span(interpreter_->graph.outputs).last(count);
    }

private:
    Names captured_;
    std::shared_ptr<const Interpreter> interpreter_;
};

/// A scan output after no iteration. As in onnxruntime, the lengths that the file leaves open are 0.
Tensor empty_stack(const Port& port, std::int64_t axis) {
    require(port.shape.has_value(), "body", "it never ran, and the file states no shape for its scan output '{}'",
            port.name);
    Shape shape{0};
    for (const std::int64_t length : *port.shape) shape.push_back(std::max<std::int64_t>(length, 0));
    return movedim(zeros(shape, port.dtype), 0, axis);
}

/// Counts the iterations of a Loop or Scan together with those of all inside it, which would otherwise multiply.
class Iterations {
public:
    explicit Iterations(std::int64_t limit) : limit_(limit) {}
    Iterations(const Iterations&) = delete;
    Iterations& operator=(const Iterations&) = delete;
    ~Iterations() {
        if (is_outermost_) done = 0;
    }

    /// Refuses a number of iterations that is known before the first.
    void require_room_for(std::int64_t count) const {
        require(count <= limit_, "body", "it would run {} times, and the limit is {}; {}", count, limit_, cure);
    }
    void count_one() {
        require(done++ < limit_, "body", "it has run {} times without an end, nested loops included; {}", limit_,
                cure);
    }

private:
    static constexpr std::string_view cure = "raise max_loop_iterations of LoadOptions";
    static inline thread_local std::int64_t done = 0;

    std::int64_t limit_;
    bool is_outermost_ = done == 0;
};

/// What a loop carries from one iteration to the next, and what it has collected from each.
struct LoopState {
    Tensors carried;
    std::vector<Tensors> collected;

    void advance(std::span<const Tensor> outputs) {
        std::ranges::copy(outputs.first(carried.size()), carried.begin());
        for (std::size_t i = 0; i < collected.size(); ++i) collected[i].push_back(outputs[carried.size() + i]);
    }

    /// The carried values, and then the collected ones along `axes`, which may be left out for the first.
    Tensors results(const Body& body, const Ints& axes = {}) const {
        Tensors all = carried;
        for (std::size_t i = 0; i < collected.size(); ++i) {
            const std::int64_t axis = axes.empty() ? 0 : axes[i];
            all.push_back(collected[i].empty() ? empty_stack(body.last_outputs(collected.size())[i], axis)
                                               : stack(collected[i], axis));
        }
        return all;
    }
};

Step import_if(NodeReader& node) {
    if (node.input_count() > 1) node.refuse("input 1");
    return [then = Body(node, "then_branch", 0, node.output_count()),
            otherwise = Body(node, "else_branch", 0, node.output_count())](Arguments& x) {
        return (x[0].item<bool>() ? then : otherwise)({}, x);
    };
}

Step import_loop(NodeReader& node) {
    const std::int64_t carried = node.input_count() - 2;
    const std::int64_t collected = node.output_count() - carried;
    if (carried < 0 || collected < 0) node.refuse("fewer than two inputs, or fewer outputs than carried values");
    return [=, body = Body(node, "body", 2 + carried, 1 + node.output_count()),
            limit = node.loop_limit()](Arguments& x) {
        const std::int64_t count =
            x[0].defined() ? x[0].item<std::int64_t>() : std::numeric_limits<std::int64_t>::max();
        Iterations iterations(limit);
        if (!x[1].defined()) iterations.require_room_for(count);
        LoopState state{{x.begin() + 2, x.begin() + 2 + carried}, std::vector<Tensors>(collected)};
        Tensor goes_on = x[1].defined() ? x[1] : ones({}, DType::Bool);
        for (std::int64_t i = 0; i < count && (!x[1].defined() || goes_on.item<bool>()); ++i) {
            iterations.count_one();
            Tensors inputs{from_vector({i}, {}), goes_on};
            inputs.insert(inputs.end(), state.carried.begin(), state.carried.end());
            const Tensors outputs = body(inputs, x);
            goes_on = outputs[0];
            state.advance(std::span(outputs).subspan(1));
            if (!x[1].defined() && i + 1 < count && active_trace == nullptr && !goes_on.item<bool>()) {
                warn("Loop",
                     "it has no cond input, so by ONNX's rule it goes on although its body's condition is false. "
                     "onnxruntime stops there; give the node a cond of true to do the same");
            }
        }
        return state.results(body);
    };
}

Step import_scan(NodeReader& node) {
    if (node.opset() < 9) node.refuse("the batch axis of opset 8");
    const std::int64_t scanned = node.integer("num_scan_inputs", 0);
    const std::int64_t carried = node.input_count() - std::clamp<std::int64_t>(scanned, 0, node.input_count());
    const std::int64_t collected = node.output_count() - carried;
    if (scanned < 1 || scanned > node.input_count() || collected < 0) {
        node.refuse(fmt::format("num_scan_inputs {}", scanned));
        return {};
    }
    const auto for_each_of = [&](std::int64_t count, const std::string& name) {
        const Ints values = node.has(name) ? node.integers(name) : Ints(count, 0);
        if (std::ssize(values) != count) node.refuse(fmt::format("{} values in {}", values.size(), name));
        return values;
    };
    return [=, body = Body(node, "body", node.input_count(), node.output_count()),
            input_axes = for_each_of(scanned, "scan_input_axes"),
            reads_backward = for_each_of(scanned, "scan_input_directions"),
            output_axes = for_each_of(collected, "scan_output_axes"),
            writes_backward = for_each_of(collected, "scan_output_directions"),
            limit = node.loop_limit()](Arguments& x) {
        Iterations iterations(limit);
        std::vector<Tensors> slices;
        for (std::int64_t i = 0; i < scanned; ++i) {
            iterations.require_room_for(x[carried + i].size(input_axes[i]));
            slices.push_back(unbind(x[carried + i], input_axes[i]));
            if (reads_backward[i] != 0) std::ranges::reverse(slices[i]);
            require(slices[i].size() == slices[0].size(), "scan inputs", "they have the lengths {} and {}",
                    slices[0].size(), slices[i].size());
        }
        LoopState state{{x.begin(), x.begin() + carried}, std::vector<Tensors>(collected)};
        for (std::size_t step = 0; step < slices[0].size(); ++step) {
            iterations.count_one();
            Tensors inputs = state.carried;
            for (const Tensors& input : slices) inputs.push_back(input[step]);
            state.advance(body(inputs, x));
        }
        for (std::int64_t i = 0; i < collected; ++i) {
            if (writes_backward[i] != 0) std::ranges::reverse(state.collected[i]);
        }
        return state.results(body, output_axes);
    };
}

constexpr int many = Signature::many;

constexpr Importer control_flow_table[] = {
    {"If", {.optional = many, .trained = ~1U, .outputs = many}, import_if},
    {"Loop", {.required = 0, .optional = many, .trained = ~3U, .outputs = many, .omissible = 2}, import_loop},
    {"Scan", {.optional = many, .outputs = many}, import_scan},
};

}  // namespace

std::span<const Importer> control_flow_importers() { return control_flow_table; }

}  // namespace tilegrad::detail::onnx
