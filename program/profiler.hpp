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
    ForwardPass,   ///< An op.
    BackwardPass,  ///< An op's backward rule, with the ops that it runs.
    Other,  ///< Work outside any op, such as an optimizer's or a Program's. One call may have several kernels.
};

/// The totals over all calls of one op, or of its backward rule.
struct OpProfile {
    std::string name;                      ///< The op's, or the kernel's.
    OpPhase phase = OpPhase::ForwardPass;  ///< The op itself, or its rule.
    std::int64_t calls = 0;                ///< How often it ran.
    std::int64_t kernels = 0;              ///< Launches. An op that only makes a view has none.
    double seconds = 0;                    ///< The wall-clock time of all calls.
    int tiles = 0;                         ///< The most that one kernel used.
    /// The bytes that a tile moves on average, idle ones included, over those of the busiest. At 1, none waits.
    double balance = 1;
    std::uint64_t bytes_exchanged = 0;  ///< Into and out of tiles, halos included.
    std::size_t peak_tile_bytes = 0;    ///< The most that one tile held at once, scratch included.
    double gpu_seconds = 0;             ///< The part of `seconds` that a GPU spent in its kernels.
    double idle_tiles =
        0;  ///< Those without work, in the mean over the kernels. Each weighs by its busiest tile's bytes.
};

/// How much a Profiler keeps.
struct ProfilerOptions {
    std::size_t most_events = 200'000;  ///< The trace and the memory chart end there. The totals go on.
};

/// Watches the ops, backward rules and kernels of this thread, from its construction until `stop`.
///
/// It waits for each kernel on a GPU, so the whole takes longer than without it.
class Profiler {
public:
    explicit Profiler(ProfilerOptions options = {});
    Profiler(const Profiler&) = delete;
    Profiler& operator=(const Profiler&) = delete;
    ~Profiler();

    /// Stops watching, and keeps what was seen. Call it on the thread that made the profiler.
    void stop();

    /// One row per op and phase, the slowest first.
    std::vector<OpProfile> ops() const;
    /// One row per layer and phase, with the layer's path as its name, the slowest first. It counts only kernels.
    std::vector<OpProfile> layers() const;
    /// The copies to and from GPUs that this thread has caused.
    Transfers transfers() const;
    /// `ops()` and the slowest of `layers()` as aligned text.
    std::string table() const;
    /// Writes the timeline as trace-event JSON, which Perfetto and chrome://tracing open.
    void write_trace(const std::filesystem::path& path) const;
    /// Writes one self-contained page with the tile map, the memory over time and the table.
    void write_html(const std::filesystem::path& path) const;

private:
    std::unique_ptr<detail::ProfileRecord> record_;
    std::unique_ptr<detail::ProfileObserver> observer_;
};

/// Writes `profiler.table()`.
std::ostream& operator<<(std::ostream& out, const Profiler& profiler);

}  // namespace tilegrad
