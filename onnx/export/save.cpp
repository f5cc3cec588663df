// Traces a function on several inputs, merges the traces into one graph, and checks that on yet other inputs.
#include <cmath>
#include <set>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/warn.hpp"
#include "tilegrad/nn/evaluation_scope.hpp"
#include "tilegrad/onnx/export/merge.hpp"
#include "tilegrad/onnx/export/runs.hpp"
#include "tilegrad/onnx/import/interpreter.hpp"

namespace tilegrad::detail::onnx {
namespace {

using tilegrad::onnx::ExportOptions;

/// Whether the values agree but for rounding. That can tip a rare comparison or argmax, so one in 1,000 may differ.
bool agree(const Tensor& exported, const Tensor& expected) {
    if (exported.shape() != expected.shape() || exported.dtype() != expected.dtype()) return false;
    const std::vector<double> got = exported.to_vector<double>();
    const std::vector<double> wanted = expected.to_vector<double>();
    double largest = 0;
    for (const double value : wanted) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    const double tolerance = !is_floating(expected.dtype()) ? 0 : size_of(expected.dtype()) == 2 ? 3e-2 : 1e-3;
    std::size_t differences = 0;
    for (std::size_t i = 0; i < got.size(); ++i) {
        const bool same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i])) ||
                          std::abs(got[i] - wanted[i]) <= tolerance * (largest + 1e-3);
        differences += same ? 0 : 1;
    }
    return differences <= got.size() / 1000;
}

bool have_same_calls(const Run& a, const Run& b) {
    const auto is_alike = [](const CallGraph::Call& x, const CallGraph::Call& y) {
        return x.op == y.op && x.inputs.size() == y.inputs.size();
    };
    return std::ranges::equal(a.trace.calls, b.trace.calls, is_alike) &&
           a.trace.outputs.size() == b.trace.outputs.size();
}

bool have_same_nodes(const Run& a, const Run& b) {
    const auto has_same_rank = [](const auto& x, const auto& y) {
        return x.first == y.first && x.second.size() == y.second.size();
    };
    return std::ranges::equal(a.translated.graph.nodes, b.translated.graph.nodes, have_one_form) &&
           std::ranges::equal(a.translated.shapes, b.translated.shapes, has_same_rank) &&
           std::ranges::equal(a.trace.results, b.trace.results, {}, &Tensor::rank, &Tensor::rank);
}

Names default_names(const std::string& stem, std::size_t count) {
    Names names;
    for (std::size_t i = 0; i < count; ++i) names.push_back(count == 1 ? stem : stem + std::to_string(i));
    return names;
}

Tensors checked_samples(std::string_view file, const Tensors& samples, const Names& input_names) {
    require(!samples.empty(), file, "expected a sample for each input, got none");
    require(input_names.size() == samples.size(), file, "there are {} input names for {} samples",
            input_names.size(), samples.size());
    Tensors detached;
    for (const Tensor& sample : samples) {
        require(sample.defined(), file, "sample {} is undefined", detached.size());
        detached.push_back(sample.detach());
    }
    return detached;
}

class Exporter {
public:
    Exporter(const std::filesystem::path& path, const MultiFunction& function, const Tensors& samples,
             const ExportOptions& options, std::vector<Initializer> weights)
        : file_(path.string()),
          function_(function),
          options_(options),
          input_names_(options.input_names.empty() ? default_names("input", samples.size()) : options.input_names),
          samples_(checked_samples(file_, samples, input_names_)),
          probes_(file_, samples_, input_names_, options),
          weights_(std::move(weights)) {
        for (const auto& [name, value] : options.parameters) {
            require(value.defined(), file_, "the parameter '{}' is undefined", name);
            weights_.push_back({name, value, Role::Parameter});
        }
    }

    void write() {
        const NoGrad unrecorded;
        const SeedScope own_numbers(0);
        Runner runner(file_, probes_, samples_,
                      [&](const Tensors& x) { return trace(file_, function_, x, weights_, constants_); });
        name_outputs(runner.on_samples().trace.outputs.size());
        const Graph graph = runner.needs_scattered_runs() ? graph_for_any_lengths(runner)
                                                          : merged(runner.batches(), Evidence::Products);
        const Interpreter interpreter(file_, graph);
        verify(interpreter, runner.on_samples(), "the samples", false);
        for (const Run& run : unlike_) verify(interpreter, run, probes_.describe(run.lengths), false);
        for (const Run& run : runner.edges())
            verify(interpreter, run, probes_.describe(run.lengths), run.lengths != probes_.sample_lengths());
        write_model(file_, graph);
    }

private:
    void name_outputs(std::size_t count) {
        output_names_ =
            options_.output_names.empty() ? default_names(options_.output_name, count) : options_.output_names;
        require(output_names_.size() == count, file_, "there are {} output names for {} outputs",
                output_names_.size(), count);
        std::set<std::string> names;
        const auto claim = [&](const std::string& name) {
            require(!name.empty() && names.insert(name).second, file_,
                    "inputs, outputs and weights each need a name of their own, and '{}' is not", name);
        };
        std::ranges::for_each(output_names_, claim);
        std::ranges::for_each(input_names_, claim);
        std::ranges::for_each(weights_, claim, &Initializer::name);
    }

    Graph graph_for_any_lengths(Runner& runner) {
        Runs runs = runner.scattered();
        try {
            return merged(runs, Evidence::Sums);
        } catch (const NoFormula&) {
            // Few functions round a length in C++, so the traces for that are made only now.
            std::ranges::move(runner.consecutive(), std::back_inserter(runs));
            return merged(runs, Evidence::Rounding);
        }
    }

    /// Keeps the largest group of runs that are alike. The others took a special path, as code may for a length
    /// that divides evenly, so the graph only has to give their values.
    void keep_most_common(Runs& runs, std::size_t least, bool (*are_alike)(const Run&, const Run&)) {
        std::vector<Runs> groups;
        for (Run& next : runs) {
            const auto group =
                std::ranges::find_if(groups, [&](const auto& other) { return are_alike(other[0], next); });
            (group != groups.end() ? *group : groups.emplace_back()).push_back(std::move(next));
        }
        std::ranges::stable_sort(groups, std::greater(), &Runs::size);
        if (groups[0].size() < least) {
            fail(file_,
                 "nothing was written, as the ops for {} are not those for {}: they depend on a tensor's values, "
                 "or on a dynamic length (for that, turn dynamic_batch off or drop the dynamic axis)",
                 probes_.describe(groups[0][0].lengths), probes_.describe(groups[1][0].lengths));
        }
        runs = std::move(groups[0]);
        for (std::size_t i = 1; i < groups.size(); ++i) std::ranges::move(groups[i], std::back_inserter(unlike_));
    }

    Graph merged(Runs runs, Evidence evidence) {
        unlike_.clear();
        const std::size_t least = evidence == Evidence::Products ? runs.size() : runs.size() / 2;
        keep_most_common(runs, least, have_same_calls);
        require(runs[0].trace.outputs.size() == output_names_.size(), file_,
                "the function gives {} outputs for the samples, and {} for {}", output_names_.size(),
                runs[0].trace.outputs.size(), probes_.describe(runs[0].lengths));
        std::vector<CallGraph*> traces;
        for (Run& next : runs) traces.push_back(&next.trace);
        find_dynamic_parts(traces);
        for (Run& next : runs) next.translated = translate(file_, next.trace, input_names_, output_names_);
        keep_most_common(runs, least, have_same_nodes);
        std::vector<const TracedGraph*> graphs;
        for (const Run& next : runs) graphs.push_back(&next.translated);
        Graph graph = merge(file_, graphs, evidence);
        name_axes(graph, runs);
        return graph;
    }

    void name_axes(Graph& graph, const Runs& runs) const {
        for (std::size_t i = 0; i < probes_.dimensions().size(); ++i) {
            const Probes::Dimension& dimension = probes_.dimensions()[i];
            // A length that never changed cannot be told from a constant.
            require(
                std::ranges::any_of(runs, [&](const Run& next) { return next.lengths[i] != runs[0].lengths[i]; }),
                file_,
                "nothing was written, as the function could be traced with only one other {}; give a larger "
                "sample, or drop the dynamic axis",
                dimension.name);
            for (const auto& [input, axis] : dimension.axes) graph.inputs[input].axis_names[axis] = dimension.name;
            for (std::size_t output = 0; output < graph.outputs.size(); ++output) {
                for (int axis = 0; axis < runs[0].trace.results[output].rank(); ++axis) {
                    const auto follows = [&](const Run& next) {
                        return next.trace.results[output].size(axis) == next.lengths[i];
                    };
                    if (std::ranges::all_of(runs, follows)) graph.outputs[output].axis_names[axis] = dimension.name;
                }
            }
        }
    }

    /// Runs the graph on inputs that it was not made from. On tiny ones it may fail, since a runtime then fails
    /// too.
    void verify(const Interpreter& interpreter, const Run& run, const std::string& given, bool is_tiny) const {
        Tensors initializers;
        for (const Initializer& initializer : interpreter.graph.initializers)
            initializers.push_back(initializer.value);
        NamedTensors inputs;
        for (std::size_t i = 0; i < input_names_.size(); ++i) inputs[input_names_[i]] = run.inputs[i];
        NamedTensors named;
        try {
            named = interpreter.run(initializers, inputs, false);
        } catch (const Error& error) {
            require(is_tiny, file_,
                    "nothing was written, as the traced graph fails on {}, which the function accepts. {}", given,
                    error.what());
            warn(file_, "the exported model fails on {}, which the function accepts. {}", given, error.what());
            return;
        }
        Tensors outputs;
        for (const std::string& name : output_names_) outputs.push_back(named.at(name));
        require(
            std::ranges::equal(outputs, run.trace.results, agree), file_,
            "nothing was written, as the traced graph gives other values than the function for {}: that draws "
            "random "
            "numbers, reads a tensor's values into C++, writes into a tensor, computes outside tilegrad's ops, or "
            "branches on a dynamic length{}",
            given, is_tiny ? ". If you do not need so short an input, let the function throw on it" : "");
    }

    std::string file_;
    const MultiFunction& function_;
    const ExportOptions& options_;
    Names input_names_;
    Names output_names_;
    Tensors samples_;
    Probes probes_;
    std::vector<Initializer> weights_;
    ConstantPool constants_;
    Runs unlike_;  ///< The runs that took a special path.
};

}  // namespace
}  // namespace tilegrad::detail::onnx

namespace tilegrad::onnx {

using detail::onnx::Role;

void save(const std::filesystem::path& path, const Function& function, const Tensors& samples,
          const ExportOptions& options) {
    detail::require(function != nullptr, path.string(), "the function is empty");
    save(path, MultiFunction([&](const Tensors& x) { return Tensors{function(x)}; }), samples, options);
}

void save(const std::filesystem::path& path, const MultiFunction& function, const Tensors& samples,
          const ExportOptions& options) {
    detail::require(function != nullptr, path.string(), "the function is empty");
    detail::onnx::Exporter(path, function, samples, options, {}).write();
}

void save(const std::filesystem::path& path, nn::Module& module, const Tensors& samples,
          const ExportOptions& options) {
    detail::require(samples.size() == 1, path.string(),
                    "a module takes one sample, got {}; for more, export a function and pass the module's "
                    "named_parameters() in the options",
                    samples.size());
    std::vector<detail::onnx::Initializer> weights;
    for (const auto& [name, value] : module.named_parameters()) weights.push_back({name, value, Role::Parameter});
    for (const auto& [name, value] : module.named_buffers()) weights.push_back({name, value, Role::Buffer});
    const detail::EvaluationScope evaluating(module);
    const MultiFunction function = [&](const Tensors& x) { return Tensors{module(x[0])}; };
    detail::onnx::Exporter(path, function, samples, options, std::move(weights)).write();
}

}  // namespace tilegrad::onnx
