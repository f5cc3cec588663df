// What a long run leaves in its output folder, so that it can be watched, stopped and resumed.
#pragma once

#include <optional>
#include <tilegrad/io/checkpoint.hpp>
#include <tilegrad/io/metrics.hpp>
#include <tilegrad/io/progress.hpp>
#include <tilegrad/nn/module.hpp>

#include "common/flags.hpp"

namespace examples {
namespace tg = tilegrad;

/// The options that every long run has.
struct RunOptions {
    std::filesystem::path output;
    std::int64_t seed = 0;
    std::int64_t checkpoint_every = 200;
    bool resume = false;

    void add_to(Flags& flags);
};

/// Shows the progress, and writes the metrics, the checkpoints and at last the weights and the loss curve.
class Journal {
public:
    /// Of several replicas, only one `writes`.
    explicit Journal(RunOptions options, bool writes = true);

    /// Track in it everything that training changes, before `start`.
    tg::Checkpoint checkpoint;

    /// Loads the checkpoint if the run is resumed, and opens the files.
    void start(std::int64_t total_steps);
    /// Call it as the last thing in each step, since it may write a checkpoint.
    void record_step(double loss);
    /// Notes another number, such as a test score, at the present step.
    void record(const std::string& name, double value);
    /// Writes a line under the progress bar.
    void print(const std::string& line) { progress_->print(line); }
    /// Saves the weights and the picture of the loss curve.
    void finish(const tg::nn::Module& model);
    /// The same, for a run that saves its model itself.
    void finish();

    /// The steps done, with those before a resume.
    std::int64_t steps() const { return std::ssize(losses_); }

private:
    RunOptions options_;
    bool writes_;
    std::int64_t total_steps_ = 0;
    std::vector<float> losses_;
    std::optional<tg::Progress> progress_;
    std::vector<std::unique_ptr<tg::MetricsWriter>> metrics_;
};

}  // namespace examples
