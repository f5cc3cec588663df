// Memory stays within the limits of docs/limits.md.
#include <unistd.h>

#include <fstream>
#include <future>
#include <iostream>

#include "robustness/trainer.hpp"
#include "robustness/watched_heap.hpp"
#include "support/testing.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

constexpr std::int64_t mebibyte = 1 << 20;

std::int64_t resident_bytes() {
    std::int64_t all = 0;
    std::int64_t resident = 0;
    std::ifstream("/proc/self/statm") >> all >> resident;
    return resident * sysconf(_SC_PAGESIZE);
}

/// The bytes that `action` leaves on the heap of a thread that started with empty caches.
std::int64_t bytes_kept_by(const std::function<void()>& action) {
    const auto measure = [&] {
        settled_heap_blocks();
        const std::int64_t before = heap_bytes();
        action();
        return heap_bytes() - before;
    };
    return std::async(std::launch::async, measure).get();
}

/// A step on images of a new size, made by a resize of a new kind. Now and then there is a large product.
void step_with_new_shapes(Trainer& trainer, std::int64_t longest) {
    const auto draws = randint(0, 1 << 30, {9}).to_vector<std::int64_t>();
    const auto between = [&](int draw, std::int64_t low, std::int64_t high) {
        return low + draws[draw] % (high - low);
    };
    const std::int64_t count = between(0, 1, 5);
    const Tensor photos = rand({count, 3, between(1, 2, 2 * longest), between(2, 2, 2 * longest)});
    const auto mode = between(3, 0, 2) == 0 ? Interpolation::Linear : Interpolation::Cubic;
    const Ints size{between(4, 4, longest), between(5, 4, longest)};
    const Tensor images = interpolate(photos, {.size = size, .mode = mode, .antialias = true});
    trainer.step(images, randint(0, 5, {count}));
    if (between(6, 0, 16) != 0) return;
    const Tensor matrix = ones({between(7, 96, 8 * longest), between(8, 96, 8 * longest)});
    matmul(matrix, transpose(matrix, 0, 1));
}

struct Usage {
    std::int64_t most_heap_bytes = 0;
    std::int64_t most_resident_bytes = 0;
    std::int64_t settled_blocks = 0;
};

Usage usage_over(std::int64_t steps, Trainer& trainer, std::int64_t longest) {
    Usage usage;
    for (std::int64_t step = 0; step < steps; ++step) {
        step_with_new_shapes(trainer, longest);
        usage.most_heap_bytes = std::max(usage.most_heap_bytes, heap_bytes());
        if (step % 64 == 0) usage.most_resident_bytes = std::max(usage.most_resident_bytes, resident_bytes());
    }
    return usage;
}

/// The blocks on the heap once the workers are there.
std::int64_t blocks_once_warm(Trainer& trainer) {
    usage_over(20, trainer, 20);
    matmul(ones({200, 200}), ones({200, 200}));
    return settled_heap_blocks();
}

/// The blocks' caches, the tables' cache, and room for a model.
constexpr std::int64_t most_heap_bytes = (4 + 64 + 64 + 4) * mebibyte;

}  // namespace

TEST_CASE("steps with changing shapes leave nothing behind but what the caches hold") {
    const DeviceScope scope(Device({.workers = 2}));
    Trainer trainer(1);
    const std::int64_t blocks = blocks_once_warm(trainer);
    const Usage usage = usage_over(500, trainer, 20);
    const std::int64_t leaked = settled_heap_blocks() - blocks;
    CHECK(leaked == 0);
    CHECK(usage.most_heap_bytes < most_heap_bytes);
}

// It takes minutes, so it runs only when asked for: bounds_test [long]
TEST_CASE("100,000 steps with changing shapes keep the heap and resident memory flat", "[.long]") {
    Trainer trainer(1);
    const std::int64_t blocks = blocks_once_warm(trainer);
    std::vector<Usage> tenths;
    for (int tenth = 1; tenth <= 10; ++tenth) {
        const Usage usage = tenths.emplace_back(usage_over(10'000, trainer, 64));
        std::cout << tenth << "0,000 steps: at most " << usage.most_heap_bytes / mebibyte << " MiB on the heap, "
                  << usage.most_resident_bytes / mebibyte << " MiB resident\n"
                  << std::flush;
    }
    const Usage first = tenths.front();
    const Usage last = tenths.back();
    tenths = std::vector<Usage>();
    const std::int64_t leaked = settled_heap_blocks() - blocks;
    CHECK(leaked == 0);
    CHECK(last.most_heap_bytes < most_heap_bytes);
    CHECK(last.most_resident_bytes < first.most_resident_bytes + 32 * mebibyte);
}

TEST_CASE("the caches of blocks keep to their limits") {
    const auto hold_then_free = [](std::int64_t count, std::int64_t bytes) {
        Tensors held;
        for (std::int64_t i = 0; i < count; ++i) held.push_back(empty({bytes}, DType::UInt8));
    };
    // malloc rounds each block up a little.
    CHECK(bytes_kept_by([&] { hold_then_free(2000, 16000); }) < 4 * mebibyte + mebibyte / 8);
    CHECK(bytes_kept_by([&] { hold_then_free(4000, 36000); }) < std::int64_t{2} * 4000 * 36000);
    const auto sizes_in_turn = [&] {
        for (std::int64_t bytes = 40000; bytes < 16 * mebibyte; bytes += bytes / 8) hold_then_free(1, bytes);
    };
    CHECK(bytes_kept_by(sizes_in_turn) < 64 * mebibyte + 16 * mebibyte);
}

TEST_CASE("the cache of resize tables keeps to its limits") {
    const auto resize_to = [](std::int64_t first, std::int64_t count) {
        for (std::int64_t length = first; length < first + count; ++length) {
            interpolate(ones({1, 1, 7}), {.size = {length}, .mode = Interpolation::Cubic});
        }
        release_cached_memory();
    };
    // Each of these tables takes 5.2 MB.
    const std::int64_t few_large = bytes_kept_by([&] { resize_to(150'000, 16); });
    CHECK(few_large > 32 * mebibyte);
    CHECK(few_large < 64 * mebibyte);
    const std::int64_t blocks = settled_heap_blocks();
    resize_to(8, 600);
    // A table and its lanes are a dozen blocks.
    CHECK(heap_blocks() - blocks < 128 * 12);
}

TEST_CASE("a thread keeps little of a very long or very wide tape") {
    const auto long_tape = [] {
        Tape tape;
        Tensor y = ones({1}).set_requires_grad();
        for (int i = 0; i < 100'000; ++i) y = y + ones({1}).set_requires_grad();
        tape.backward(y);
        release_cached_memory();
    };
    CHECK(bytes_kept_by(long_tape) < 8 * mebibyte + 5 * mebibyte);
    const auto wide_op = [] {
        const auto first = [](const Tensors& x) { return x[0]; };
        const Tape tape;
        custom_op("first", Function(first), nullptr)(Tensors(100'000, ones({1}).set_requires_grad()));
    };
    CHECK(bytes_kept_by(wide_op) < mebibyte);
}

TEST_CASE("one tape around a loop stays small, even after an op that no pass reaches") {
    const Tensor w = full({2}, 3).set_requires_grad();
    Tape tape;
    const Tensor stray = sum(w * w);
    Tensor old;
    const auto steps = [&](int count) {
        for (int i = 0; i < count; ++i) {
            old = w * w;
            tape.backward(sum(old * w));
        }
        return heap_bytes();
    };
    const std::int64_t early = steps(10);
    const std::int64_t late = steps(2000);
    CHECK(late - early < 4096);
    CHECK(has_values(w.grad(), {27 * 2010, 27 * 2010}));
    // A freed op's result is not taken for that of the op which has its place now.
    const Tensor fresh = w * 5;
    CHECK(!tape.recorded(old));
    CHECK_FAILS(tape.backward(sum(old * w)), "an earlier pass has freed");
    CHECK(has_values(tape.gradient(sum(fresh), {w})[0], {5, 5}));
    CHECK(has_values(tape.gradient(stray, {w})[0], {6, 6}));
}

TEST_CASE("a profiler stops growing at its limit of events") {
    const Profiler profiler({.most_events = 100});
    const auto bytes_after_ops = [] {
        for (std::int64_t length = 1; length <= 500; ++length) tanh(ones({length}));
        release_cached_memory();
        return heap_bytes();
    };
    const std::int64_t early = bytes_after_ops();
    const std::int64_t late = bytes_after_ops();
    CHECK(late == early);
}
