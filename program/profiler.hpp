#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "tilegrad/framework/device/device.hpp"

namespace tilegrad {

namespace detail {
struct ProfileRecord;
class ProfileObserver;
}  // namespace detail

/// What a row of a profile stands for.
enum class OpPhase {
    ForwardPass,   ///< The forward pass of an op.
    BackwardPass,  ///< An op's backward rule, with the ops that it runs.
    Other,  ///< Work outside any op, such as an optimizer's or a Program's. One call may have several kernels.
};

/// The totals over all calls of one op, or of its backward rule.
struct OpProfile {
    std::string name;                      ///< The name of the op, kernel or layer.
    OpPhase phase = OpPhase::ForwardPass;  ///< Whether this row is for the op or for its backward rule.
    std::int64_t calls = 0;                ///< The number of calls.
    std::int64_t kernels = 0;  ///< The number of kernel launches. An op that only makes a view has none.
    double seconds = 0;        ///< The wall-clock time of all calls.
    int tiles = 0;             ///< The largest number of tiles that one kernel used.
    /// The load balance: the mean bytes moved per tile, idle tiles included, divided by the bytes that the busiest
    /// tile moved. 1 is perfect balance.
    double balance = 1;
    std::uint64_t bytes_exchanged = 0;  ///< The bytes copied into and out of tiles, including halos.
    std::size_t peak_tile_bytes = 0;    ///< The most memory that one tile held at once, including scratch.
    double gpu_seconds = 0;             ///< The part of `seconds` that a GPU spent in its kernels.
    /// The mean number of idle tiles per kernel. Each kernel is weighted by the bytes that its busiest tile moved.
    double idle_tiles = 0;
};

/// Options for a `Profiler`.
struct ProfilerOptions {
    /// The trace and the memory chart stop after this many events. The totals keep counting.
    std::size_t most_events = 200'000;
};

/// Profiles this thread's ops, backward rules and kernels, from its construction until `stop`.
///
/// On a GPU it waits for each kernel, so the program runs more slowly while it is profiled.
class Profiler {
public:
    explicit Profiler(ProfilerOptions options = {});
    Profiler(const Profiler&) = delete;
    Profiler& operator=(const Profiler&) = delete;
    ~Profiler();

    /// Stops profiling and keeps the results. Call it on the thread that made the profiler.
    void stop();

    /// One row per op and phase, the slowest first.
    std::vector<OpProfile> ops() const;
    /// One row per layer and phase, named by the layer's path, the slowest first. It counts only the time in
    /// kernels.
    std::vector<OpProfile> layers() const;
    /// The copies to and from GPUs that this thread has caused.
    Transfers transfers() const;
    /// Formats `ops()` and the slowest rows of `layers()` as a text table.
    std::string table() const;
    /// Writes the timeline as trace-event JSON, which Perfetto and chrome://tracing open.
    void write_trace(const std::filesystem::path& path) const;
    /// Writes a self-contained HTML page with a map of the tiles, a chart of memory over time, and the table.
    void write_html(const std::filesystem::path& path) const;

private:
    std::unique_ptr<detail::ProfileRecord> record_;
    std::unique_ptr<detail::ProfileObserver> observer_;
};

/// Writes `profiler.table()`.
std::ostream& operator<<(std::ostream& out, const Profiler& profiler);

}  // namespace tilegrad
