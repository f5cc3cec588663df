// The threads that help a calling thread with its launches.
#pragma once

namespace tilegrad::detail {

/// Calls `job(context, 0)` here, and offers `job(context, 1)` ... `job(context, workers - 1)` to other threads.
///
/// A thread that has not started by the time the caller is done is not waited for, so call 0 must be able to do all
/// the work. That is what keeps a busy machine from stalling every op. `job` may not throw.
void share_work(int workers, void (*job)(const void* context, int worker), const void* context);

template <class Job>
void share_work(int workers, const Job& job) {
    share_work(workers, [](const void* context, int worker) { (*static_cast<const Job*>(context))(worker); }, &job);
}

}  // namespace tilegrad::detail
