// Which cores our threads may use.
//
// With OMP_PROC_BIND, OMP_PLACES or GOMP_CPU_AFFINITY, OpenMP pins the first thread to one place before `main`
// starts. Every new thread inherits that, so ours have to move.
#pragma once

namespace tilegrad::detail {

/// The number of cores that workers can run on.
int usable_cores();

/// Moves this thread to the place that OpenMP would give thread `worker` in a team of `workers`, whose first thread
/// is on `first_core`. Does nothing unless OpenMP pins threads.
void pin_worker(int worker, int workers, int first_core);

/// Lets this thread, which is no worker, run on all of OpenMP's places.
void unpin_thread();

}  // namespace tilegrad::detail
