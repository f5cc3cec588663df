#include "tilegrad/backends/cpu/tiles/thread_pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <new>
#include <thread>
#include <utility>
#include <vector>

#include "tilegrad/framework/device/affinity.hpp"

namespace tilegrad::detail {
namespace {

/// Longer than the gap between two ops of a step, since waking a sleeper takes as long as a small op.
constexpr std::chrono::microseconds spin_time{500};

/// Spins until `is_ready`, or for `spin_time`. It yields, in case the thread that it waits for needs this core.
template <class Condition>
bool spin_until(const Condition& is_ready) {
    const auto deadline = std::chrono::steady_clock::now() + spin_time;
    do {
        for (int i = 0; i < 256; ++i) {
            if (is_ready()) return true;
#if defined(__x86_64__)
            __builtin_ia32_pause();
#endif
        }
        std::this_thread::yield();
    } while (std::chrono::steady_clock::now() < deadline);
    return false;
}

/// The core that this thread is on, or -1.
int current_core() {
#if defined(__linux__)
    return sched_getcpu();
#else
    return -1;
#endif
}

/// Moves this thread off `core`, without pinning it. Linux wakes a thread beside its waker, and may take a second
/// to part the two. On a full machine no core is better, so it tries only now and then.
void leave_core([[maybe_unused]] int core) {
#if defined(__linux__)
    thread_local std::chrono::steady_clock::time_point next_try;
    const auto now = std::chrono::steady_clock::now();
    cpu_set_t allowed;
    if (core < 0 || now < next_try || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    next_try = now + std::chrono::milliseconds(10);
    cpu_set_t others = allowed;
    CPU_CLR(core, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
#endif
}

/// Set on the pool's threads, and on a caller while it shares work, so that a launch inside a kernel stays on its
/// thread.
constinit thread_local bool is_working = false;

class ThreadPool {
public:
    ThreadPool() = default;
    ThreadPool(const ThreadPool&) = delete;
    ThreadPool& operator=(const ThreadPool&) = delete;
    ~ThreadPool() {
        stopping_ = true;
        wake_all();
        for (std::thread& thread : threads_) thread.join();
    }

    void run(int workers, void (*job)(const void*, int), const void* context) {
        start_threads(workers - 1);
        job_ = {job, context, workers};
        callers_core_ = current_core();
        size_.store(static_cast<int>(threads_.size()) + 1, std::memory_order_relaxed);
        active_ = open;
        wake_all();
        job(context, 0);
        active_ -= open;
        if (spin_until([this] { return active_ == 0; })) return;
        for (std::uint32_t inside = active_; inside != 0; inside = active_) active_.wait(inside);
    }

private:
    static constexpr std::uint32_t open = 1U << 30U;

    void start_threads(int count) {
        try {
            while (std::ssize(threads_) < count) {
                threads_.emplace_back(&ThreadPool::worker_loop, this, static_cast<int>(threads_.size()) + 1,
                                      generation_.load());
            }
        } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the threads that exist do the work
        }
    }

    void wake_all() {
        ++generation_;
        generation_.notify_all();
    }

    void worker_loop(int worker, std::uint32_t seen) {
        is_working = true;
        int pinned_among = 0;
        for (bool was_needed = true; !stopping_;) {
            if (!was_needed || !spin_until([&] { return generation_ != seen; })) generation_.wait(seen);
            seen = generation_;
            if (const int size = size_; std::exchange(pinned_among, size) != size)
                pin_worker(worker, size, callers_core_);
            if (const int core = current_core(); core == callers_core_) leave_core(core);
            if (!try_join()) continue;
            was_needed = worker < job_.workers;
            if (was_needed) job_.call(job_.context, worker);
            if (--active_ == 0) active_.notify_one();
        }
    }

    bool try_join() {
        std::uint32_t state = active_;
        while (state >= open && !active_.compare_exchange_weak(state, state + 1)) {
        }
        return state >= open;
    }

    struct Job {
        void (*call)(const void*, int) = nullptr;
        const void* context = nullptr;
        int workers = 0;
    };

    std::atomic<std::uint32_t> generation_ = 0;  ///< Goes up with each job.
    std::atomic<std::uint32_t> active_ = 0;  ///< The threads that are in the job, plus `open` while more may join.
    std::atomic<int> callers_core_ = -1;
    std::atomic<int> size_ = 0;  ///< The threads and their caller.
    std::atomic<bool> stopping_ = false;
    Job job_;
    std::vector<std::thread> threads_;
};

constinit thread_local ThreadPool* pool = nullptr;

/// A forked process has the pool's memory, but none of its threads, so it starts another.
[[maybe_unused]] const bool forgets_pool_in_forks = pthread_atfork(nullptr, nullptr, [] { pool = nullptr; }) == 0;

/// False if there is no memory for a pool.
bool has_pool() {
    struct Shutdown {
        ~Shutdown() {
            is_working = true;  // Whatever this thread still launches as it ends, it does alone.
            delete std::exchange(pool, nullptr);
        }
    };
    if (pool != nullptr) return true;
    thread_local const Shutdown shutdown;
    pool = new (std::nothrow) ThreadPool;
    return pool != nullptr;
}

}  // namespace

void share_work(int workers, void (*job)(const void* context, int worker), const void* context) {
    if (workers == 1 || is_working || !has_pool()) return job(context, 0);
    struct Working {
        Working() { is_working = true; }
        ~Working() { is_working = false; }
    } const working;
    pool->run(workers, job, context);
}

}  // namespace tilegrad::detail
