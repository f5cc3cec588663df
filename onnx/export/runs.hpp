#pragma once

#include "tilegrad/onnx/export/probes.hpp"
#include "tilegrad/onnx/export/translation.hpp"

namespace tilegrad::detail::onnx {

/// One traced call of the function.
struct Run {
    Ints lengths;  ///< One for each dynamic dimension.
    Tensors inputs;
    CallGraph trace;
    TracedGraph translated;
};
using Runs = std::vector<Run>;

/// Chooses the lengths at which a function is traced, and leaves out those that it rejects.
class Runner {
public:
    /// Traces the samples, so that an error of the function itself reaches the caller as it is.
    Runner(std::string_view file, const Probes& probes, const Tensors& samples,
           std::function<CallGraph(const Tensors&)> trace);

    const Run& on_samples() const { return on_samples_; }
    /// Whether any length but the batch's changes, with a dynamic axis or with values.
    bool needs_scattered_runs() const;
    /// Batches of 2, 3 and 4, or one run if nothing is dynamic. Two give a line, and the third tests it.
    Runs batches();
    /// Random lengths near the samples', and each length once far above.
    Runs scattered();
    /// The lengths next to the samples', one after the other. It follows `scattered`.
    Runs consecutive();
    /// Other integers, and each length but the batch's at 1 and 2.
    Runs edges();

private:
    bool try_run(Runs& runs, const Ints& lengths, Probes::Changes changes);
    std::int64_t find_step(std::size_t dimension);

    std::string_view file_;
    const Probes& probes_;
    std::function<CallGraph(const Tensors&)> trace_;
    Run on_samples_;
    Probes::Changes changes_;
    Ints steps_;                ///< For each dimension, how far apart the lengths are that the function accepts.
    std::string last_failure_;  ///< The function's last error, with the lengths that caused it.
};

}  // namespace tilegrad::detail::onnx
