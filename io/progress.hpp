#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// How a Progress looks, and where it goes.
struct ProgressOptions {
    std::string label{};         ///< Shown before the figures.
    std::int64_t done = 0;       ///< The steps of an earlier run that this one goes on from.
    std::FILE* stream = stdout;  ///< Null shows nothing.
};

/// Shows how far a loop is, with its loss, its rate and the time left.
///
/// On a terminal it is one bar that is redrawn. Elsewhere it is a plain line at each tenth of the way, and at
/// least every half minute.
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

    /// The steps counted so far, with those of an earlier run.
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
