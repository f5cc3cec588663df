#include "tilegrad/io/prefetcher.hpp"

namespace tilegrad::detail {

Prefetcher::Prefetcher(std::function<Batch(std::int64_t)> make, std::int64_t first, std::int64_t end, int ahead,
                       int workers)
    : make_(std::move(make)), next_to_make_(first), next_to_take_(first), end_(end), ahead_(ahead) {
    for (int i = 0; i < workers; ++i) threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

Batch Prefetcher::take() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return made_.contains(next_to_take_); });
    auto entry = made_.extract(next_to_take_++);
    lock.unlock();
    changed_.notify_all();
    return entry.mapped().get();
}

void Prefetcher::work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (true) {
        changed_.wait(lock, stop, [&] { return next_to_make_ < next_to_take_ + ahead_; });
        if (stop.stop_requested() || next_to_make_ >= end_) return;
        const std::int64_t number = next_to_make_++;
        lock.unlock();
        std::packaged_task<Batch()> task([&] { return make_(number); });
        task();
        lock.lock();
        made_.emplace(number, task.get_future());
        changed_.notify_all();
    }
}

}  // namespace tilegrad::detail
