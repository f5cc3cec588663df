#include "tilegrad/ops/elementwise/strong_zeros.hpp"

#include "tilegrad/framework/simd/elementary.hpp"
#include "tilegrad/framework/simd/formula.hpp"
#include "tilegrad/ops/product/product.hpp"

namespace tilegrad::detail {

struct StrongZeroKernels {
    struct ForDType {
        double (*magnitude_sum)(const void* rows, std::int64_t row_count, std::int64_t step, std::int64_t columns);
        void (*multiply)(const Product& product, StrongZeros zeros);
    };
    ForDType float32;
    ForDType float64;
};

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

struct UnlessUnused {
    static constexpr int inputs = 3;
    static auto at(auto x, auto gradient, auto dy) { return ((dy == 0) & is_nan(gradient)) ? 0 : x; }
};
TILEGRAD_FORMULA(UnlessUnused);

}  // namespace tilegrad::detail

#ifdef TILEGRAD_SIMD_BASELINE
#include <algorithm>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"

namespace tilegrad::detail {
namespace {

const StrongZeroKernels::ForDType& kernels_for(DType dtype) {
    const auto& table = kernels<StrongZeroKernels>();
    return dtype == DType::Float32 ? table.float32 : table.float64;
}

/// Passes `x` but where `gradient` is NaN and `dy` is 0. That is linear in x, so the op is its own backward.
struct ZeroWhereUnused {
    static constexpr std::string_view name = "zero_where_unused";
    static constexpr Saves saves = save::input(1) | save::input(2);

    static Tensor forward(const Tensor& x, const Tensor& gradient, const Tensor& dy) {
        return map<UnlessUnused>(name, {}, x, gradient, dy);
    }
    static void backward(BackwardStep& step) {
        if (step.needs(0)) step.give(0, run_op(ZeroWhereUnused{}, step.dy(), step.input(1), step.input(2)));
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return zero_where_unused(x[0], x[1]); },
                 {sample_values({2, 3, 7}), sample_values({2, 3, 7})}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(strong_zeros, ZeroWhereUnused);

Tensor zero_where_unused(const Tensor& gradient, const Tensor& dy, const Tensor& pole) {
    return run_op(ZeroWhereUnused{}, gradient, gradient.detach(),
                  pole.defined() ? where(pole, 1, dy.detach()) : dy.detach());
}

double magnitude_sum(const View& box) {
    Shape shape(box.shape, box.shape + box.rank);
    if (std::ranges::count(shape, 0) > 0) return 0;
    Ints strides[] = {Ints(box.strides, box.strides + box.rank)};
    Ints& steps = strides[0];
    join_axes(memory_order(shape, steps), shape, strides);
    if (steps.back() != 1) {
        shape.push_back(1);
        steps.push_back(1);
    }
    if (shape.size() == 1) return kernels_for(box.dtype).magnitude_sum(box.bytes, 1, 0, shape[0]);
    const int rows = static_cast<int>(shape.size()) - 2;
    double total = 0;
    for_each_index(shape.data(), rows, [&](const Ints& index) {
        const std::int64_t offset = offset_of(index, steps.data()) * static_cast<std::int64_t>(size_of(box.dtype));
        total += kernels_for(box.dtype).magnitude_sum(box.bytes + offset, shape[rows], steps[rows], shape.back());
    });
    return total;
}

double magnitude_sum(const Plane& plane, std::int64_t rows, std::int64_t columns) {
    const auto sum = kernels_for(plane.dtype).magnitude_sum;
    if (plane.column_step == 1) {
        return plane.row_step == columns ? sum(plane.data, 1, 0, rows * columns)
                                         : sum(plane.data, rows, plane.row_step, columns);
    }
    const std::int64_t shape[] = {rows, columns};
    const std::int64_t strides[] = {plane.row_step, plane.column_step};
    return magnitude_sum(
        {.bytes = plane.data, .dtype = plane.dtype, .rank = 2, .shape = shape, .strides = strides});
}

void run_with_strong_zeros(const Product& product, DType dtype, StrongZeros zeros) {
    kernels_for(dtype).multiply(product, zeros);
}

}  // namespace tilegrad::detail
#endif
