// What a Profiler has seen, and the pieces of text that its reports share.
#pragma once

#include <array>
#include <map>
#include <string_view>

#include "tilegrad/framework/device/device.hpp"
#include "tilegrad/program/profiler.hpp"
#include "tilegrad/program/units.hpp"

namespace tilegrad::detail {

/// What the tiles did, by tile.
struct TileLoads {
    std::vector<std::size_t> peak_bytes;
    std::vector<std::uint64_t> bytes_exchanged;
};

/// A row of the table.
struct ProfileRow {
    OpProfile totals;
    TileLoads loads;
    double mean_bytes = 0;  ///< Those of a tile, summed over the kernels.
    double most_bytes = 0;  ///< Those of the busiest tile, summed over the kernels.
    double idle_bytes = 0;  ///< Likewise, times the idle tiles.
};

/// A stretch of time, in seconds since the profiler started.
struct Span {
    double begin = 0;
    double end = 0;
};

/// One call of an op or a rule.
struct CallEvent {
    Span time;
    std::size_t row;
    std::string shapes;  ///< Of an op's inputs.
};

/// One launch.
struct KernelEvent {
    /// One worker's run of tiles.
    struct Shift {
        Span time;
        int tiles = 0;
    };

    Span time;
    std::string name;
    int tiles = 0;
    std::uint64_t bytes_exchanged = 0;
    std::size_t peak_tile_bytes = 0;
    std::vector<Shift> workers;
};

/// The bytes of all tensors and scratch at one moment.
struct MemorySample {
    double time;
    std::size_t bytes;
};

struct ProfileRecord {
    std::vector<ProfileRow> rows;
    std::map<std::pair<std::string, OpPhase>, ProfileRow> layers;
    std::vector<CallEvent> calls;
    std::vector<KernelEvent> kernels;
    std::vector<MemorySample> memory;
    bool cut_short = false;  ///< The three lists of events are full.
    DeviceOptions device;    ///< The one with the most tiles, of those that ran kernels.
    std::string gpu;         ///< The name of the last GPU that was current when a kernel ran on one.
    Transfers transfers;
    std::size_t peak_memory = 0;

    /// The rows, the slowest first.
    std::vector<const ProfileRow*> by_time() const;
    /// The time of all rows.
    double seconds() const;
    /// How many of `profile_headings` its table has.
    std::size_t columns() const;
    /// The device and the totals, in a sentence or two.
    std::string summary() const;
};

inline constexpr std::array<std::string_view, 11> profile_headings = {
    "op",   "phase",   "calls",     "time",          "share",     "tiles",
    "idle", "balance", "exchanged", "peak per tile", "on the GPU"};
/// The text of a row, one cell per heading.
std::array<std::string, profile_headings.size()> profile_cells(const OpProfile& op, double total_seconds);

std::string_view phase_name(OpPhase phase);

}  // namespace tilegrad::detail
