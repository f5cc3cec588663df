// How many workers there are, and which cores they run on.
#include <sched.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "support/testing.hpp"
#include "tilegrad/backends/cpu/tiles/thread_pool.hpp"
#include "tilegrad/framework/device/affinity.hpp"
#include "tilegrad/framework/device/cpu_quota.hpp"
#include "tilegrad/framework/format.hpp"
#include "tilegrad/ops/linear/matmul.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
namespace fs = std::filesystem;

namespace {

cpu_set_t allowed_cores() {
    cpu_set_t cores{};
    sched_getaffinity(0, sizeof cores, &cores);
    return cores;
}

/// The cores that each of two workers may use.
std::array<cpu_set_t, 2> cores_of_workers() {
    std::array<cpu_set_t, 2> cores{};
    std::atomic<int> arrived = 0;
    detail::share_work(2, [&](int worker) {
        matmul(ones({256, 256}), ones({256, 256}));  // An op must not move the thread.
        cores[worker] = allowed_cores();
        for (++arrived; arrived < 2;) std::this_thread::yield();
    });
    return cores;
}

}  // namespace

// OpenMP reads its variables before `main`, so the next test runs this one in a process of its own.
TEST_CASE("pinned", "[.]") {
    const int all = std::stoi(std::getenv("ALL_CORES"));
    CHECK(detail::usable_cores() == all);
    auto [first, second] = cores_of_workers();
    CHECK(CPU_COUNT(&first) == 1);
    CHECK(CPU_COUNT(&second) == 1);
    CHECK(CPU_EQUAL(&first, &second) == (all == 1));

    cpu_set_t unpinned{};
    std::thread([&] {
        detail::unpin_thread();
        unpinned = allowed_cores();
    }).join();
    CHECK(CPU_COUNT(&unpinned) == all);
    const int quota = detail::cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup").value_or(all);
    CHECK(Device().options().workers == (std::getenv("OMP_NUM_THREADS") != nullptr ? 2 : std::min(all, quota)));
}

TEST_CASE("where OpenMP pins the first thread, each worker gets a core of its own") {
    const cpu_set_t all = allowed_cores();
    for (const char* variables : {"OMP_PROC_BIND=close OMP_NUM_THREADS=2", "OMP_PROC_BIND=spread",
                                  "OMP_PROC_BIND=true", "OMP_PLACES=threads"}) {
        INFO(variables);
        const std::string command = fmt::format("env -u OMP_NUM_THREADS {} ALL_CORES={} '{}' pinned", variables,
                                                CPU_COUNT(&all), fs::read_symlink("/proc/self/exe").string());
        CHECK(std::system(command.c_str()) == 0);  // NOLINT(bugprone-command-processor)
    }
}

TEST_CASE("otherwise no worker is pinned") {
    const cpu_set_t all = allowed_cores();
    for (const cpu_set_t& cores : cores_of_workers()) CHECK(CPU_EQUAL(&cores, &all));
}

TEST_CASE("the CPU controller of cgroup version 1 is found under any of its names") {
    const std::string mount = GENERATE("cpu,cpuacct", "cpuacct,cpu", "cpu");
    const TemporaryFolder root;
    for (const std::string& folder : {mount, std::string("cpuset,memory")}) {
        fs::create_directories(root / folder / "job");
        std::ofstream(root / folder / "job/cpu.cfs_quota_us") << (folder == mount ? "250000\n" : "100000\n");
        std::ofstream(root / folder / "job/cpu.cfs_period_us") << "100000\n";
    }
    std::ofstream(root / "membership") << "5:cpuset,memory:/job\n4:cpuacct,cpu:/job\n0::/\n";
    CHECK(detail::cpu_quota(root / "membership", root.path()) == 3);
}
