#include "tilegrad/framework/random.hpp"

#include <atomic>
#include <bit>
#include <cstring>
#include <optional>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/random_word.hpp"
#include "tilegrad/framework/record/trace.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad {

using detail::active_trace;
using detail::random_word;
using detail::require;
using detail::primitive::Fill;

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

/// A tensor of `values`, in row-major order, from the thread's next key.
Tensor sample(std::string_view op, const Shape& shape, DType dtype, const Fill& values) {
    Tensor result = detail::new_tensor(op, shape, dtype);
    detail::submit(op, values, {detail::next_random_key()}, {detail::strided_view(result, {result.numel()}, {1})});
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
    return sample("randn", shape, dtype, {Fill::Normal{}});
}

Tensor rand(const Shape& shape, DType dtype) {
    require_floating_dtype("rand", dtype);
    // With more bits than the dtype has, a value could round up to 1.
    const int bits = std::countr_zero(static_cast<std::uint64_t>(exact_integers(dtype).begin));
    return sample("rand", shape, dtype, {Fill::Uniform{bits}});
}

Tensor randn_like(const Tensor& model) {
    require_floating_dtype("randn_like", model.dtype());
    return detail::converted(randn(model.shape(), model.dtype()), model.dtype(), model.layout());
}

Tensor rand_like(const Tensor& model) {
    require_floating_dtype("rand_like", model.dtype());
    return detail::converted(rand(model.shape(), model.dtype()), model.dtype(), model.layout());
}

Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, DType dtype) {
    require(low < high, "randint", "the range [{}, {}) is empty; expected low < high", low, high);
    const Range exact = exact_integers(dtype);
    require(low >= exact.begin && high <= exact.end, "randint",
            "{} cannot hold the range [{}, {}); it holds [{}, {})", dtype, low, high, exact.begin, exact.end);
    return sample("randint", shape, dtype, {Fill::Integers{low, high}});
}

Tensor randperm(std::int64_t count) { return sample("randperm", {count}, DType::Int64, {Fill::Permutation{}}); }

}  // namespace tilegrad
