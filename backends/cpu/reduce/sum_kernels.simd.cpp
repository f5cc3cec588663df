#include "tilegrad/backends/cpu/reduce/sum_kernels.hpp"

#include "tilegrad/backends/cpu/simd/elementary.hpp"

namespace tilegrad::detail {
namespace {

using namespace simd;

/// Short runs are summed on their own first, which keeps the rounding error of a long sum small.
constexpr std::int64_t run_length = 64;

/// Sums elements of type `In`, or their squares, as `T`.
template <class In, class T, bool Squares>
struct Summer {
    static constexpr std::int64_t width = lanes<T>;
    /// Only plain floats can overflow on the way to a total that fits.
    static constexpr bool may_overflow = std::is_floating_point_v<T> && std::is_same_v<In, T> && !Squares;

    static Vec<T> terms(const In* source, std::int64_t count = width) {
        Vec<T> values;
        if constexpr (std::is_same_v<In, T>) {
            values = load_some(source, count);
        } else {
            values = load_wide(source, count);
        }
        return Squares ? values * values : values;
    }

    [[gnu::cold, gnu::noinline]] static T term_by_term(const In* first, std::int64_t count, std::int64_t step,
                                                       double scale) {
        double total = 0;
        for (std::int64_t i = 0; i < count; ++i) total += first[i * step] * scale;
        return static_cast<T>(total);
    }

    static void across(const void* rows, std::int64_t row_count, std::int64_t columns, std::int64_t step,
                       void* totals, std::int64_t totals_step, double scale) {
        for (std::int64_t r = 0; r < row_count; ++r) {
            const In* row = static_cast<const In*>(rows) + r * step;
            Vec<T> total{};
            std::int64_t i = 0;
            while (i + 4 * width <= columns) {
                Vec<T> parts[4] = {};
                for (std::int64_t n = 0; n < run_length && i + 4 * width <= columns; ++n, i += 4 * width) {
#pragma GCC unroll 4
                    for (int k = 0; k < 4; ++k) parts[k] += terms(row + i + k * width);
                }
                total += (parts[0] + parts[1]) + (parts[2] + parts[3]);
            }
            for (; i + width <= columns; i += width) total += terms(row + i);
            if (i < columns) total += terms(row + i, columns - i);
            T sum = sum_lanes(total);
            if constexpr (may_overflow) {
                sum = __builtin_isfinite(sum) ? sum * static_cast<T>(scale) : term_by_term(row, columns, 1, scale);
            }
            static_cast<T*>(totals)[r * totals_step] += sum;
        }
    }

    /// Adds `Vectors` vectors of columns, each of `count` lanes.
    template <int Vectors>
    static void add_columns(const In* rows, std::int64_t row_count, std::int64_t step, T* totals, double scale,
                            std::int64_t count = width) {
        Vec<T> parts[Vectors] = {};
        for (std::int64_t r = 0; r < row_count; ++r) {
#pragma GCC unroll 4
            for (int k = 0; k < Vectors; ++k) parts[k] += terms(rows + r * step + k * width, count);
        }
#pragma GCC unroll 4
        for (int k = 0; k < Vectors; ++k) {
            Vec<T> sums = parts[k];
            if constexpr (may_overflow) {
                sums *= static_cast<T>(scale);
                if (any_lane(is_not_finite(sums))) sums = redone(sums, rows + k * width, row_count, step, scale);
            }
            store_some(totals + k * width, load_some(totals + k * width, count) + sums, count);
        }
    }

    [[gnu::cold, gnu::noinline]] static Vec<T> redone(Vec<T> sums, const In* rows, std::int64_t row_count,
                                                      std::int64_t step, double scale) {
        for (int lane = 0; lane < width; ++lane) {
            if (!__builtin_isfinite(sums[lane])) sums[lane] = term_by_term(rows + lane, row_count, step, scale);
        }
        return sums;
    }

    [[gnu::flatten]] static void down(const void* rows, std::int64_t row_count, std::int64_t columns,
                                      std::int64_t step, void* totals, std::int64_t /*totals_step*/, double scale) {
        T* const sums = static_cast<T*>(totals);
        for (std::int64_t first = 0; first < row_count; first += run_length) {
            const In* run = static_cast<const In*>(rows) + first * step;
            const std::int64_t count = row_count - first < run_length ? row_count - first : run_length;
            std::int64_t i = 0;
            for (; i + 4 * width <= columns; i += 4 * width) add_columns<4>(run + i, count, step, sums + i, scale);
            for (; i + width <= columns; i += width) add_columns<1>(run + i, count, step, sums + i, scale);
            if (i < columns) add_columns<1>(run + i, count, step, sums + i, scale, columns - i);
        }
    }
};

template <class In, class T = In, bool Squares = false>
constexpr SumKernels::Pair summing_to = {Summer<In, T, Squares>::across, Summer<In, T, Squares>::down};

}  // namespace

TILEGRAD_KERNELS(SumKernels) {
    return {.float32 = summing_to<float>,
            .float64 = summing_to<double>,
            .int64 = summing_to<std::uint64_t>,
            .widened_float32 = summing_to<float, double>,
            .squared_float32 = summing_to<float, double, true>,
            .squared_float64 = summing_to<double, double, true>};
}

}  // namespace tilegrad::detail
