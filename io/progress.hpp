#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Options for a `Progress`.
struct ProgressOptions {
    std::string label{};         ///< Text to show before the numbers.
    std::int64_t done = 0;       ///< The number of steps already done, when resuming a run.
    std::FILE* stream = stdout;  ///< Where to print. Null prints nothing.
};

/// A progress bar for a loop of `total` steps, which shows the loss, the speed and the time left.
///
/// On a terminal, the bar is redrawn in place. Otherwise a plain line is printed at every 10%, and at least every
/// 30 seconds.
class Progress {
public:
    explicit Progress(std::int64_t total, ProgressOptions options = {});
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress();

    /// Counts a step, and adds its loss to the running average that is shown.
    void update(double loss);
    void update(const Tensor& loss) { update(loss.item<double>()); }
    /// Counts a step that has no loss.
    void update();

    /// Writes a line of text without breaking the bar.
    void print(std::string_view text);

    /// The number of steps so far, including `ProgressOptions::done`.
    std::int64_t done() const { return done_; }
    /// The running average of the loss, over about the last 20 steps.
    double loss() const { return loss_; }

private:
    std::string figures(double now) const;
    void show(double now);
    void write(std::string_view text) const;

    std::int64_t total_;
    ProgressOptions options_;
    std::int64_t done_;
    std::int64_t losses_ = 0;
    double loss_ = 0;
    double started_;
    double shown_at_;
    std::int64_t shown_done_;
    bool on_terminal_;
    bool bar_is_open_ = false;
};

}  // namespace tilegrad
