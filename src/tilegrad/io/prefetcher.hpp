#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "tilegrad/io/dataset.hpp"

namespace tilegrad::detail {

/// Makes the batches from `first` to before `end` on its own threads, at most `ahead` before they are taken.
class Prefetcher {
public:
    Prefetcher(std::function<Batch(std::int64_t)> make, std::int64_t first, std::int64_t end, int ahead,
               int workers);
    Prefetcher(const Prefetcher&) = delete;
    Prefetcher& operator=(const Prefetcher&) = delete;
    /// Waits for the batches being made.
    ~Prefetcher() = default;

    /// The next batch in order, or what making it threw.
    Batch take();

private:
    void work(const std::stop_token& stop);

    std::function<Batch(std::int64_t)> make_;
    std::int64_t next_to_make_;
    std::int64_t next_to_take_;
    std::int64_t end_;
    int ahead_;
    std::mutex mutex_;
    std::condition_variable_any changed_;
    std::map<std::int64_t, std::future<Batch>> made_;
    std::vector<std::jthread> threads_;  ///< Last, so that they stop before the rest is destroyed.
};

}  // namespace tilegrad::detail
