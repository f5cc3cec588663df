#include <algorithm>
#include <ostream>
#include <span>

#include "tilegrad/framework/format.hpp"
#include "tilegrad/program/profiler/record.hpp"

namespace tilegrad {
namespace detail {

std::string_view phase_name(OpPhase phase) {
    constexpr std::string_view names[] = {"forward", "backward", "other"};
    return names[static_cast<int>(phase)];
}

std::array<std::string, profile_headings.size()> profile_cells(const OpProfile& op, double total_seconds) {
    const auto of_kernels = [&](const std::string& text) { return op.kernels > 0 ? text : "-"; };
    return {op.name,
            std::string(phase_name(op.phase)),
            std::to_string(op.calls),
            shown_time(op.seconds),
            fmt::format("{:.1f}%", total_seconds > 0 ? 100 * op.seconds / total_seconds : 0),
            of_kernels(std::to_string(op.tiles)),
            of_kernels(fmt::format("{:.0f}", op.idle_tiles)),
            of_kernels(fmt::format("{:.0f}%", 100 * op.balance)),
            of_kernels(shown_bytes(static_cast<double>(op.bytes_exchanged))),
            of_kernels(shown_bytes(static_cast<double>(op.peak_tile_bytes))),
            of_kernels(shown_time(op.gpu_seconds))};
}

std::vector<const ProfileRow*> ProfileRecord::by_time() const {
    std::vector<const ProfileRow*> sorted;
    for (const ProfileRow& row : rows) {
        if (row.totals.calls > 0) sorted.push_back(&row);
    }
    std::ranges::stable_sort(sorted, std::greater(), [](const ProfileRow* row) { return row->totals.seconds; });
    return sorted;
}

double ProfileRecord::seconds() const {
    double total = 0;
    for (const ProfileRow& row : rows) total += row.totals.seconds;
    return total;
}

std::size_t ProfileRecord::columns() const { return profile_headings.size() - (gpu.empty() ? 1 : 0); }

std::string ProfileRecord::summary() const {
    if (!gpu.empty()) {
        double busy = 0;
        for (const ProfileRow& row : rows) busy += row.totals.gpu_seconds;
        return fmt::format(
            "{} in ops, {} of it on {}. {} uploads of {} and {} downloads of {}, at most {} of tensors.",
            shown_time(seconds()), shown_time(busy), gpu, transfers.uploads,
            shown_bytes(static_cast<double>(transfers.uploaded_bytes)), transfers.downloads,
            shown_bytes(static_cast<double>(transfers.downloaded_bytes)),
            shown_bytes(static_cast<double>(peak_memory)));
    }
    double exchanged = 0;
    for (const ProfileRow& row : rows) exchanged += static_cast<double>(row.totals.bytes_exchanged);
    return fmt::format("{} tiles of {}{}, on {} CPU {}. {} in ops, {} exchanged, at most {} of tensors.",
                       device.tiles, shown_bytes(static_cast<double>(device.tile_memory)),
                       device.isolated ? ", isolated" : "", device.workers,
                       device.workers == 1 ? "worker" : "workers", shown_time(seconds()), shown_bytes(exchanged),
                       shown_bytes(static_cast<double>(peak_memory)));
}

namespace {

std::string aligned_table(const ProfileRecord& record, std::string_view subject, std::span<const OpProfile> rows) {
    constexpr std::size_t text_columns = 2;
    const std::size_t columns = record.columns();
    std::vector<std::array<std::string, profile_headings.size()>> lines(1);
    std::ranges::copy(profile_headings, lines[0].begin());
    lines[0][0] = subject;
    const double seconds = record.seconds();
    for (const OpProfile& row : rows) lines.push_back(profile_cells(row, seconds));

    std::array<std::size_t, profile_headings.size()> widths{};
    for (const auto& line : lines) {
        for (std::size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], line[i].size());
    }
    std::string text;
    for (const auto& line : lines) {
        for (std::size_t i = 0; i < columns; ++i) {
            text += i < text_columns ? fmt::format("{:<{}}", line[i], widths[i])
                                     : fmt::format("{:>{}}", line[i], widths[i]);
            text += i + 1 < columns ? "  " : "\n";
        }
    }
    return text;
}

}  // namespace
}  // namespace detail

std::string Profiler::table() const {
    constexpr std::size_t most_layers = 20;
    transfers();
    std::string text = detail::aligned_table(*record_, "op", ops());
    if (const std::vector<OpProfile> slowest = layers(); !slowest.empty())
        text += '\n' +
                detail::aligned_table(*record_, "layer", {slowest.data(), std::min(slowest.size(), most_layers)});
    return text + record_->summary() + '\n';
}

std::ostream& operator<<(std::ostream& out, const Profiler& profiler) { return out << profiler.table(); }

}  // namespace tilegrad
