#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>

#include "tilegrad/io/loader.hpp"

namespace tilegrad::detail {

/// Makes the batches from `first` to before `end` on its own threads, at most `ahead` before they are taken.
///
/// A forked process has none of those threads, so there `take` makes each batch itself.
class Prefetcher {
public:
    using Make = std::function<LoadedBatch(std::int64_t number)>;

    Prefetcher(Make make, std::int64_t first, std::int64_t end, int ahead, int workers);
    Prefetcher(const Prefetcher&) = delete;
    Prefetcher& operator=(const Prefetcher&) = delete;
    /// Waits for the batches being made.
    ~Prefetcher();

    /// The next batch in order, or what making it threw.
    LoadedBatch take();

private:
    class Makers;

    Make make_;
    std::int64_t next_;
    pid_t process_;
    std::unique_ptr<Makers> makers_;
};

}  // namespace tilegrad::detail
