#include "tilegrad/ops/reduction/reduce.hpp"

#include <algorithm>
#include <bit>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/simd/elementary.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail {

/// Adds rows of `columns` neighbouring elements, which start `step` apart, times `scale` to `totals`.
struct SumKernels {
    using Add = void (*)(const void* rows, std::int64_t row_count, std::int64_t columns, std::int64_t step,
                         void* totals, std::int64_t totals_step, double scale);
    struct Pair {
        Add across;  ///< One total per row.
        Add down;    ///< One total per column.
        DType totals;
    };
    Pair float32;
    Pair float64;
    Pair int64;
    Pair widened_float32;
    Pair squared_float32;
    Pair squared_float64;
};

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
constexpr SumKernels::Pair summing_to(DType totals) {
    return {Summer<In, T, Squares>::across, Summer<In, T, Squares>::down, totals};
}

}  // namespace

TILEGRAD_KERNELS(SumKernels) {
    return {.float32 = summing_to<float>(DType::Float32),
            .float64 = summing_to<double>(DType::Float64),
            .int64 = summing_to<std::uint64_t>(DType::Int64),
            .widened_float32 = summing_to<float, double>(DType::Float64),
            .squared_float32 = summing_to<float, double, true>(DType::Float64),
            .squared_float64 = summing_to<double, double, true>(DType::Float64)};
}

}  // namespace tilegrad::detail

#ifdef TILEGRAD_SIMD_BASELINE
namespace tilegrad {
namespace detail {
namespace {

/// Sums one box of `x` into `totals`, which has the same axes, with strides of zero along the summed ones.
void sum_block(const Block& block, SumKernels::Add add, double scale) {
    const View& x = block.views[0];
    const View& totals = block.views[1];
    const auto size = static_cast<std::int64_t>(size_of(x.dtype));
    const auto total_size = static_cast<std::int64_t>(size_of(totals.dtype));
    if (block.first)
        fill_box({totals.shape, totals.shape + x.rank}, 0, {totals.bytes, totals.dtype, totals.strides});
    const int rows = x.rank - 2;
    for_each_index(x.shape, rows, [&](const Ints& index) {
        add(x.bytes + offset_of(index, x.strides) * size, x.shape[rows], x.shape[rows + 1], x.strides[rows],
            totals.bytes + offset_of(index, totals.strides) * total_size, totals.strides[rows], scale);
    });
}

const SumKernels::Pair& plain_sums(DType dtype) {
    const SumKernels& table = kernels<SumKernels>();
    return dtype == DType::Float64 ? table.float64 : (is_floating(dtype) ? table.float32 : table.int64);
}

/// The sum of `input` over the axes where `kept` has length 1. The kernels take its compute dtype. Plain sums of
/// floats are scaled by `scale`, a power of two.
Tensor sum_down_to(std::string_view op, const Tensor& input, const Shape& kept, const SumKernels::Pair& pair,
                   double scale = 1) {
    const DType dtype = compute_dtype(input.dtype());
    const Tensor x = is_dense(input) ? converted(input, dtype) : converted(input, dtype, input.layout());
    const Ints order = memory_order(x.shape(), x.strides());
    Tensor result = new_tensor(op, kept, pair.totals, order);
    if (x.numel() == 0) return result.fill(0);

    Shape shape = x.shape();
    Ints strides[] = {x.strides(), broadcast_view(op, result, shape).strides()};
    join_axes(order, shape, strides);
    if (shape.size() == 1) {
        shape.insert(shape.begin(), 1);
        for (Ints& steps : strides) steps.insert(steps.begin(), 0);
    }
    Work work{.name = op, .cost = 0.5};
    Shape totals_shape = shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const bool summed = strides[1][axis] == 0;
        if (summed) totals_shape[axis] = 1;
        work.space.push_back({.length = shape[axis], .grain = axis + 2 < shape.size() ? 1 : 32, .summed = summed});
    }
    Box totals_box;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
        totals_box.push_back(work.space[axis].summed ? Reach::all() : Reach::along(axis));
    }
    const Tensor terms = strided_view(x, shape, strides[0]);
    const Tensor totals = strided_view(result, totals_shape, strides[1]);
    work.operands = {reads(terms), sums(totals, totals_box)};

    const SumKernels::Add add = work.space.back().summed ? pair.across : pair.down;
    launch(work, [add, scale](const Block& block) { sum_block(block, add, scale); });
    return result;
}

/// The sum or the mean over some axes.
template <bool Averages>
struct Reduce {
    static constexpr std::string_view name = Averages ? "mean" : "sum";
    static constexpr Saves saves = save::nothing;
    Ints axes;  ///< Empty: all.
    bool keep_axes = false;

    /// `shape` with the reduced axes at length 1, or without them.
    Shape reduced(const Shape& shape, bool keeping) const {
        const Ints named = checked_axes(name, axes, static_cast<int>(shape.size()));
        Shape result;
        for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
            const bool is_reduced = named.empty() || std::find(named.begin(), named.end(), axis) != named.end();
            if (!is_reduced || keeping) result.push_back(is_reduced ? 1 : shape[axis]);
        }
        return result;
    }

    static double terms_per_total(const Shape& shape, const Tensor& totals) {
        return static_cast<double>(element_count(name, shape)) /
               static_cast<double>(std::max<std::int64_t>(totals.numel(), 1));
    }

    Tensor forward(const Tensor& x) const {
        const Tensor terms = Averages && !is_floating(x.dtype()) ? converted(x, DType::Float64) : x;
        const Shape kept = reduced(x.shape(), true);
        // Scaled by this, a sum is no larger than the mean, and has the same bits.
        const std::uint64_t count = Averages && x.numel() > 0 ? x.numel() / element_count(name, kept) : 1;
        const double scale = 1 / static_cast<double>(std::bit_ceil(count));
        Tensor totals = sum_down_to(name, terms, kept, plain_sums(terms.dtype()), scale);
        if (Averages) totals = totals / (terms_per_total(x.shape(), totals) * scale);
        if (Averages || is_floating(x.dtype())) totals = converted(totals, floating_dtype(x.dtype()));
        return keep_axes ? totals : reshape(totals, reduced(x.shape(), false));
    }

    void backward(BackwardStep& step) const {
        const Shape& shape = step.input_shape();
        const Tensor dy = Averages ? step.dy() / terms_per_total(shape, step.dy()) : step.dy();
        step.give(0, broadcast_to(keep_axes || axes.empty() ? dy : reshape(dy, reduced(shape, true)), shape));
    }

    Attributes attributes() const { return {{"axes", axes}, {"keep_axes", std::int64_t{keep_axes}}}; }

    static Samples samples() {
        Samples list;
        for (const Reduce& op : {Reduce{}, Reduce{{0, 2, 3}, true}, Reduce{{-1}}, Reduce{{1}}}) {
            list.push_back(
                {[op](const Tensors& x) { return run_op(op, x[0]); }, {randn({2, 3, 4, 9}, DType::Float64)}});
        }
        return list;
    }
};

}  // namespace

Tensor wide_sum(std::string_view op, const Tensor& x, const Ints& axes) {
    const SumKernels& table = kernels<SumKernels>();
    return sum_down_to(op, x, reduced_shape(x.shape(), axes, true),
                       x.dtype() == DType::Float64 ? table.float64 : table.widened_float32);
}

Tensor wide_sum_of_squares(std::string_view op, const Tensor& x, const Ints& axes) {
    const SumKernels& table = kernels<SumKernels>();
    return sum_down_to(op, x, reduced_shape(x.shape(), axes, true),
                       x.dtype() == DType::Float64 ? table.squared_float64 : table.squared_float32);
}

TILEGRAD_REGISTER_OPS(reduce, Reduce<false>, Reduce<true>);

}  // namespace detail

Tensor sum(const Tensor& x) { return run_op(detail::Reduce<false>{}, x); }
Tensor sum(const Tensor& x, const Ints& axes, bool keep_axes) {
    return run_op(detail::Reduce<false>{axes, keep_axes}, x);
}

Tensor mean(const Tensor& x) { return run_op(detail::Reduce<true>{}, x); }
Tensor mean(const Tensor& x, const Ints& axes, bool keep_axes) {
    return run_op(detail::Reduce<true>{axes, keep_axes}, x);
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
    if (x.shape() == shape) return x;
    const std::int64_t added = x.rank() - std::ssize(shape);
    bool fits = added >= 0;
    Ints axes;
    for (std::int64_t axis = 0; fits && axis < x.rank(); ++axis) {
        if (axis >= added && shape[axis - added] == x.shape()[axis]) continue;
        fits = axis < added || shape[axis - added] == 1;
        axes.push_back(axis);
    }
    detail::require(fits, "sum_to", "shape {} does not broadcast to the tensor's, {}", shape, x.shape());
    if (std::ssize(axes) == added) return sum(x, axes);
    return added == 0 ? sum(x, axes, true) : reshape(sum(x, axes, true), shape);
}

}  // namespace tilegrad
#endif
