#include <atomic>
#include <fstream>
#include <mutex>
#include <set>
#include <thread>

#include "support/testing.hpp"
#include "tilegrad/framework/device/cpu_quota.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/memory.hpp"
#include "tilegrad/framework/record/call_record.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

/// y[i] = x[i] + x[i + 1] + x[i + 2], by a kernel that claims to read `declared` of them.
Tensor sum_of_three(const Tensor& x, std::int64_t declared = 3) {
    Tensor y = empty({x.numel() - 2});
    launch({.name = "sum_of_three",
            .space = {{y.numel()}},
            .operands = {reads(x, {Reach::window(0, 1, 0, declared)}), writes(y)}},
           [](const Block& block) {
               const View& in = block.views[0];
               for (auto i = block.ranges[0].begin; i < block.ranges[0].end; ++i) {
                   block.views[1].at<float>(i) = in.at<float>(i) + in.at<float>(i + 1) + in.at<float>(i + 2);
               }
           });
    return y;
}

/// The sums of the columns of a matrix, in stages that follow each other or run side by side.
Tensor column_sums(const Tensor& x, bool side_by_side) {
    Tensor y = empty({x.size(1)});
    launch({.name = "column_sums",
            .space = {{.length = x.size(0), .summed = true}, {x.size(1)}},
            .operands = {reads(x), (side_by_side ? sums : writes)(y, {Reach::along(1)})}},
           [](const Block& block) {
               for (auto j = block.ranges[1].begin; j < block.ranges[1].end; ++j) {
                   float total = 0;
                   for (auto i = block.ranges[0].begin; i < block.ranges[0].end; ++i)
                       total += block.views[0].at<float>(i, j);
                   auto& result = block.views[1].at<float>(j);
                   result = block.first ? total : result + total;
               }
           });
    return y;
}

struct LastLaunch : detail::CallRecorder {
    LastLaunch() : CallRecorder(Mode::Watch) {}
    void record(detail::RecordedCall& call) override { tiles = call.launches.back().tiles; }
    std::vector<detail::TileUse> tiles;
};

}  // namespace

TEST_CASE("a stencil gives the same values on any device") {
    const Tensor x = randint(-99, 99, {200'003}, DType::Float32);
    const auto values = x.to_vector<double>();
    std::vector<double> expected;
    for (std::size_t i = 2; i < values.size(); ++i) expected.push_back(values[i - 2] + values[i - 1] + values[i]);
    const DeviceScope scope(Device({.tiles = GENERATE(1, 7, 1472),
                                    .tile_memory = 65536,
                                    .workers = GENERATE(1, 3),
                                    .isolated = GENERATE(false, true)}));
    CHECK(has_values(sum_of_three(x), expected));
    CHECK(has_values(sum_of_three(strided_copy(x)), expected));
}

TEST_CASE("staged sums are right, and keep their bits for any tiles and workers") {
    const bool side_by_side = GENERATE(false, true);
    const bool isolated = GENERATE(false, true);
    const Tensor x = randn({30'000, 9});
    const Tensor integers = randint(-99, 99, x.shape(), DType::Float32);
    const auto values = integers.to_vector<double>();
    std::vector<double> expected(9);
    for (std::size_t i = 0; i < values.size(); ++i) expected[i % 9] += values[i];
    const auto on = [&](int tiles, int workers) {
        const DeviceScope scope(Device({tiles, 65536, workers, isolated}));
        CHECK(has_values(column_sums(zeros({0, 2}), side_by_side), {0, 0}));
        CHECK(has_values(column_sums(integers, side_by_side), expected));
        return column_sums(x, side_by_side);
    };
    const Tensor serial = on(1, 1);
    CHECK(same_bits(on(7, 2), serial));
    CHECK(same_bits(on(1472, 3), serial));
}

TEST_CASE("isolation shows a halo that is too small") {
    const Tensor x = randn({50'000});
    const Tensor right = sum_of_three(x);
    CHECK(same_bits(sum_of_three(x, 2), right));
    const DeviceScope scope(Device({.tile_memory = 65536, .isolated = true}));
    CHECK(same_bits(sum_of_three(x, 3), right));
    CHECK_FALSE(same_bits(sum_of_three(x, 2), right));
}

TEST_CASE("isolation stops a write outside the box") {
    const DeviceScope scope(Device({.isolated = true}));
    const Tensor y = empty({8});
    CHECK_FAILS(launch({.name = "overrun", .space = {{8}}, .operands = {writes(y)}},
                       [](const Block& block) { block.views[0].at<float>(8) = 1; }),
                "overrun", "outside", "operand 0");
}

TEST_CASE("an isolated tile never holds more than its memory, scratch included") {
    const DeviceScope scope(Device({.tiles = 7, .tile_memory = 65536, .isolated = true}));
    const Tensor y = empty({4000});
    LastLaunch last;
    launch({.name = "hungry",
            .space = {{4000}},
            .operands = {writes(y)},
            .scratch = [](const Shape& block) { return 1000 * block[0]; }},
           [](const Block& block) { std::fill_n(block.scratch, 1000 * block.ranges[0].size(), std::byte{}); });
    CHECK(last.tiles.size() == 7);
    std::size_t written = 0;
    for (const auto& tile : last.tiles) {
        CHECK(tile.peak_bytes <= 65536);
        CHECK(tile.peak_bytes > 32768);
        written += tile.bytes_out;
    }
    CHECK(written == 16000);
}

TEST_CASE("work that cannot fit fails before anything runs") {
    const Tensor y = empty({100'000});
    const DeviceScope scope(Device({.tile_memory = 65536, .isolated = true}));
    bool ran = false;
    CHECK_FAILS(launch({.name = "uncut", .space = {Axis::whole(100'000)}, .operands = {writes(y)}},
                       [&](const Block&) { ran = true; }),
                "uncut", "400000 bytes", "65536");
    CHECK_FALSE(ran);
}

TEST_CASE("work that is stated wrongly is refused") {
    const Tensor y = empty({4});
    const auto nothing = [](const Block&) {};
    CHECK_FAILS(launch({.name = "race", .space = {{1'000'000}}, .operands = {writes(y, {Reach::all()})}}, nothing),
                "race", "same box");
    CHECK_FAILS(launch({.name = "lost", .space = {{4}}, .operands = {writes(y, {Reach::along(1)})}}, nothing),
                "lost", "axis 1");
    CHECK_FAILS(
        launch({.name = "long", .space = {{4}}, .operands = {writes(y, {Reach::along(0), Reach::all()})}}, nothing),
        "long", "the size of its box is 2; expected 1");
    CHECK_FAILS(Device({.tiles = -1}), "Device", "-1 tiles");
}

TEST_CASE("small work stays on the calling thread, and large work reaches every worker") {
    const DeviceScope scope(Device({.workers = 2}));
    std::mutex mutex;
    std::set<std::thread::id> threads;
    const auto note_thread = [&] {
        const std::lock_guard lock(mutex);
        threads.insert(std::this_thread::get_id());
        return threads.size();
    };
    launch({.name = "small", .space = {{1000}}}, [&](const Block&) { note_thread(); });
    CHECK(threads == std::set{std::this_thread::get_id()});
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    launch({.name = "large", .space = {{10'000'000}}}, [&](const Block&) {
        while (note_thread() < 2 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    });
    CHECK(threads.size() == 2);
}

TEST_CASE("an exception from a kernel reaches the caller and leaves the device usable") {
    const DeviceScope scope(Device({.workers = 2, .isolated = GENERATE(false, true)}));
    const Tensor y = empty({4});
    const std::size_t live = memory_stats().live_bytes;
    const Work work{
        .name = "throws", .space = {{.length = 10'000'000, .summed = true}}, .operands = {sums(y, {Reach::all()})}};
    CHECK_THROWS_AS(launch(work, [](const Block&) { throw std::domain_error("no"); }), std::domain_error);
    CHECK(memory_stats().live_bytes == live);
    CHECK(has_values(column_sums(ones({100'000, 2}), true), {100'000, 100'000}));
}

TEST_CASE("a container's CPU limit is read from its control groups") {
    const TemporaryFolder root;
    const auto write = [&](const std::string& name, const std::string& text) {
        std::filesystem::create_directories((root / name).parent_path());
        std::ofstream(root / name) << text;
    };
    const auto quota = [&](const std::string& membership) {
        write("membership", membership);
        return detail::cpu_quota(root / "membership", root.path());
    };
    write("pod/job/cpu.max", "max 100000\n");
    CHECK_FALSE(quota("0::/pod/job\n").has_value());
    write("pod/cpu.max", "250000 100000\n");
    CHECK(quota("0::/pod/job\n") == 3);
    write("cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    CHECK(quota("5:cpuset:/pod\n4:cpu,cpuacct:/docker/unseen\n") == 1);
}
