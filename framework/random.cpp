#include "tilegrad/framework/random.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>
#include <optional>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/device/trace.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad {

using detail::active_trace;
using detail::random_word;
using detail::require;

namespace {

std::atomic<std::uint64_t> latest_seed = 0;
std::atomic<std::uint64_t> unseeded_threads = 0;
constinit thread_local std::optional<RandomState> thread_state;

RandomState& own_state() {
    if (!thread_state) thread_state = RandomState{.seed = random_word(latest_seed.load(), unseeded_threads++)};
    return *thread_state;
}

/// In the `draws` of a state that stands for one which each run of a Program notes. The other bits say which.
constexpr std::uint64_t traced_state = std::uint64_t{1} << 63U;

/// Calls `change` now, or in each run of the Program that is being traced. One block runs on the calling thread.
template <class Change>
void change_state(Change change) {
    if (active_trace == nullptr) return change();
    launch({.name = "set_random_state"}, [=](const Block& /*block*/) { change(); });
}

/// The top `bits` bits of `word`, as a number in [0, 1).
double fraction(std::uint64_t word, int bits = 53) {
    return static_cast<double>(word >> (64 - bits)) / static_cast<double>(std::uint64_t{1} << bits);
}

/// A number in [0, count). Its bias is below count / 2^64.
std::uint64_t below(std::uint64_t count, std::uint64_t word) {
    return static_cast<std::uint64_t>((static_cast<__uint128_t>(word) * count) >> 64U);
}

/// A tensor whose element i, in row-major order, is `draw(key, i)` for the thread's next key.
template <class Draw>
Tensor sample(std::string_view op, const Shape& shape, DType dtype, double cost, Draw draw) {
    using T = decltype(draw(0, 0));
    Tensor result = detail::new_tensor(op, shape, dtype);
    const Tensor flat = detail::strided_view(result, {result.numel()}, {1});
    const Tensor key = detail::next_random_key();
    const detail::RowCopy convert = detail::row_copy(dtype_of<T>, dtype);
    launch({.name = op, .space = {{flat.numel()}}, .operands = {reads(key), writes(flat)}, .cost = cost},
           [=](const Block& block) {
               constexpr std::int64_t chunk = 256;
               const auto stream = block.views[0].at<std::uint64_t>();
               const Range piece = block.ranges[0];
               T values[chunk];
               for (std::int64_t done = 0; done < piece.size(); done += chunk) {
                   const std::int64_t count = std::min(chunk, piece.size() - done);
                   for (std::int64_t i = 0; i < count; ++i) values[i] = draw(stream, piece.begin + done + i);
                   convert(values, 1, block.views[1].bytes + done * size_of(dtype), 1, count);
               }
           });
    return result;
}

void require_floating_dtype(std::string_view op, DType dtype) {
    require(is_floating(dtype), op, "got dtype {}; expected a floating one. For integers, use randint", dtype);
}

/// The integers that `dtype` holds exactly, as [begin, end).
Range exact_integers(DType dtype) {
    switch (dtype) {
        case DType::Bool: return {0, 2};
        case DType::UInt8: return {0, 256};
        case DType::Int8: return {-128, 128};
        case DType::Int32: return {INT32_MIN, std::int64_t{INT32_MAX} + 1};
        case DType::Float16: return {-2048, 2049};
        case DType::BFloat16: return {-256, 257};
        case DType::Float32: return {-(1 << 24), (1 << 24) + 1};
        case DType::Float64: return {-(std::int64_t{1} << 53), (std::int64_t{1} << 53) + 1};
        case DType::Int64: break;
    }
    return {INT64_MIN, INT64_MAX};
}

}  // namespace

void manual_seed(std::uint64_t seed) {
    change_state([seed] {
        latest_seed = seed;
        unseeded_threads = 0;
        thread_state = RandomState{.seed = seed};
    });
}

RandomState random_state() {
    if (active_trace == nullptr) return own_state();
    const Tensor bytes = detail::new_tensor("random_state", {sizeof(RandomState)}, DType::UInt8);
    launch({.name = "random_state", .space = {Axis::whole(bytes.numel())}, .operands = {writes(bytes)}},
           [](const Block& block) { std::memcpy(block.views[0].bytes, &own_state(), sizeof(RandomState)); });
    active_trace->random_states.push_back(bytes);
    return {.seed = own_state().seed, .draws = traced_state | (active_trace->random_states.size() - 1)};
}

void set_random_state(const RandomState& state) {
    if (active_trace == nullptr || (state.draws & traced_state) == 0)
        return change_state([state] { thread_state = state; });
    const std::uint64_t position = state.draws - traced_state;
    require(position < active_trace->random_states.size() && state.seed == own_state().seed, "set_random_state",
            "inside a Program, a state from random_state() cannot be changed; pass it on as it is, or make a new "
            "RandomState");
    const Tensor bytes = active_trace->random_states[position];
    launch({.name = "set_random_state", .space = {Axis::whole(bytes.numel())}, .operands = {reads(bytes)}},
           [](const Block& block) { std::memcpy(&own_state(), block.views[0].bytes, sizeof(RandomState)); });
}

SeedScope::~SeedScope() {
    try {
        set_random_state(earlier_);
    } catch (...) {
        // Only a trace can fail here.
        active_trace->failure = std::current_exception();
    }
}

Tensor detail::next_random_key() {
    Tensor key = new_tensor("random_key", {}, DType::Int64);
    // One block runs on the calling thread, so this is the caller's state.
    launch({.name = "random_key", .operands = {writes(key)}}, [](const Block& block) {
        RandomState& state = own_state();
        block.views[0].at<std::uint64_t>() = random_word(random_word(state.seed, std::uint64_t{0}), state.draws++);
    });
    return key;
}

Tensor randn(const Shape& shape, DType dtype) {
    require_floating_dtype("randn", dtype);
    return sample("randn", shape, dtype, 150, [](std::uint64_t key, std::uint64_t i) {
        // Box and Muller's transform.
        const double radius = std::sqrt(-2 * std::log(1 - fraction(random_word(key, 2 * i))));
        return radius * std::cos(2 * std::numbers::pi * fraction(random_word(key, 2 * i + 1)));
    });
}

Tensor rand(const Shape& shape, DType dtype) {
    require_floating_dtype("rand", dtype);
    // With more bits than the dtype has, a value could round up to 1.
    const int bits = std::countr_zero(static_cast<std::uint64_t>(exact_integers(dtype).begin));
    return sample("rand", shape, dtype, 10,
                  [=](std::uint64_t key, std::uint64_t i) { return fraction(random_word(key, i), bits); });
}

Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, DType dtype) {
    require(low < high, "randint", "the range [{}, {}) is empty; expected low < high", low, high);
    const Range exact = exact_integers(dtype);
    require(low >= exact.begin && high <= exact.end, "randint",
            "{} cannot hold the range [{}, {}); it holds [{}, {})", dtype, low, high, exact.begin, exact.end);
    const auto first = static_cast<std::uint64_t>(low);
    const std::uint64_t count = static_cast<std::uint64_t>(high) - first;
    return sample("randint", shape, dtype, 10, [=](std::uint64_t key, std::uint64_t i) {
        return static_cast<std::int64_t>(first + below(count, random_word(key, i)));
    });
}

Tensor randperm(std::int64_t count) {
    // A Feistel network permutes a power of four; walking its cycle until it lands below `count` permutes those.
    // So each element is found on its own, and no tile has to hold the whole.
    const int half_bits =
        std::max(2, (static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count))) + 1) / 2);
    return sample("randperm", {count}, DType::Int64, 200, [=](std::uint64_t key, std::uint64_t position) {
        constexpr std::uint64_t rounds = 12;
        const std::uint64_t mask = (std::uint64_t{1} << half_bits) - 1;
        do {
            std::uint64_t left = position >> half_bits;
            std::uint64_t right = position & mask;
            for (std::uint64_t round = 0; round < rounds; ++round) {
                left = std::exchange(right, (left + random_word(key, right * rounds + round)) & mask);
            }
            position = (left << half_bits) | right;
        } while (position >= static_cast<std::uint64_t>(count));
        return static_cast<std::int64_t>(position);
    });
}

}  // namespace tilegrad
