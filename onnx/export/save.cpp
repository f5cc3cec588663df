// Traces a function on several inputs, merges the traces into one graph, and checks that on yet other inputs.
#include <cmath>
#include <set>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/nn/evaluation_scope.hpp"
#include "tilegrad/onnx/export/merge.hpp"
#include "tilegrad/onnx/export/probes.hpp"
#include "tilegrad/onnx/import/interpreter.hpp"

namespace tilegrad::detail::onnx {
namespace {

using tilegrad::onnx::ExportOptions;

/// For a dynamic batch, two traces give a line and the third tests it.
constexpr std::size_t batch_traces = 3;
/// Other lengths are rounded by strides and multiplied with each other, which takes more traces to tell apart.
constexpr std::size_t thorough_traces = 16;
/// The graph is also checked on lengths this many times the samples'.
constexpr std::int64_t far_factor = 5;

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

/// One call of the function.
struct Run {
    Ints lengths;  ///< One for each dynamic dimension.
    Tensors inputs;
    CallGraph trace;
    TracedGraph translated;
};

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
        require(sample.defined(), file, "sample {} is an undefined tensor", detached.size());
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
            require(value.defined(), file_, "the parameter '{}' is an undefined tensor", name);
            weights_.push_back({name, value, Role::Parameter});
        }
    }

    void write() {
        const NoGrad unrecorded;
        const SeedScope own_numbers(0);
        // The samples go first, so that an error of the function itself reaches the caller as it is.
        checks_.push_back(run(probes_.sample_lengths(), samples_));
        name_outputs(checks_[0].trace.outputs.size());
        changes_.keeps_whole_numbers = !try_probe(probes_.sample_lengths(), {});
        changes_.shuffles_integers = std::ranges::any_of(checks_[0].trace.calls, counts_values);
        const bool is_thorough =
            changes_.shuffles_integers || !std::ranges::all_of(probes_.dimensions(), &Probes::Dimension::is_batch);
        const Graph graph = merged(is_thorough ? trace_thoroughly() : trace_batches());
        add_edge_checks();
        verify(graph);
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

    Run run(const Ints& lengths, const Tensors& inputs) {
        return {lengths, inputs, trace(file_, function_, inputs, weights_, constants_), {}};
    }

    /// Gives nothing if the function does not accept such inputs.
    std::optional<Run> try_probe(const Ints& lengths, Probes::Changes changes) try {
        return run(lengths, probes_.inputs(lengths, changes));
    } catch (const std::exception& error) {
        last_failure_ = fmt::format(
            "the function fails on {}; if it needs the samples' size, {}. {}", probes_.describe(lengths),
            options_.dynamic_axes.empty() ? "turn dynamic_batch off" : "drop the dynamic axis", error.what());
        return std::nullopt;
    }

    std::vector<Run> trace_batches() {
        std::vector<Run> runs;
        while (runs.size() < (probes_.dimensions().empty() ? 1 : batch_traces)) {
            std::optional<Run> next =
                try_probe(probes_.draw_lengths(static_cast<int>(runs.size()), 0).value(), changes_);
            if (!next) fail(file_, "{}", last_failure_);
            runs.push_back(std::move(*next));
        }
        return runs;
    }

    std::vector<Run> trace_thoroughly() {
        std::vector<Run> runs;
        int coarseness = 0;
        // Each success pays for some failures. When those are spent, the lengths become multiples of more.
        constexpr int first_patience = 12;
        for (int attempt = 0, patience = first_patience; runs.size() < thorough_traces; ++attempt) {
            const std::optional<Ints> lengths = probes_.draw_lengths(attempt, coarseness);
            if (!lengths) fail(file_, "{}", last_failure_);
            if (std::optional<Run> next = try_probe(*lengths, changes_)) {
                runs.push_back(std::move(*next));
                patience += 6;
            } else if (--patience == 0) {
                ++coarseness;
                patience = first_patience;
            }
        }
        return runs;
    }

    /// Keeps the largest group of runs that are alike. The others took a special path, as code may for a length
    /// that divides evenly, so the graph only has to give their values.
    void keep_most_common(std::vector<Run>& runs, std::size_t least, bool (*are_alike)(const Run&, const Run&)) {
        std::vector<std::vector<Run>> groups;
        for (Run& next : runs) {
            const auto group =
                std::ranges::find_if(groups, [&](const auto& other) { return are_alike(other[0], next); });
            (group != groups.end() ? *group : groups.emplace_back()).push_back(std::move(next));
        }
        std::ranges::stable_sort(groups, std::greater(), &std::vector<Run>::size);
        if (groups[0].size() < least) {
            fail(file_,
                 "nothing was written, as the ops for {} are not those for {}: they depend on a tensor's values, "
                 "or on "
                 "a dynamic length (for that, turn dynamic_batch off or drop the dynamic axis)",
                 probes_.describe(groups[0][0].lengths), probes_.describe(groups[1][0].lengths));
        }
        runs = std::move(groups[0]);
        for (std::size_t i = 1; i < groups.size(); ++i) std::ranges::move(groups[i], std::back_inserter(checks_));
    }

    Graph merged(std::vector<Run> runs) {
        const std::size_t least = runs.size() == thorough_traces ? thorough_traces / 2 : runs.size();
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
        Graph graph = merge(file_, graphs);
        name_axes(graph, runs);
        return graph;
    }

    void name_axes(Graph& graph, const std::vector<Run>& runs) const {
        for (std::size_t i = 0; i < probes_.dimensions().size(); ++i) {
            const Probes::Dimension& dimension = probes_.dimensions()[i];
            // A length that never changed cannot be told from a constant.
            require(
                std::ranges::any_of(runs, [&](const Run& next) { return next.lengths[i] != runs[0].lengths[i]; }),
                file_, "nothing was written, as the function could be traced with only one other {}. {}",
                dimension.name, last_failure_);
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

    /// Other integers, and each named length at 1, at 2 and far above the traces, where the function accepts them.
    void add_edge_checks() {
        const auto check = [&](const Ints& lengths, Probes::Changes changes) {
            std::optional<Run> next = try_probe(lengths, changes);
            // Where a pooling leaves nothing, ONNX's is an error.
            if (next && std::ranges::any_of(next->trace.results, &Tensor::numel))
                checks_.push_back(std::move(*next));
        };
        if (!std::ranges::all_of(samples_, is_floating, &Tensor::dtype))
            check(probes_.sample_lengths(), {changes_.keeps_whole_numbers, true});
        for (std::size_t i = 0; i < probes_.dimensions().size(); ++i) {
            if (probes_.dimensions()[i].is_batch()) continue;
            Ints lengths = probes_.sample_lengths();
            for (const std::int64_t length : Ints{lengths[i] * far_factor, 1, 2}) {
                lengths[i] = length;
                check(lengths, changes_);
            }
        }
    }

    /// Runs the graph on inputs that it was not made from.
    void verify(const Graph& graph) const {
        const Interpreter interpreter(file_, graph);
        Tensors initializers;
        for (const Initializer& initializer : graph.initializers) initializers.push_back(initializer.value);
        for (const Run& check : checks_) {
            NamedTensors inputs;
            for (std::size_t i = 0; i < input_names_.size(); ++i) inputs[input_names_[i]] = check.inputs[i];
            const std::string given = &check == &checks_.front() ? "the samples" : probes_.describe(check.lengths);
            Tensors outputs;
            try {
                const NamedTensors named = interpreter.run(initializers, inputs, false);
                for (const std::string& name : output_names_) outputs.push_back(named.at(name));
            } catch (const Error& error) {
                fail(file_, "nothing was written, as the traced graph fails on {}, which the function accepts. {}",
                     given, error.what());
            }
            require(
                std::ranges::equal(outputs, check.trace.results, agree), file_,
                "nothing was written, as the traced graph gives other values than the function for {}: that draws "
                "random numbers, reads a tensor's values into C++, computes outside tilegrad's ops, or branches on "
                "a dynamic length",
                given);
        }
    }

    std::string file_;
    const MultiFunction& function_;
    const ExportOptions& options_;
    Names input_names_;
    Names output_names_;
    Tensors samples_;
    Probes probes_;
    Probes::Changes changes_;
    std::vector<Initializer> weights_;
    ConstantPool constants_;
    std::vector<Run> checks_;  ///< The runs that the graph is not made from. That of the samples comes first.
    std::string last_failure_;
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
