#include "tilegrad/io/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>

#include "tilegrad/framework/fail.hpp"

namespace tilegrad {
namespace {

constexpr double seconds_between_redraws = 0.1;
constexpr double most_seconds_between_lines = 30;
constexpr std::int64_t averaged_steps = 20;
constexpr std::string_view clear_line = "\r\x1b[K";

double seconds_now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool can_redraw(std::FILE* stream) {
    // Open MPI gives each rank a pseudo-terminal, also when its own output goes to a file.
    if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr) return false;
    const char* terminal = std::getenv("TERM");
    return stream != nullptr && isatty(fileno(stream)) != 0 &&
           (terminal == nullptr || std::string_view(terminal) != "dumb");
}

std::int64_t columns_of(std::FILE* stream) {
    winsize size{};
    return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string clock_time(double duration) {
    const std::int64_t seconds = std::llround(std::min(duration, 1e12));
    if (seconds < 3600) return fmt::format("{}:{:02}", seconds / 60, seconds % 60);
    return fmt::format("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

/// `label`, a bar and `figures` in fewer than `columns` characters: a line that wraps cannot be redrawn.
std::string bar_line(const std::string& label, double share, const std::string& figures, std::int64_t columns) {
    const std::int64_t width = std::min<std::int64_t>(columns - std::ssize(label) - std::ssize(figures) - 4, 24);
    if (width < 5) return (label + figures).substr(0, columns - 1);
    std::string bar(static_cast<std::size_t>(std::min(share, 1.0) * width), '#');
    bar.resize(width, '.');
    return fmt::format("{}[{}] {}", label, bar, figures);
}

}  // namespace

Progress::Progress(std::int64_t total, ProgressOptions options)
    : total_(total),
      options_(std::move(options)),
      done_(options_.done),
      started_(seconds_now()),
      shown_at_(started_),
      shown_done_(done_),
      on_terminal_(can_redraw(options_.stream)) {
    detail::require(total >= 0 && done_ >= 0, "Progress", "got {} steps done of {}, expected 0 or more", done_,
                    total);
    if (!options_.label.empty()) options_.label += ' ';
}

Progress::~Progress() {
    if (bar_is_open_) write("\n");
}

void Progress::update(double loss) {
    losses_ = std::isfinite(loss_) ? std::min(losses_ + 1, averaged_steps) : 1;
    loss_ = losses_ == 1 ? loss : loss_ + (loss - loss_) / losses_;
    update();
}

void Progress::update() {
    ++done_;
    if (options_.stream == nullptr) return;
    const double now = seconds_now();
    const double waited = now - shown_at_;
    const bool new_tenth = done_ <= total_ && done_ * 10 / total_ != shown_done_ * 10 / total_;
    const bool due = on_terminal_ ? waited >= seconds_between_redraws || shown_done_ == options_.done
                                  : waited >= most_seconds_between_lines || new_tenth;
    if (due || done_ == total_) show(now);
}

void Progress::print(std::string_view text) {
    write(fmt::format("{}{}\n", bar_is_open_ ? clear_line : "", text));
    if (bar_is_open_) show(seconds_now());
}

std::string Progress::figures(double now) const {
    const double elapsed = std::max(now - started_, 1e-9);
    const double rate = (done_ - options_.done) / elapsed;
    std::string text = fmt::format("{:>{}}/{}", done_, std::to_string(total_).size(), total_);
    if (losses_ > 0) text += fmt::format("  loss {:#.4g}", loss_);
    text += rate >= 1 ? fmt::format("  {:.1f} steps/s", rate) : fmt::format("  {:.1f} s/step", 1 / rate);
    if (done_ >= total_) return text + "  took " + clock_time(elapsed);
    return text + "  " + clock_time((total_ - done_) / rate) + " left";
}

void Progress::show(double now) {
    shown_at_ = now;
    shown_done_ = done_;
    bar_is_open_ = on_terminal_ && done_ != total_;
    if (!on_terminal_) return write(options_.label + figures(now) + '\n');
    const double share = total_ == 0 ? 1 : static_cast<double>(done_) / total_;
    write(fmt::format("{}{}{}", clear_line,
                      bar_line(options_.label, share, figures(now), columns_of(options_.stream)),
                      bar_is_open_ ? "" : "\n"));
}

// A closed pipe or a full log must not end the training, so errors are ignored.
void Progress::write(std::string_view text) const {
    if (options_.stream == nullptr) return;
    std::fwrite(text.data(), 1, text.size(), options_.stream);
    std::fflush(options_.stream);
}

}  // namespace tilegrad
