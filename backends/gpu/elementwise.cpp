// Map, Copy, Update and Check calls.
#include <algorithm>

#include "tilegrad/backends/gpu/formula_text.hpp"
#include "tilegrad/backends/gpu/layouts.hpp"
#include "tilegrad/backends/gpu/primitives.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail::gpu {
namespace {

using Access = Operand::Access;

constexpr std::int64_t transposed_tile = 32;

Tensor reversed(const Tensor& x, const Ints& axes) {
    Ints strides = x.strides();
    std::int64_t offset = 0;
    for (const std::int64_t axis : axes) {
        offset += (x.size(axis) - 1) * strides[axis];
        strides[axis] = -strides[axis];
    }
    return strided_view(x, x.shape(), strides, offset);
}

/// False, with nothing done, unless `x` and `y` are contiguous along two different axes that fill much of a tile.
bool transpose_in_tiles(const Task& task, const Tensor& x, const Tensor& y, DType dtype) {
    Shape shape = y.shape();
    Ints strides[] = {x.strides(), y.strides()};
    join_axes(memory_order(shape, y.strides()), shape, strides);
    const std::size_t row_axis = shape.size() - 1;
    const auto column_axis = static_cast<std::size_t>(std::ranges::find(strides[0], 1) - strides[0].begin());
    if (column_axis >= row_axis || strides[1][row_axis] != 1 || strides[0][row_axis] == 0) return false;
    const std::int64_t rows = std::exchange(shape[row_axis], 1);
    const std::int64_t columns = std::exchange(shape[column_axis], 1);
    if (std::min(rows, columns) < transposed_tile / 2) return false;
    const std::int64_t row_tiles = ceil_div(rows, transposed_tile);
    const std::int64_t column_tiles = ceil_div(columns, transposed_tile);
    Launch(task, "elementwise", "transpose", dtype)
        .reads("x", x)
        .writes("y", y)
        .axes(shape)
        .strides("x", strides[0])
        .strides("y", strides[1])
        .index("rows", rows)
        .index("columns", columns)
        .index("row_step", strides[0][row_axis])
        .index("column_step", strides[1][column_axis])
        .divisor("row_tiles", row_tiles)
        .divisor("column_tiles", column_tiles)
        .run(element_count(task.op, shape) * row_tiles * column_tiles);
    return true;
}

}  // namespace

void run_on_gpu(const Task& task, const Call& call, const primitive::Map& map) {
    constexpr std::string_view names[] = {"x0", "x1", "x2", "x3", "x4", "x5", "x6"};
    Launch launch(task, "elementwise", "map", map.compute);
    add_formula(launch, map);
    NamedOperands operands;
    for (const Tensor* input : call.inputs) operands.push_back({names[operands.size()], input, Access::Read});
    operands.push_back({"y", &call.output(), Access::Write});
    run_elementwise(launch, task.op, operands);
}

void run_on_gpu(const Task& task, const Call& call, const primitive::Copy& copy) {
    if (call.output().numel() == 0) return;
    const bool converts = call.input().dtype() != call.output().dtype();
    const Tensor source = converts ? call.input() : as_bits(call.input());
    const Tensor x = copy.reversed_axes.empty() ? source : reversed(source, copy.reversed_axes);
    const Tensor y = converts ? call.output() : as_bits(call.output());
    const DType dtype = converts ? compute_dtype(x.dtype()) : x.dtype();
    if (x.strides() != y.strides() && transpose_in_tiles(task, x, y, dtype)) return;
    Launch launch(task, "elementwise", "copy", dtype);
    run_elementwise(launch, task.op, {{"x", &x, Access::Read}, {"y", &y, Access::Write}});
}

void run_on_gpu(const Task& task, const Call& call, const primitive::Update& update) {
    const Tensor none;
    const auto state = [&](std::size_t i) { return i + 1 < call.outputs.size() ? call.outputs[i + 1] : &none; };
    Launch launch(task, "update", "update", compute_dtype(call.output().dtype()));
    launch.define("METHOD", static_cast<std::int64_t>(update.method))
        .reads("constants", call.input(1))
        .sees_faults();
    run_elementwise(launch, task.op,
                    {{"gradient", &call.input(), Access::Read},
                     {"state0", state(0), Access::Update},
                     {"state1", state(1), Access::Update},
                     {"state2", state(2), Access::Update},
                     {"parameter", &call.output(), Access::Update}});
}

void run_on_gpu(const Task& task, const Call& call, const primitive::Check& check) {
    Launch(task, "elementwise", "check", DType::Int64)
        .reads("flags", call.input())
        .may_report(Fault::Kind::Check, check.message)
        .run_for(call.input().numel());
}

void add_to(const Task& task, const Tensor& total, const Tensor& part) {
    Launch launch(task, "elementwise", "add", compute_dtype(total.dtype()));
    run_elementwise(launch, task.op, {{"part", &part, Access::Read}, {"total", &total, Access::Update}});
}

}  // namespace tilegrad::detail::gpu
