#include "tilegrad/backends/cpu/lines/scans.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "tilegrad/backends/cpu/lines/kernels.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

/// The entries that are held while the first `count` of a line are found.
std::int64_t sorting_room(std::int64_t length, std::int64_t count) { return std::min(length, 2 * count + 1); }

/// An unsigned number with the order of `value`. NaN is the largest, and both zeros are one.
template <class T>
auto sort_key(T value) {
    using Key = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    constexpr Key sign = Key{1} << (8 * sizeof(T) - 1);
    const auto bits = std::bit_cast<Key>(value + T{0});
    if constexpr (std::is_integral_v<T>) return bits ^ sign;
    return std::isnan(value) ? ~Key{0} : bits ^ ((bits & sign) != 0 ? ~Key{0} : sign);
}

/// Leaves the `count` smallest of `entry_at(0)` to `entry_at(length - 1)` at the start of `room`, in order.
template <class Entry, class EntryAt>
void find_smallest(std::span<Entry> room, std::int64_t count, std::int64_t length, const EntryAt& entry_at) {
    Entry bar = ~Entry{0};
    if (count <= 16) {
        // Each candidate sinks through the few kept entries, without a branch to guess.
        std::fill_n(room.begin(), count, bar);
        for (std::int64_t i = 0; i < length; ++i) {
            Entry entry = entry_at(i);
            if (entry >= room[count - 1]) continue;
            for (Entry& kept : room.first(count))
                entry = std::max(std::exchange(kept, std::min(kept, entry)), entry);
        }
        return;
    }
    // Whenever the room is full, the better half stays, and later entries must beat the best of the rest.
    std::int64_t held = 0;
    for (std::int64_t i = 0; i < length; ++i) {
        room[held] = entry_at(i);
        held += room[held] < bar ? 1 : 0;
        if (held < std::ssize(room) || i + 1 == length) continue;
        std::nth_element(room.begin(), room.begin() + count, room.end());
        bar = room[count];
        held = count;
    }
    std::nth_element(room.begin(), room.begin() + count, room.begin() + held);
    std::sort(room.begin(), room.begin() + count);
}

/// Writes the positions of the first elements of each line in sorted order. An entry is a key and then a position.
template <class T, class Entry>
void sort_lines(const Block& block, bool descending) {
    constexpr int half = 4 * sizeof(Entry);
    const std::int64_t length = block.ranges[1].size();
    const std::int64_t count = block.views[1].shape[1];
    const std::int64_t step = block.views[0].strides[1];
    const std::span room(reinterpret_cast<Entry*>(block.scratch), sorting_room(length, count));
    for (std::int64_t outer = block.ranges[0].begin; count > 0 && outer < block.ranges[0].end; ++outer) {
        for (std::int64_t inner = block.ranges[2].begin; inner < block.ranges[2].end; ++inner) {
            const T* line = &block.views[0].at<T>(outer, 0, inner);
            find_smallest(room, count, length, [&](std::int64_t i) {
                const auto key = sort_key(line[i * step]);
                return (Entry{descending ? ~key : key} << half) | static_cast<Entry>(i);
            });
            for (std::int64_t i = 0; i < count; ++i)
                block.views[1].at<std::int64_t>(outer, i, inner) =
                    static_cast<std::int64_t>(room[i] << half >> half);
        }
    }
}

struct RunningSum {
    static constexpr double start = 0;
    static auto next(auto total, auto x, auto /*factor*/) { return total + x; }
};

struct RunningProduct {
    static constexpr double start = 1;
    static auto next(auto total, auto x, auto /*factor*/) { return total * x; }
};

struct RunningRecurrence {
    static constexpr double start = 0;
    static auto next(auto total, auto x, auto factor) {
        return x + (total == 0 || factor == 0 ? 0 : factor * total);
    }
};

struct RunningLogSumExp {
    static constexpr double start = -std::numeric_limits<double>::infinity();
    static double next(double total, double x, double /*factor*/) {
        return total == x ? x + std::numbers::ln2 : std::max(total, x) + std::log1p(std::exp(-std::abs(total - x)));
    }
};

/// Scans (x, factors; y, the totals so far). `Total` is wider than float32, and wraps around for integers.
template <class Step, class T, class Total>
void scan_block(const Block& block) {
    const View& terms = block.views[0];
    const View& factors = block.views[1].bytes == nullptr ? terms : block.views[1];
    const std::int64_t first = block.ranges[2].begin;
    const std::int64_t width = block.ranges[2].size();
    for (std::int64_t outer = block.ranges[0].begin; outer < block.ranges[0].end; ++outer) {
        Total* totals = &block.views[3].at<Total>(outer, 0, first);
        if (block.first) std::fill_n(totals, width, static_cast<Total>(Step::start));
        if (width == 1) {
            // In a register, the total need not wait for its own store.
            Total total = *totals;
            for (std::int64_t position = block.ranges[1].begin; position < block.ranges[1].end; ++position) {
                total =
                    Step::next(total, terms.at<T>(outer, position, first), factors.at<T>(outer, position, first));
                block.views[2].at<T>(outer, position, first) = static_cast<T>(total);
            }
            *totals = total;
            continue;
        }
        for (std::int64_t position = block.ranges[1].begin; position < block.ranges[1].end; ++position) {
            const T* x = &terms.at<T>(outer, position, first);
            const T* factor = &factors.at<T>(outer, position, first);
            T* y = &block.views[2].at<T>(outer, position, first);
            for (std::int64_t i = 0; i < width; ++i)
                y[i] = static_cast<T>(totals[i] = Step::next(totals[i], x[i], factor[i]));
        }
    }
}

using Scanner = void (*)(const Block&);

template <class Step>
Scanner wide_scanner(DType dtype) {
    return is_floating(dtype) ? scan_block<Step, double, double> : scan_block<Step, std::int64_t, std::uint64_t>;
}

Scanner scanner_for(primitive::Lines::Kind kind, DType dtype) {
    using enum primitive::Lines::Kind;
    if (kind == CumulativeProduct) return wide_scanner<RunningProduct>(dtype);
    if (kind == Recurrence) return wide_scanner<RunningRecurrence>(dtype);
    if (kind == CumulativeLogSumExp) return scan_block<RunningLogSumExp, double, double>;
    return dtype == DType::Float32 ? scan_block<RunningSum, float, double> : wide_scanner<RunningSum>(dtype);
}

template <class T>
void search_block(const Block& block, bool above) {
    const std::int64_t length = block.views[0].shape[1];
    for (std::int64_t row = block.ranges[0].begin; row < block.ranges[0].end; ++row) {
        const T* line = &block.views[0].at<T>(row, 0, 0);
        for (std::int64_t i = block.ranges[1].begin; i < block.ranges[1].end; ++i) {
            const auto key = sort_key(block.views[1].at<T>(row, i, 0));
            const auto comes_before = [&](T other) {
                return above ? sort_key(other) <= key : sort_key(other) < key;
            };
            block.views[2].at<std::int64_t>(row, i, 0) =
                std::partition_point(line, line + length, comes_before) - line;
        }
    }
}

template <class T>
T by_dtype(const Tensor& x, T float32, T float64, T int64) {
    return x.dtype() == DType::Float32 ? float32 : (is_floating(x.dtype()) ? float64 : int64);
}

Box per_line() { return {Reach::along(0), Reach::all(), Reach::along(2)}; }

}  // namespace

void find_extremes(const Call& call, bool largest) {
    const Tensor& x = call.input();
    const auto& table = kernels<ExtremeKernels>();
    launch({.name = call.name,
            .space = {{x.size(0)}, {.length = x.size(1), .grain = 64, .summed = true}, {x.size(2), 16}},
            .operands = {reads(x), writes(call.output(0), per_line()), writes(call.output(1), per_line())}},
           by_dtype(x, table.float32, table.float64, table.int64)[largest ? 1 : 0]);
}

void sort_positions(const Call& call, bool descending) {
    const Tensor& x = call.input();
    const auto sort =
        by_dtype(x, x.size(1) < INT32_MAX ? &sort_lines<float, std::uint64_t> : &sort_lines<float, __uint128_t>,
                 &sort_lines<double, __uint128_t>, &sort_lines<std::int64_t, __uint128_t>);
    launch({.name = call.name,
            .space = {{x.size(0)}, Axis::whole(x.size(1)), {x.size(2)}},
            .operands = {reads(x), writes(call.output())},
            .cost = 64,
            .scratch =
                [&](const Shape& block) {
                    return sorting_room(block[1], call.output().size(1)) * 2 * sizeof(std::int64_t);
                }},
           [sort, descending](const Block& block) { sort(block, descending); });
}

void scan_lines(const Call& call, primitive::Lines::Kind kind) {
    const Tensor& x = call.input();
    const Tensor factors = call.inputs.size() > 1 ? call.input(1) : Tensor();
    const Tensor totals =
        new_tensor(call.name, {x.size(0), 1, x.size(2)}, is_floating(x.dtype()) ? DType::Float64 : x.dtype());
    launch({.name = call.name,
            .space = {{x.size(0)}, {.length = x.size(1), .grain = 16, .summed = true}, {x.size(2), 16}},
            .operands = {reads(x), reads(factors), writes(call.output()), writes(totals, per_line())},
            .cost = kind == primitive::Lines::Kind::CumulativeLogSumExp ? 64.0 : 4.0},
           scanner_for(kind, x.dtype()));
}

void search_lines(const Call& call, bool above) {
    const Tensor& values = call.input(1);
    const auto search = by_dtype(values, &search_block<float>, &search_block<double>, &search_block<std::int64_t>);
    launch({.name = call.name,
            .space = {{values.size(0)}, {values.size(1)}, {1}},
            .operands = {reads(call.input(0), per_line()), reads(values), writes(call.output())},
            .cost = 64},
           [search, above](const Block& block) { search(block, above); });
}

}  // namespace tilegrad::detail
