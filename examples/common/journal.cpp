#include "common/journal.hpp"

#include <fmt/format.h>

#include <cmath>
#include <tilegrad/io/safetensors.hpp>

#include "common/chart.hpp"

namespace examples {

void RunOptions::add_to(Flags& flags) {
    flags.add("--output", output, "The folder for the weights, metrics, checkpoint and pictures")
        .add("--seed", seed, "The random seed for the initial weights and the batches", 0)
        .add("--checkpoint-every", checkpoint_every, "The number of steps between checkpoints")
        .add("--resume", resume, "Continue from the checkpoint in the --output folder");
}

Journal::Journal(RunOptions options, bool writes)
    : checkpoint(options.output / "checkpoint.safetensors"), options_(std::move(options)), writes_(writes) {
    checkpoint.track("losses", losses_);
}

void Journal::start(std::int64_t total_steps) {
    total_steps_ = total_steps;
    const bool resumes = options_.resume && checkpoint.exists();
    if (resumes) checkpoint.load();
    progress_.emplace(total_steps, tg::ProgressOptions{.done = steps(), .stream = writes_ ? stdout : nullptr});
    if (resumes) print(fmt::format("resuming after step {}", steps()));
    if (options_.resume && !resumes)
        print(
            fmt::format("there is no {} to resume from, so training starts at step 1", checkpoint.path().string()));
    if (!writes_) return;
    // Moved aside, so that a resume never takes another run's checkpoint, and a forgotten --resume loses nothing.
    if (!resumes && checkpoint.exists()) {
        std::filesystem::rename(checkpoint.path(), options_.output / "checkpoint.previous.safetensors");
    }
    const tg::MetricsOptions kept{resumes ? std::optional(steps()) : std::nullopt};
    metrics_.push_back(std::make_unique<tg::CsvWriter>(options_.output / "metrics.csv", kept));
    metrics_.push_back(std::make_unique<tg::TensorBoardWriter>(options_.output / "tensorboard", kept));
}

void Journal::record_step(double loss) {
    // Stopping here keeps the last good checkpoint.
    if (!std::isfinite(loss)) {
        throw tg::Error(fmt::format("the loss is {} at step {}; try a smaller --lr", loss, steps() + 1));
    }
    losses_.push_back(static_cast<float>(loss));
    progress_->update(loss);
    record("loss", loss);
    if (writes_ && (steps() % options_.checkpoint_every == 0 || steps() == total_steps_)) checkpoint.save();
}

void Journal::record(const std::string& name, double value) {
    for (const auto& writer : metrics_) writer->add(name, value, steps());
}

void Journal::finish(const tg::nn::Module& model) {
    if (writes_) tg::save_safetensors(options_.output / "weights.safetensors", model.state_dict());
    finish();
}

void Journal::finish() {
    if (!writes_) return;
    save_loss_curve(options_.output / "loss.png", losses_);
    print(fmt::format("weights, metrics and pictures are in {}", options_.output.string()));
}

}  // namespace examples
