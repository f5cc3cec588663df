#include "tilegrad/framework/device/workers.hpp"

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
constexpr std::chrono::microseconds patience{500};

/// Spins until `is_ready`, or for `patience`. It yields, in case the thread that it waits for needs this core.
template <class Condition>
bool spin_until(const Condition& is_ready) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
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

/// Set on helpers, and on a caller while it shares work, so that a launch inside a kernel stays on its thread.
constinit thread_local bool is_working = false;

class Crew {
public:
    Crew() = default;
    Crew(const Crew&) = delete;
    Crew& operator=(const Crew&) = delete;
    ~Crew() {
        stopping_ = true;
        announce();
        for (std::thread& helper : helpers_) helper.join();
    }

    void run(int workers, void (*job)(const void*, int), const void* context) {
        hire(workers - 1);
        job_ = {job, context, workers};
        callers_core_ = current_core();
        size_.store(static_cast<int>(helpers_.size()) + 1, std::memory_order_relaxed);
        door_ = open;
        announce();
        job(context, 0);
        door_ -= open;
        if (spin_until([this] { return door_ == 0; })) return;
        for (std::uint32_t inside = door_; inside != 0; inside = door_) door_.wait(inside);
    }

private:
    static constexpr std::uint32_t open = 1U << 30U;

    void hire(int count) {
        try {
            while (std::ssize(helpers_) < count) {
                helpers_.emplace_back(&Crew::help, this, static_cast<int>(helpers_.size()) + 1, round_.load());
            }
        } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): those who are there do the work
        }
    }

    void announce() {
        ++round_;
        round_.notify_all();
    }

    void help(int worker, std::uint32_t seen) {
        is_working = true;
        int pinned_among = 0;
        for (bool was_needed = true; !stopping_;) {
            if (!was_needed || !spin_until([&] { return round_ != seen; })) round_.wait(seen);
            seen = round_;
            if (const int size = size_; std::exchange(pinned_among, size) != size)
                pin_worker(worker, size, callers_core_);
            if (const int core = current_core(); core == callers_core_) leave_core(core);
            if (!enter()) continue;
            was_needed = worker < job_.workers;
            if (was_needed) job_.call(job_.context, worker);
            if (--door_ == 0) door_.notify_one();
        }
    }

    bool enter() {
        std::uint32_t state = door_;
        while (state >= open && !door_.compare_exchange_weak(state, state + 1)) {
        }
        return state >= open;
    }

    struct Job {
        void (*call)(const void*, int) = nullptr;
        const void* context = nullptr;
        int workers = 0;
    };

    std::atomic<std::uint32_t> round_ = 0;  ///< Goes up with each job.
    std::atomic<std::uint32_t> door_ = 0;   ///< The helpers inside the job, plus `open` while more may enter.
    std::atomic<int> callers_core_ = -1;
    std::atomic<int> size_ = 0;  ///< The helpers and their caller.
    std::atomic<bool> stopping_ = false;
    Job job_;
    std::vector<std::thread> helpers_;
};

constinit thread_local Crew* crew = nullptr;

/// A forked process has the crew's memory, but none of its threads, so it hires another.
[[maybe_unused]] const bool forgets_crew_in_forks = pthread_atfork(nullptr, nullptr, [] { crew = nullptr; }) == 0;

/// False if there is no memory for a crew.
bool has_crew() {
    struct Dismissal {
        ~Dismissal() {
            is_working = true;  // Whatever this thread still launches as it ends, it does alone.
            delete std::exchange(crew, nullptr);
        }
    };
    if (crew != nullptr) return true;
    thread_local const Dismissal dismissal;
    crew = new (std::nothrow) Crew;
    return crew != nullptr;
}

}  // namespace

void share_work(int workers, void (*job)(const void* context, int worker), const void* context) {
    if (workers == 1 || is_working || !has_crew()) return job(context, 0);
    struct Working {
        Working() { is_working = true; }
        ~Working() { is_working = false; }
    } const working;
    crew->run(workers, job, context);
}

}  // namespace tilegrad::detail
