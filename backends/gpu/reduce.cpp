// Reduce calls.
#include <cmath>

#include "tilegrad/backends/gpu/formula_text.hpp"
#include "tilegrad/backends/gpu/layouts.hpp"
#include "tilegrad/backends/gpu/primitives.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail::gpu {
namespace {

/// Floats are added in float64, so that a sum that fits its dtype does not overflow on the way.
DType sums_dtype(const Task& task, const Tensor& x) {
    return is_floating(x.dtype()) && task.gpu.has_float64() ? DType::Float64 : x.dtype();
}

void sum_on(const Lanes& lanes, const Task& task, const Tensor& x, const Tensor& totals, const Summing& summing) {
    lanes.run(Launch(task, "reduce", "sum", sums_dtype(task, x))
                  .reads("x", x)
                  .writes("totals", totals)
                  .define("SQUARES", summing.squares ? 1 : 0)
                  .number("scale", summing.scale)
                  .number("divisor", summing.divisor));
}

void sum_formula(const Task& task, const Call& call, const primitive::Map& terms, double scale) {
    const std::int64_t count = call.input().numel();
    if (count == 0) return fill(task.op, 0 * scale, call.output());  // The mean of nothing is NaN.
    const Lanes lanes(1, count, 1, true);
    const Tensor totals =
        lanes.parts() == 1 ? call.output() : new_tensor(task.op, {1, lanes.parts(), 1}, DType::Float64);
    Launch launch(task, "reduce", "sum_formula", terms.compute);
    add_formula(launch, terms);
    lanes.run(launch.reads("x0", call.input(0))
                  .reads("x1", call.input(1))
                  .writes("totals", totals)
                  .number("scale", scale, DType::Float64));
    if (lanes.parts() > 1) sum_lines(task, totals, call.output());
}

}  // namespace

void sum_lines(const Task& task, const Tensor& x, const Tensor& totals, const Summing& summing) {
    const Shape& shape = x.shape();
    const Lanes lanes(shape[0], shape[1], shape[2], true);
    if (lanes.parts() == 1) return sum_on(lanes, task, x, totals, summing);
    const Tensor parts = new_tensor(task.op, {shape[0], lanes.parts(), shape[2]}, sums_dtype(task, x));
    sum_on(lanes, task, x, parts, {summing.squares, summing.scale});
    sum_on({shape[0], lanes.parts(), shape[2]}, task, parts, totals, {.divisor = summing.divisor});
}

void run_on_gpu(const Task& task, const Call& call, const primitive::Reduce& reduce) {
    if (reduce.terms) return sum_formula(task, call, *reduce.terms, reduce.scale);
    Tensor terms = call.input();
    const Tensor& result = call.output();
    Shape shape = terms.shape();
    Ints strides[] = {terms.strides(), broadcast_view(task.op, result, shape).strides()};
    join_axes(memory_order(shape, terms.strides()), shape, strides);

    // One summed axis at a time, the innermost first.
    Summing summing{reduce.squares, reduce.scale};
    std::int64_t inner = 1;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        if (strides[1][axis] != 0) {
            inner *= shape[axis];
            continue;
        }
        const Shape lines{terms.numel() / (shape[axis] * inner), shape[axis], inner};
        const bool is_last = lines[0] * inner == result.numel();
        const Tensor totals = is_last ? result : new_tensor(task.op, {lines[0] * inner}, sums_dtype(task, terms));
        sum_lines(task, strided_view(terms, lines, dense_strides(lines)), totals, std::exchange(summing, {}));
        if (is_last) return;
        terms = totals;
    }
    sum_lines(task, strided_view(terms, {1, 1, inner}, {inner, inner, 1}), result, summing);
}

}  // namespace tilegrad::detail::gpu
