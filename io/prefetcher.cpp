#include "tilegrad/io/prefetcher.hpp"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <vector>

#include "tilegrad/framework/device/affinity.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {

/// The threads, and a ring of places for their batches. They allocate only inside `make`, where they may throw.
class Prefetcher::Makers {
public:
    Makers(const Make& make, std::int64_t first, std::int64_t end, int ahead, int workers)
        : make_(make),
          next_to_make_(first),
          next_to_take_(first),
          end_(end),
          ring_(std::min<std::int64_t>(ahead, end - first)) {
        try {
            for (int i = 0; i < workers; ++i) {
                threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
            }
        } catch (const std::system_error& error) {
            fail("DataLoader", "cannot start thread {} of {}: {}; ask for fewer workers, or set prefetch to 0",
                 threads_.size() + 1, workers, error.what());
        }
    }

    LoadedBatch take() {
        std::unique_lock lock(mutex_);
        std::optional<Outcome>& place = place_of(next_to_take_);
        changed_.wait(lock, [&] { return place.has_value(); });
        Outcome outcome = *std::exchange(place, std::nullopt);
        ++next_to_take_;
        lock.unlock();
        changed_.notify_all();
        if (outcome.failure) std::rethrow_exception(outcome.failure);
        return std::move(outcome.batch);
    }

private:
    struct Outcome {
        LoadedBatch batch;
        std::exception_ptr failure;
    };

    std::optional<Outcome>& place_of(std::int64_t number) { return ring_[number % std::ssize(ring_)]; }

    Outcome attempt(std::int64_t number) const {
        try {
            return {.batch = make_(number)};
        } catch (...) {
            return {.failure = std::current_exception()};
        }
    }

    void work(const std::stop_token& stop) {
        unpin_thread();
        std::unique_lock lock(mutex_);
        while (true) {
            changed_.wait(lock, stop, [&] { return next_to_make_ < next_to_take_ + std::ssize(ring_); });
            if (stop.stop_requested() || next_to_make_ >= end_) return;
            const std::int64_t number = next_to_make_++;
            lock.unlock();
            Outcome outcome = attempt(number);
            lock.lock();
            place_of(number) = std::move(outcome);
            changed_.notify_all();
        }
    }

    const Make& make_;
    std::int64_t next_to_make_;
    std::int64_t next_to_take_;
    std::int64_t end_;
    std::mutex mutex_;
    std::condition_variable_any changed_;
    std::vector<std::optional<Outcome>> ring_;
    std::vector<std::jthread> threads_;  ///< Last, so that they stop before the rest is destroyed.
};

Prefetcher::Prefetcher(Make make, std::int64_t first, std::int64_t end, int ahead, int workers)
    : make_(std::move(make)),
      next_(first),
      process_(getpid()),
      makers_(std::make_unique<Makers>(make_, first, end, ahead, workers)) {}

Prefetcher::~Prefetcher() {
    // Joining the parent's threads would never end.
    if (process_ != getpid()) std::ignore = makers_.release();
}

LoadedBatch Prefetcher::take() {
    const std::int64_t number = next_++;
    return process_ == getpid() ? makers_->take() : make_(number);
}

}  // namespace tilegrad::detail
