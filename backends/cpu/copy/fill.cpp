// Fill calls: constants, ranges and random numbers.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/random_word.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

using primitive::Fill;

/// The top `bits` bits of `word`, as a number in [0, 1).
double fraction(std::uint64_t word, int bits = 53) {
    return static_cast<double>(word >> (64 - bits)) / static_cast<double>(std::uint64_t{1} << bits);
}

/// A number in [0, count). Its bias is below count / 2^64.
std::uint64_t below(std::uint64_t count, std::uint64_t word) {
    return static_cast<std::uint64_t>((static_cast<__uint128_t>(word) * count) >> 64U);
}

/// Writes `value_at(key, i)` to element i. Without an input, the key is 0.
template <class ValueAt>
void generate(const Call& call, double cost, ValueAt value_at) {
    using T = decltype(value_at(0, 0));
    const Tensor key = call.inputs.empty() ? Tensor() : call.input();
    const DType dtype = call.output().dtype();
    const RowCopy convert = row_copy(dtype_of<T>, dtype);
    launch({.name = call.name,
            .space = {{call.output().numel()}},
            .operands = {reads(key), writes(call.output())},
            .cost = cost},
           [=](const Block& block) {
               constexpr std::int64_t chunk = 256;
               const std::uint64_t stream =
                   block.views[0].bytes != nullptr ? block.views[0].at<std::uint64_t>() : 0;
               const Range piece = block.ranges[0];
               T values[chunk];
               for (std::int64_t done = 0; done < piece.size(); done += chunk) {
                   const std::int64_t count = std::min(chunk, piece.size() - done);
                   for (std::int64_t i = 0; i < count; ++i) values[i] = value_at(stream, piece.begin + done + i);
                   convert(values, 1, block.views[1].bytes + done * size_of(dtype), 1, count);
               }
           });
}

void write_values(const Call& call, Fill::Constant constant) {
    const Tensor& target = call.output();
    const Tensor ordered = permuted_view(target, memory_order(target.shape(), target.strides()));
    Work work{.name = call.name, .operands = {writes(ordered)}};
    for (const std::int64_t length : ordered.shape()) work.space.push_back({length});
    launch(work, [=](const Block& block) {
        const View& view = block.views[0];
        fill_box({view.shape, view.shape + view.rank}, constant.value, {view.bytes, view.dtype, view.strides});
    });
}

void write_values(const Call& call, Fill::Positions /*positions*/) {
    generate(call, 1, [](std::uint64_t /*key*/, std::int64_t i) { return i; });
}

void write_values(const Call& call, Fill::Linspace ends) {
    generate(call, 1, [ends, steps = call.output().numel() - 1](std::uint64_t /*key*/, std::int64_t i) {
        if (i == 0) return ends.first;
        if (i == steps) return ends.last;
        return ends.first + (ends.last - ends.first) * static_cast<double>(i) / static_cast<double>(steps);
    });
}

void write_values(const Call& call, Fill::Uniform uniform) {
    generate(call, 10,
             [=](std::uint64_t key, std::uint64_t i) { return fraction(random_word(key, i), uniform.bits); });
}

void write_values(const Call& call, Fill::Normal /*normal*/) {
    generate(call, 150, [](std::uint64_t key, std::uint64_t i) {
        // Box and Muller's transform.
        const double radius = std::sqrt(-2 * std::log(1 - fraction(random_word(key, 2 * i))));
        return radius * std::cos(2 * std::numbers::pi * fraction(random_word(key, 2 * i + 1)));
    });
}

void write_values(const Call& call, Fill::Integers range) {
    const auto first = static_cast<std::uint64_t>(range.low);
    const std::uint64_t count = static_cast<std::uint64_t>(range.high) - first;
    generate(call, 10, [=](std::uint64_t key, std::uint64_t i) {
        return static_cast<std::int64_t>(first + below(count, random_word(key, i)));
    });
}

void write_values(const Call& call, Fill::Permutation /*permutation*/) {
    const std::int64_t count = call.output().numel();
    // A Feistel network permutes a power of four; walking its cycle until it lands below `count` permutes those.
    // So each element is found on its own, and no tile has to hold the whole.
    const int half_bits =
        std::max(2, (static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count))) + 1) / 2);
    generate(call, 200, [=](std::uint64_t key, std::uint64_t position) {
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

}  // namespace

void run_on_tiles(const Call& call, const Fill& fill) {
    std::visit([&](const auto& values) { write_values(call, values); }, fill.values);
}

}  // namespace tilegrad::detail
