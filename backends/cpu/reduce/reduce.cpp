// Reduce calls.
#include <cmath>
#include <cstring>

#include "tilegrad/backends/cpu/map/row_kernels.hpp"
#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/backends/cpu/reduce/sum_kernels.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/formula/formula.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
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

const SumKernels::Pair& sum_kernels(DType terms, DType totals, bool squares) {
    const SumKernels& table = kernels<SumKernels>();
    if (squares) return terms == DType::Float64 ? table.squared_float64 : table.squared_float32;
    if (terms != totals) return table.widened_float32;
    return terms == DType::Float64 ? table.float64 : (is_floating(terms) ? table.float32 : table.int64);
}

void sum_formula(const Call& call, const primitive::Map& terms, double scale) {
    const FormulaKernels& table = terms.formula->cpu_kernels();
    launch({.name = call.name,
            .space = {{.length = call.input().numel(), .grain = 256, .summed = true}},
            .operands = {reads(call.input(0)), reads(call.input(1)), sums(call.output())},
            .cost = terms.formula->cost},
           [sum = terms.compute == DType::Float64 ? table.sum_float64 : table.sum_float32,
            number = terms.constants[0], scale](const Block& block) {
               double& result = *block.views[2].data<double>();
               result = (block.first ? 0 : result) + sum(block.views[0], block.views[1], number, scale);
               if (std::isinf(scale)) result = std::nan("");  // the mean of nothing
           });
}

}  // namespace

bool sums_rows(const Call& call, const primitive::Reduce& reduce) {
    const TensorBody& x = call.input().body();
    const TensorBody& totals = call.output().body();
    return !reduce.terms && x.row_major && totals.row_major && x.shape.size() == 2 && x.shape[0] > 1 &&
           x.shape[1] > 1 && totals.shape == Shape{1, x.shape[1]};
}

void sum_rows_at_once(const Call& call, const primitive::Reduce& reduce) {
    const TensorBody& x = call.input().body();
    const TensorBody& totals = call.output().body();
    std::memset(totals.data, 0, totals.numel * size_of(totals.dtype));
    sum_kernels(x.dtype, totals.dtype, reduce.squares)
        .down(x.data, x.shape[0], x.shape[1], x.shape[1], totals.data, 0, reduce.scale);
}

void run_on_tiles(const Call& call, const primitive::Reduce& reduce) {
    if (reduce.terms) return sum_formula(call, *reduce.terms, reduce.scale);
    const Tensor& x = call.input();
    const Tensor& result = call.output();
    Shape shape = x.shape();
    Ints strides[] = {x.strides(), broadcast_view(call.name, result, shape).strides()};
    join_axes(memory_order(shape, x.strides()), shape, strides);
    if (shape.size() == 1) {
        shape.insert(shape.begin(), 1);
        for (Ints& steps : strides) steps.insert(steps.begin(), 0);
    }
    Work work{.name = call.name, .cost = sum_cost};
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

    const SumKernels::Pair& pair = sum_kernels(x.dtype(), result.dtype(), reduce.squares);
    const SumKernels::Add add = work.space.back().summed ? pair.across : pair.down;
    launch(work, [add, scale = reduce.scale](const Block& block) { sum_block(block, add, scale); });
}

}  // namespace tilegrad::detail
