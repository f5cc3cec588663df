#include "tilegrad/framework/device/affinity.hpp"

#include <dlfcn.h>
#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <thread>

namespace tilegrad::detail {

#if defined(__linux__)
namespace {

/// A function of the OpenMP library that pinned the process. A program built with Clang has two if another library
/// brings GCC's, and Clang's then knows only the one place that GCC's left it.
template <class Function>
Function* of_pinning_library(Function* linked, const char* name) {
    static void* const library = dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void* found = library != nullptr ? dlsym(library, name) : nullptr;
    return found != nullptr ? reinterpret_cast<Function*>(found) : linked;
}
#define TILEGRAD_OPENMP(function) of_pinning_library(function, #function)

/// None unless OpenMP pins threads.
int place_count() {
    // Asked once, since Clang's OpenMP sets up a team for each thread that calls it.
    static const int count =
        TILEGRAD_OPENMP(omp_get_proc_bind)() == omp_proc_bind_false ? 0 : TILEGRAD_OPENMP(omp_get_num_places)();
    return count;
}

/// The cores of the places from `first` up to `end`.
cpu_set_t cores_of(int first, int end) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    int numbers[CPU_SETSIZE];
    for (int place = first; place < end; ++place) {
        const int count = TILEGRAD_OPENMP(omp_get_place_num_procs)(place);
        if (count > CPU_SETSIZE) continue;
        TILEGRAD_OPENMP(omp_get_place_proc_ids)(place, numbers);
        for (int i = 0; i < count; ++i) CPU_SET(numbers[i], &cores);
    }
    return cores;
}

int place_of(int core, int places) {
    for (int place = 0; core >= 0 && place < places; ++place) {
        if (const cpu_set_t cores = cores_of(place, place + 1); CPU_ISSET(core, &cores)) return place;
    }
    return 0;
}

void move_to(const cpu_set_t& cores) {
    omp_get_max_threads();  // Clang's OpenMP pins a thread on its first call, which would undo this later.
    sched_setaffinity(0, sizeof cores, &cores);
}

}  // namespace

int usable_cores() {
    cpu_set_t cores = cores_of(0, place_count());
    if (CPU_COUNT(&cores) > 0 || sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
    return static_cast<int>(std::thread::hardware_concurrency());
}

void pin_worker(int worker, int workers, int first_core) {
    const int places = place_count();
    if (places == 0) return;
    const omp_proc_bind_t policy = TILEGRAD_OPENMP(omp_get_proc_bind)();
    const int stride = policy == omp_proc_bind_spread ? std::max(places / workers, 1) : 1;
    constexpr auto primary = static_cast<omp_proc_bind_t>(2);  // Older libraries have another name for it.
    const int place = (place_of(first_core, places) + (policy == primary ? 0 : worker * stride)) % places;
    move_to(cores_of(place, place + 1));
}

void unpin_thread() {
    if (const int places = place_count(); places > 0) move_to(cores_of(0, places));
}
#else
int usable_cores() { return static_cast<int>(std::thread::hardware_concurrency()); }
void pin_worker(int /*worker*/, int /*workers*/, int /*first_core*/) {}
void unpin_thread() {}
#endif

}  // namespace tilegrad::detail
