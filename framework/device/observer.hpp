// Watching what the tiles do.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string_view>

namespace tilegrad::detail {

/// What one tile did in one launch.
struct TileUse {
    std::chrono::steady_clock::time_point begin;
    std::chrono::steady_clock::time_point end;
    int worker = 0;
    std::int64_t blocks = 0;
    std::size_t bytes_in = 0;    ///< Of the boxes read, which an isolated tile has copied in.
    std::size_t bytes_out = 0;   ///< Of the boxes written.
    std::size_t peak_bytes = 0;  ///< The boxes and scratch of its largest block.
};

/// One finished launch.
struct LaunchReport {
    std::string_view name;
    std::chrono::steady_clock::time_point begin;
    std::chrono::steady_clock::time_point end;
    std::span<const TileUse> tiles;  ///< Those that had work, which are the device's first ones.
};

/// Is told of every kernel that this thread launches while it lives. Observers nest.
class LaunchObserver {
public:
    LaunchObserver(const LaunchObserver&) = delete;
    LaunchObserver& operator=(const LaunchObserver&) = delete;

    /// Called on the launching thread, after the barrier.
    virtual void launched(const LaunchReport& report) = 0;

    LaunchObserver* outer() const { return outer_; }

protected:
    LaunchObserver();
    ~LaunchObserver();

private:
    LaunchObserver* outer_;
};

inline constinit thread_local LaunchObserver* innermost_launch_observer = nullptr;

}  // namespace tilegrad::detail
