#pragma once

#include <pthread.h>

#include <mutex>

namespace tilegrad::detail {

/// Holds the one mutex of `Owner`, a cache that all threads share. Do not nest two of them.
///
/// A fork waits for the mutex, since the child would otherwise find it locked by a thread that it does not have.
template <class Owner>
class ProcessLock {
public:
    ProcessLock() {
        static_cast<void>(guards_forks_);
        lock();
    }
    ProcessLock(const ProcessLock&) = delete;
    ProcessLock& operator=(const ProcessLock&) = delete;
    ~ProcessLock() { unlock(); }

private:
    static void lock() { mutex_.lock(); }
    static void unlock() { mutex_.unlock(); }

    static constinit inline std::mutex mutex_;
    static inline const bool guards_forks_ = pthread_atfork(lock, unlock, unlock) == 0;
};

}  // namespace tilegrad::detail
