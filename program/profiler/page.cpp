// The profile as one HTML page that needs no other file.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "tilegrad/autograd/markup.hpp"
#include "tilegrad/program/profiler/page_assets.hpp"
#include "tilegrad/program/profiler/record.hpp"

namespace tilegrad {
namespace {

using namespace detail;
using Rows = std::vector<const ProfileRow*>;

constexpr double page_width = 960;
/// The map of a device with more tiles shows the first ones, which are those that get work.
constexpr int most_tiles_shown = 16384;

std::string label_of(const OpProfile& op) {
    return fmt::format("{} ({})", markup_escaped(op.name), phase_name(op.phase));
}

/// The loads of all rows together, then of each, for the page's script.
std::string loads_script(const ProfileRecord& record, const Rows& rows) {
    const auto object = [](const TileLoads& loads) {
        return fmt::format("{{peak: [{}], exchanged: [{}]}},\n", fmt::join(loads.peak_bytes, ","),
                           fmt::join(loads.bytes_exchanged, ","));
    };
    TileLoads all;
    std::string each;
    for (const ProfileRow* row : rows) {
        const TileLoads& loads = row->loads;
        all.peak_bytes.resize(std::max(all.peak_bytes.size(), loads.peak_bytes.size()));
        all.bytes_exchanged.resize(all.peak_bytes.size());
        for (std::size_t tile = 0; tile < loads.peak_bytes.size(); ++tile) {
            all.peak_bytes[tile] = std::max(all.peak_bytes[tile], loads.peak_bytes[tile]);
            all.bytes_exchanged[tile] += loads.bytes_exchanged[tile];
        }
        each += object(loads);
    }
    return fmt::format("const tileMemory = {};\nconst loads = [\n{}{}];", record.device.tile_memory, object(all),
                       each);
}

std::string tile_map(const ProfileRecord& record, const Rows& rows) {
    std::string html = "<h2>Tile map</h2>\n<p><select id='choice' aria-label='op'><option>all ops</option>";
    for (const ProfileRow* row : rows) html += fmt::format("<option>{}</option>", label_of(row->totals));
    html += fmt::format(
        "</select>\n<select id='measure' aria-label='measure'><option>peak memory</option><option>bytes "
        "exchanged</option>"
        "</select>\n<span class='hint'><span id='used'></span> of {} tiles used.</span></p>\n",
        record.device.tiles);
    const int tiles = std::min(record.device.tiles, most_tiles_shown);
    const int columns = tiles <= 256 ? 32 : (tiles <= 2048 ? 64 : 192);
    html += fmt::format("<svg id='tiles' viewBox='0 0 {} {}' role='img' aria-label='tile map'>", columns,
                        (tiles + columns - 1) / columns);
    for (int tile = 0; tile < tiles; ++tile) {
        html += fmt::format("<rect x='{}' y='{}' width='.9' height='.9'><title></title></rect>", tile % columns,
                            tile / columns);
    }
    return html +
           "</svg>\n<p class='hint'><span class='key unused'></span>unused &emsp; 0<span class='key ramp'></span>"
           "<span id='top'></span></p>\n";
}

/// The memory as a staircase, above a strip that shows what ran when.
std::string memory_chart(const ProfileRecord& record) {
    constexpr double left = 64;
    constexpr double top = 8;
    constexpr double bottom = 188;
    constexpr int ticks = 4;
    const double duration = std::max(record.memory.back().time, 1e-9);
    const auto most =
        std::max(1.0, static_cast<double>(std::ranges::max(record.memory, {}, &MemorySample::bytes).bytes));
    const auto x = [&](double time) { return left + (page_width - left) * time / duration; };
    const auto y = [&](double bytes) { return bottom - (bottom - top) * bytes / most; };

    std::string html = fmt::format(
        "<h2>Memory over the step</h2>\n<p class='hint'>All live tensors, after each kernel.{}</p>\n"
        "<svg id='memory' viewBox='0 0 {} 228' role='img' aria-label='memory over time'>\n",
        record.cut_short ? " The profiler's list of events was full, so the chart ends early." : "", page_width);
    for (int tick = 0; tick <= ticks; ++tick) {
        const double share = static_cast<double>(tick) / ticks;
        html += fmt::format(
            "<path d='M{0} {1}H{2}' stroke='#e3e7eb'/><text x='{3}' y='{1}' dy='4' text-anchor='end'>{4}</text>"
            "<text x='{5}' y='224' text-anchor='{6}'>{7}</text>\n",
            left, y(share * most), page_width, left - 6, shown_bytes(share * most), x(share * duration),
            tick == 0 ? "start" : (tick == ticks ? "end" : "middle"), shown_time(share * duration));
    }
    html += fmt::format("<path fill='#c9d6e2' fill-opacity='.7' stroke='#44607a' d='M{} {}", left, bottom);
    for (const auto& [time, bytes] : record.memory)
        html += fmt::format("H{:.1f}V{:.1f}", x(time), y(static_cast<double>(bytes)));
    html += fmt::format("V{}Z'/>\n", bottom);
    for (const CallEvent& call : record.calls) {
        const double width = x(call.time.end) - x(call.time.begin);
        if (width < 0.1) continue;
        const OpProfile& op = record.rows[call.row].totals;
        html += fmt::format(
            "<rect class='{}' x='{:.1f}' y='193' width='{:.1f}' height='15'><title>{} {}: {}</title></rect>\n",
            phase_name(op.phase), x(call.time.begin), width > 2 ? width - 0.7 : width, label_of(op), call.shapes,
            shown_time(call.time.end - call.time.begin));
    }
    return html +
           "</svg>\n<p class='hint'><span class='key forward'></span>forward<span class='key "
           "backward'></span>backward"
           "<span class='key other'></span>other kernels, such as the optimizer's</p>\n";
}

std::string html_table(const ProfileRecord& record, std::string_view subject, const std::vector<OpProfile>& rows) {
    std::string html = fmt::format(
        "<div class='scroll'><table id='{0}s'><thead><tr><th>{0}</th><th>{1}</th></tr></thead><tbody>\n", subject,
        fmt::join(std::span(profile_headings).subspan(1, record.columns() - 1), "</th><th>"));
    const double seconds = record.seconds();
    for (const OpProfile& row : rows) {
        html += "<tr>";
        const auto cells = profile_cells(row, seconds);
        for (const std::string& cell : std::span(cells).first(record.columns()))
            html += "<td>" + markup_escaped(cell) + "</td>";
        html += "</tr>\n";
    }
    return html + "</tbody></table></div>\n";
}

std::string tables(const ProfileRecord& record, const Profiler& profiler) {
    const std::vector<OpProfile> layers = profiler.layers();
    return "<h2>Ops</h2>\n<p class='hint'>Click a row to see its tiles. Balance is the bytes that a tile moves on "
           "average, idle ones included, over those of the busiest.</p>\n" +
           html_table(record, "op", profiler.ops()) +
           (layers.empty() ? "" : "<h2>Layers</h2>\n" + html_table(record, "layer", layers));
}

}  // namespace

void Profiler::write_html(const std::filesystem::path& path) const {
    const Rows rows = record_->by_time();
    transfers();
    write_report(
        "write_html", path,
        fmt::format("<!DOCTYPE html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
                    "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
                    "<title>tilegrad profile</title>\n<style>{}</style>\n<h1>tilegrad profile</h1>\n<p>{}</p>\n"
                    "{}{}{}<script>\n{}{}</script>\n</html>\n",
                    page_style, record_->summary(), tile_map(*record_, rows), memory_chart(*record_),
                    tables(*record_, *this), loads_script(*record_, rows), page_script));
}

}  // namespace tilegrad
