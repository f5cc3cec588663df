#include <cmath>
#include <set>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/nn/evaluation_scope.hpp"
#include "tilegrad/onnx.hpp"
#include "tilegrad/onnx/export/dynamic_batch.hpp"
#include "tilegrad/onnx/export/translation.hpp"
#include "tilegrad/onnx/import/interpreter.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"

namespace tilegrad::detail::onnx {
namespace {

using tilegrad::onnx::ExportOptions;

/// Inputs like the samples, but with other values, so that whatever the trace takes from values shows. Floats
/// within [0, 1] stay so.
Tensors probe_inputs(const Tensors& samples, std::optional<std::int64_t> batch) {
    Tensors inputs;
    for (Tensor x : samples) {
        if (batch && x.rank() > 0 && x.size(0) == samples[0].size(0))
            x = index_select(x, 0, remainder(arange(*batch), x.size(0)));
        inputs.push_back(is_floating(x.dtype()) ? x * 0.75 + rand(x.shape(), x.dtype()) * 0.25 : x);
    }
    return inputs;
}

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

class Exporter {
public:
    Exporter(const std::filesystem::path& path, const Function& function, const Tensors& samples,
             const ExportOptions& options, std::vector<Initializer> weights)
        : file_(path.string()),
          function_(function),
          options_(options),
          input_names_(options.input_names),
          weights_(std::move(weights)) {
        require(!samples.empty(), file_, "expected a sample for each input, got none");
        for (const Tensor& sample : samples) {
            require(sample.defined(), file_, "sample {} is an empty handle", samples_.size());
            if (options.input_names.empty())
                input_names_.push_back(samples.size() == 1 ? "input" : fmt::format("input{}", samples_.size()));
            samples_.push_back(sample.detach());
        }
        require(input_names_.size() == samples.size(), file_, "there are {} input names for {} samples",
                input_names_.size(), samples.size());
        require(!options.dynamic_batch || (samples[0].rank() > 0 && samples[0].size(0) > 0), file_,
                "the first sample has shape {}, without a batch to trace; turn dynamic_batch off",
                samples[0].shape());
        for (const auto& [name, value] : options.parameters) {
            require(value.defined(), file_, "the parameter '{}' is an empty handle", name);
            weights_.push_back({name, value, Role::Parameter});
        }
        std::set<std::string> names;
        const auto claim = [&](const std::string& name) {
            require(!name.empty() && names.insert(name).second, file_,
                    "inputs, the output and weights each need a name of their own, and '{}' is not", name);
        };
        claim(options.output_name);
        std::ranges::for_each(input_names_, claim);
        std::ranges::for_each(weights_, claim, &Initializer::name);
    }

    void write() const {
        const NoGrad unrecorded;
        const SeedScope own_numbers(0);
        // The samples go first, so that an error of the function itself reaches the caller as it is.
        const Tensor expected = trace(file_, function_, samples_, weights_).output.tensor;
        const Graph graph = options_.dynamic_batch
                                ? dynamic_graph()
                                : graph_of(trace(file_, function_, probe_inputs(samples_, {}), weights_));
        verify(graph, expected);
        write_model(file_, graph);
    }

private:
    Graph graph_of(const CallGraph& traced) const {
        return translate(file_, traced, input_names_, options_.output_name);
    }

    Graph dynamic_graph() const {
        std::array<Graph, probe_batches.size()> graphs;
        for (std::size_t i = 0; i < graphs.size(); ++i) {
            CallGraph traced;
            try {
                traced = trace(file_, function_, probe_inputs(samples_, probe_batches[i]), weights_);
            } catch (const Error& error) {
                fail(file_,
                     "the function fails on a batch of {}; if it needs the samples' size, turn dynamic_batch off. "
                     "{}",
                     probe_batches[i], error.what());
            }
            graphs[i] = graph_of(traced);
        }
        return with_dynamic_batch(file_, graphs);
    }

    /// Runs the graph on the samples, which it was not traced with.
    void verify(const Graph& graph, const Tensor& expected) const {
        NamedTensors inputs;
        for (std::size_t i = 0; i < samples_.size(); ++i) inputs[input_names_[i]] = samples_[i];
        Tensors initializers;
        for (const Initializer& initializer : graph.initializers) initializers.push_back(initializer.value);
        require(
            agree(Interpreter(file_, graph).run(initializers, inputs, false).at(options_.output_name), expected),
            file_,
            "nothing was written, as the traced graph gives other values than the function: that draws random "
            "numbers, reads a tensor's values into C++, or computes outside tilegrad's ops");
    }

    std::string file_;
    const Function& function_;
    const ExportOptions& options_;
    Names input_names_;
    Tensors samples_;
    std::vector<Initializer> weights_;
};

}  // namespace
}  // namespace tilegrad::detail::onnx

namespace tilegrad::onnx {

using detail::onnx::Role;

void save(const std::filesystem::path& path, const Function& function, const Tensors& samples,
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
    const Function function = [&](const Tensors& x) { return module(x[0]); };
    detail::onnx::Exporter(path, function, samples, options, std::move(weights)).write();
}

}  // namespace tilegrad::onnx
