#include "tilegrad/backends/cpu/matmul/strong_zeros.hpp"

#include "tilegrad/backends/cpu/simd/elementary.hpp"

namespace tilegrad::detail {
namespace {

using namespace simd;

template <class T>
double sum_magnitudes(const void* rows, std::int64_t row_count, std::int64_t step, std::int64_t columns) {
    Vec<T> parts[4] = {};
    for (std::int64_t r = 0; r < row_count; ++r) {
        const T* row = static_cast<const T*>(rows) + r * step;
        std::int64_t i = 0;
        for (; i + 4 * lanes<T> <= columns; i += 4 * lanes<T>) {
#pragma GCC unroll 4
            for (int k = 0; k < 4; ++k) parts[k] += abs(load(row + i + k * lanes<T>));
        }
        for (; i < columns; i += lanes<T>) parts[0] += abs(load_some(row + i, columns - i));
    }
    return sum_lanes((parts[0] + parts[1]) + (parts[2] + parts[3]));
}

/// Sums in the order of the product kernel, so that elements without a strong zero get its bits.
template <class T>
void multiply_terms(const Product& p, StrongZeros zeros) {
    for (std::int64_t row = 0; row < p.rows; ++row) {
        const T* a = static_cast<const T*>(p.a) + (p.a_rows != nullptr ? p.a_rows[row] : row * p.a_row_step);
        T* c = static_cast<T*>(p.c) + (p.c_rows != nullptr ? p.c_rows[row] : row * p.c_row_step);
        const T* start = p.accumulates ? c : static_cast<const T*>(p.bias);
        for (std::int64_t column = 0; column < p.columns; column += lanes<T>) {
            const std::int64_t count = p.columns - column;
            Vec<T> sum = start != nullptr ? load_some(start + column, count) : Vec<T>{};
            for (const Segment* run = p.segments; run != p.segments + p.segment_count; ++run) {
                for (std::int64_t k = 0; k < p.depth; ++k) {
                    const T* factor = a + run->a + k * p.a_depth_step;
                    const Vec<T> first = p.per_column ? load_some(factor + column, count) : splat(*factor);
                    const Vec<T> second =
                        load_some(static_cast<const T*>(p.b) + run->b + k * p.b_depth_step + column, count);
                    sum = fma(zeros.second ? (second == 0 ? 0 : first) : first,
                              zeros.first ? (first == 0 ? 0 : second) : second, sum);
                }
            }
            store_some(c + column, sum, count);
        }
    }
}

}  // namespace

TILEGRAD_KERNELS(StrongZeroKernels) {
    return {{sum_magnitudes<float>, multiply_terms<float>}, {sum_magnitudes<double>, multiply_terms<double>}};
}

}  // namespace tilegrad::detail
