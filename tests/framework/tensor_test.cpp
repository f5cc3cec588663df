#include <cmath>
#include <random>
#include <span>
#include <sstream>
#include <thread>

#include "support/testing.hpp"
#include "tilegrad/framework/memory.hpp"
#include "tilegrad/framework/segment_cache.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/shape/views.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

constexpr DType all_dtypes[] = {DType::Bool,    DType::UInt8,    DType::Int8,    DType::Int32,  DType::Int64,
                                DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};

std::string printed(const Tensor& x) {
    std::ostringstream out;
    out << x;
    return out.str();
}

/// The mean of the `power`-th powers.
double moment(const Tensor& x, int power) {
    double total = 0;
    for (const double value : x.to_vector<double>()) total += std::pow(value, power);
    return total / static_cast<double>(x.numel());
}

}  // namespace

TEST_CASE("a tensor reports what it was made from") {
    const Tensor x = from_vector(std::vector<std::int32_t>{1, 2, 3, 4, 5, 6}, {2, 3});
    CHECK(x.shape() == Shape{2, 3});
    CHECK(x.dtype() == DType::Int32);
    CHECK(x.numel() == 6);
    CHECK(x.size(-1) == 3);
    CHECK(x[1][-1].item<float>() == 6);
    CHECK(x.to_vector<double>() == std::vector<double>{1, 2, 3, 4, 5, 6});
    CHECK(from_vector(std::vector<bool>{true, false}, {2}).to_vector<bool>() == std::vector<bool>{true, false});
    CHECK(has_values(linspace(1, 2, 5), {1, 1.25, 1.5, 1.75, 2}));
    CHECK(zeros({0, 3}).to_vector<float>().empty());
    CHECK(ones({1, 1, 1, 1, 1, 1, 1, 2}).to_vector<int>() == std::vector<int>{1, 1});
}

TEST_CASE("bad shapes and handles are errors that say what came") {
    CHECK_FAILS(floats({1, 2, 3}, {2, 2}), "from_vector", "3 values", "(2, 2)");
    CHECK_FAILS(zeros({2, -1}), "zeros", "(2, -1)", "negative");
    CHECK_FAILS(ones({1LL << 40, 1LL << 40}), "ones", "too large");
    CHECK_FAILS(ones({2}).item<float>(), "item", "(2)");
    CHECK_FAILS(ones({2}).data<double>(), "float32", "float64");
    CHECK_FAILS(ones({2}).grad().shape(), "undefined", "grad()");
    CHECK_FAILS(arange(2).set_requires_grad(), "set_requires_grad", "int64");
    CHECK_FAILS(broadcast_to(ones({1}), {4}).fill(2), "fill", "broadcast");
}

TEST_CASE("every dtype converts to every other, in any layout") {
    const Tensor values = randint(0, 2, {2, 5, 3, 37});
    for (const DType from : all_dtypes) {
        for (const DType to : all_dtypes) {
            CAPTURE(from, to);
            CHECK(close(values.to(from).to(to), values, 0));
            CHECK(close(strided_copy(values.to(from)).to(to).to(Layout::ChannelsLast), values, 0));
        }
    }
}

TEST_CASE("floats become integers by truncating and saturating") {
    const Tensor x = floats({-300.5F, -1.9F, 1.9F, 300.5F, NAN, INFINITY}, {6});
    CHECK(has_values(x.to(DType::UInt8), {0, 0, 1, 255, 0, 255}));
    CHECK(has_values(x.to(DType::Int8), {-128, -1, 1, 127, 0, 127}));
    CHECK(has_values(x.to(DType::Bool), {1, 1, 1, 1, 1, 1}));
    CHECK(x.to(DType::Int64).to_vector<std::int64_t>().back() == INT64_MAX);
}

TEST_CASE("16-bit floats round to nearest even, in vectors as one by one") {
    const auto converted = [](float value, DType dtype) {
        const auto all = full({37}, value).to(dtype).to_vector<float>();
        CHECK(all.front() == all.back());
        return all.front();
    };
    CHECK(converted(1 + 0x1p-11F, DType::Float16) == 1);
    CHECK(converted(1 + 0x3p-11F, DType::Float16) == 1 + 0x1p-9F);
    CHECK(converted(65519, DType::Float16) == 65504);
    CHECK(converted(65520, DType::Float16) == INFINITY);
    CHECK(converted(0x3p-25F, DType::Float16) == 0x1p-23F);
    CHECK(converted(1 + 0x1p-8F, DType::BFloat16) == 1);
    CHECK(converted(1 + 0x3p-8F, DType::BFloat16) == 1 + 0x1p-6F);
    for (const DType dtype : {DType::Float16, DType::BFloat16})
        CHECK(close(full({37}, NAN).to(dtype), full({37}, NAN)));
}

TEST_CASE("a change of layout moves the elements and keeps the shape") {
    const auto [channels, width] = GENERATE(table<int, int>({{3, 5}, {4, 4}, {21, 33}, {70, 300}}));
    const DType dtype = GENERATE(DType::Float32, DType::Float64, DType::Int32);
    const Tensor x = reshape(arange(2 * channels * 3 * width, dtype), {2, channels, 3, width});
    const Tensor last = x.to(Layout::ChannelsLast);
    CHECK(last.layout() == Layout::ChannelsLast);
    CHECK(last.strides() == Ints{3 * width * channels, 1, width * channels, channels});
    CHECK(same_bits(last.contiguous(), x));
    if (dtype != DType::Float32) return;
    bool in_place = true;
    for (int i = 0; i < last.numel(); ++i) {
        const int position = i / channels % (3 * width);
        const int plane = i / (channels * 3 * width) * channels + i % channels;
        in_place &= last.data<float>()[i] == static_cast<float>(plane * 3 * width + position);
    }
    CHECK(in_place);
}

TEST_CASE("views share data, and overlapping copies read the old values") {
    const Tensor x = arange(6, DType::Float32);
    slice(x, 0, 1, 6).copy_from(slice(x, 0, 0, 5));
    CHECK(has_values(x, {0, 0, 1, 2, 3, 4}));
    const Tensor apart = x.clone();
    slice(x, 0, 0, 6, 2).fill(9);
    CHECK(has_values(x, {9, 0, 9, 2, 9, 4}));
    CHECK(has_values(apart, {0, 0, 1, 2, 3, 4}));
}

TEST_CASE("a caller's buffer is used in place and handed back") {
    std::vector<float> buffer{1, 2, 3, 4, 5, 6};
    bool released = false;
    {
        const Tensor x =
            from_buffer(buffer.data(), {3, 2}, {.strides = {1, 3}, .on_release = [&] { released = true; }});
        CHECK(has_values(x, {1, 4, 2, 5, 3, 6}));
        x[0].fill(0);
        CHECK_FALSE(released);
    }
    CHECK(released);
    CHECK(buffer == std::vector<float>{0, 2, 3, 0, 5, 6});
    CHECK_FAILS(from_buffer(static_cast<float*>(nullptr), {2}), "from_buffer", "null");
    CHECK_FAILS(from_buffer(buffer.data(), {2}, {.strides = {-1}}), "from_buffer", "(-1)");
}

TEST_CASE("printing lines the values up and abridges long axes") {
    CHECK(printed(floats({1, -2.5F, 30, 4}, {2, 2})) == "[[   1, -2.5],\n [  30,    4]] float32 (2, 2)");
    CHECK(printed(full({}, 3, DType::Int64)) == "3 int64 ()");
    CHECK(printed(zeros({0, 2})) == "[] float32 (0, 2)");
    CHECK(printed(arange(2000)) == "[   0,    1,    2, ..., 1997, 1998, 1999] int64 (2000)");
    CHECK(printed(Tensor()) == "(undefined tensor)");
}

TEST_CASE("random numbers follow the seed alone") {
    manual_seed(7);
    const Tensor first = randn({300, 400});
    CHECK_FALSE(same_bits(randn({300, 400}), first));
    const DeviceScope scope(Device({.tiles = 7, .tile_memory = 65536, .workers = 3, .isolated = true}));
    manual_seed(7);
    CHECK(same_bits(randn({300, 400}), first));
    Tensor elsewhere;
    std::thread([&] { elsewhere = randn({300, 400}); }).join();
    CHECK_FALSE(same_bits(elsewhere, first));
}

TEST_CASE("random numbers have their distributions") {
    manual_seed(1);
    const Tensor normal = randn({200000});
    CHECK(std::abs(moment(normal, 1)) < 0.01);
    CHECK(std::abs(moment(normal, 2) - 1) < 0.015);
    CHECK(std::abs(moment(normal, 4) - 3) < 0.1);
    CHECK(std::abs(moment(rand({200000}), 2) - 1.0 / 3) < 0.005);
    CHECK(std::ranges::max(rand({20000}, DType::BFloat16).to_vector<float>()) < 1);
    CHECK(std::abs(moment(randint(-2, 3, {200000}), 2) - 2) < 0.02);
    CHECK_FAILS(randint(0, 300, {2}, DType::UInt8), "randint", "uint8", "300");

    auto order = randperm(1000).to_vector<std::int64_t>();
    CHECK_FALSE(std::ranges::is_sorted(order));
    std::ranges::sort(order);
    CHECK(order == arange(1000).to_vector<std::int64_t>());
    std::map<std::vector<int>, int> counts;
    for (int i = 0; i < 6000; ++i) ++counts[randperm(3).to_vector<int>()];
    CHECK(counts.size() == 6);
    for (const auto& [permutation, count] : counts) CHECK(std::abs(count - 1000) < 130);
}

TEST_CASE("the allocator counts what lives, and bounds what it keeps") {
    release_cached_memory();
    const std::size_t before = memory_stats().live_bytes;
    reset_peak_memory();
    {
        const Tensor x = empty({1 << 20});
        CHECK(memory_stats().live_bytes - before >= 4U << 20U);
    }
    CHECK(memory_stats().live_bytes == before);
    CHECK(memory_stats().peak_bytes - before >= 4U << 20U);
    for (std::int64_t length = 1; length < 3'000'000; length += 1 + length / 50) empty({length});
    CHECK(memory_stats().cached_bytes <= 68U << 20U);
    release_cached_memory();
    CHECK(memory_stats().cached_bytes == 0);
}

TEST_CASE("freed blocks are joined and split, so other sizes need no new memory") {
    constexpr std::size_t block = 1 << 16;
    constexpr std::size_t size = 16 * (block + detail::SegmentCache::overhead);
    const detail::Buffer memory(size);
    static int freed_segments = 0;
    detail::SegmentCache cache([](void* /*segment*/, std::size_t /*bytes*/) noexcept { ++freed_segments; });
    cache.add_segment(memory.data(), size);
    std::mt19937 random(1);
    std::vector<std::span<std::byte>> live;
    for (int turn = 0; turn < 2000; ++turn) {
        const std::size_t bytes = 64 * (64 + random() % 2048);
        if (std::byte* taken = random() % 2 == 0 ? cache.take(bytes) : nullptr) {
            std::ranges::fill(live.emplace_back(taken, bytes), static_cast<std::byte>(bytes / 64));
        } else if (!live.empty()) {
            std::swap(live[random() % live.size()], live.back());
            const auto mark = static_cast<std::byte>(live.back().size() / 64);
            REQUIRE((live.back().front() == mark && live.back().back() == mark));
            cache.give(live.back().data());
            live.pop_back();
        }
        if (turn % 100 == 0 && !live.empty()) {
            cache.shrink_to(0);
            CHECK(cache.cached_bytes() == 0);
        }
    }
    for (const auto taken : live) cache.give(taken.data());
    std::byte* whole = cache.take(size - detail::SegmentCache::overhead);
    REQUIRE(whole != nullptr);
    CHECK(cache.take(block) == nullptr);
    cache.give(whole);
    cache.shrink_to(0);
    CHECK(freed_segments == 1);
}
