// Broadcasts, converts and gathers the operands of a row kernel.
#include <algorithm>

#include "tilegrad/backends/cpu/map/rows.hpp"
#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

/// An operand that the kernel cannot use where it lies is staged through this many bytes.
constexpr std::int64_t stage_bytes = 2048;
/// A row of fewer elements is not worth a call of its own.
constexpr std::int64_t long_row = 32;

/// Runs a row kernel over the boxes of one block.
struct RowRunner {
    RowKernel kernel;
    DType compute;
    Constants constants;
    int input_count;
    int operand_count;
    bool updates;  ///< It reads the outputs too, and its constants are one more operand.

    void operator()(const Block& block) const {
        const double* numbers = updates ? block.views[operand_count].data<double>() : constants.data();
        const View& first = block.views[0];
        for_each_index(first.shape, std::max(first.rank - 2, 0), [&](const Ints& index) {
            Plane planes[max_row_operands];
            for (int i = 0; i < operand_count; ++i) {
                const View& view = block.views[i];
                planes[i] = {view.bytes + offset_of(index, view.strides) * std::int64_t(size_of(view.dtype)),
                             view.dtype, view.rank > 1 ? view.strides[view.rank - 2] : 0,
                             view.strides[view.rank - 1]};
            }
            run_plane(first.rank > 1 ? first.shape[first.rank - 2] : 1, first.shape[first.rank - 1], planes,
                      numbers, block.scratch);
        });
    }

    void run_plane(std::int64_t rows, std::int64_t columns, const Plane* planes, const double* numbers,
                   std::byte* stages) const {
        bool staged[max_row_operands];
        bool any_staged = false;
        bool any_transposed = false;
        for (int i = 0; i < operand_count; ++i) {
            const Plane& plane = planes[i];
            staged[i] = plane.dtype != compute || plane.column_step != 1 ||
                        (rows > 1 && columns < long_row && plane.row_step != columns);
            any_staged |= staged[i];
            any_transposed |= rows > 1 && plane.row_step == 1 && plane.column_step > 1;
        }
        const std::int64_t room = stage_bytes / static_cast<std::int64_t>(size_of(compute));
        const std::int64_t width = any_staged ? std::min(columns, any_transposed ? long_row : room) : columns;
        const std::int64_t height = any_staged ? room / width : rows;
        Patch patch{.staged = staged, .stages = stages, .numbers = numbers};
        for (std::int64_t row = 0; row < rows; row += height) {
            for (std::int64_t column = 0; column < columns; column += width) {
                Plane parts[max_row_operands];
                for (int i = 0; i < operand_count; ++i) parts[i] = planes[i].from(row, column);
                run_patch(std::min(height, rows - row), std::min(width, columns - column), parts, patch);
            }
        }
    }

    struct Patch {
        const bool* staged;
        std::byte* stages;
        const double* numbers;
        const std::byte* held[max_row_operands] = {};  ///< What each stage was last filled from.
        std::int64_t held_columns = 0;
    };

    void run_patch(std::int64_t rows, std::int64_t columns, const Plane* parts, Patch& patch) const {
        void* pointers[max_row_operands];
        std::int64_t steps[max_row_operands];
        bool one_run = true;
        const auto stage = [&](int i) { return Plane{patch.stages + i * stage_bytes, compute, columns, 1}; };
        for (int i = 0; i < operand_count; ++i) {
            pointers[i] = patch.staged[i] ? stage(i).data : parts[i].data;
            steps[i] = patch.staged[i] ? columns : parts[i].row_step;
            one_run &= rows == 1 || steps[i] == columns;
            if (!patch.staged[i] || (i >= input_count && !updates)) continue;
            // A broadcast input often is in its stage already.
            if (patch.held[i] != parts[i].data || patch.held_columns != columns) {
                copy_plane(rows, columns, parts[i], stage(i));
            }
            patch.held[i] = parts[i].data;
        }
        patch.held_columns = columns;
        for (std::int64_t row = 0; row < (one_run ? 1 : rows); ++row) {
            kernel(pointers, one_run ? rows * columns : columns, patch.numbers);
            for (int i = 0; i < operand_count; ++i) {
                pointers[i] = static_cast<std::byte*>(pointers[i]) + steps[i] * std::int64_t(size_of(compute));
            }
        }
        for (int i = input_count; i < operand_count; ++i) {
            if (patch.staged[i]) copy_plane(rows, columns, stage(i), parts[i]);
        }
    }
};

/// With `live_constants`, the outputs are read too, and the constants are that tensor's, which may change between
/// replays.
void launch_rows(const Call& call, const RowWork& rows, const Constants& constants, const Tensor& live_constants) {
    const TensorRefs inputs = call.inputs.first(rows.input_count);
    const TensorRefs outputs = call.outputs;
    const bool updating = live_constants.defined();
    const Tensor& model = *outputs[0];
    const std::size_t count = inputs.size() + outputs.size();
    const auto operand = [&](std::size_t i) -> const Tensor& {
        return i < inputs.size() ? *inputs[i] : *outputs[i - inputs.size()];
    };
    Shape shape = model.shape();
    Ints strides[max_row_operands];
    for (std::size_t i = 0; i < count; ++i) {
        const Tensor& x = operand(i);
        strides[i] = x.shape() == shape ? x.strides() : broadcast_view(call.name, x, shape).strides();
    }
    join_axes(memory_order(shape, model.strides()), shape, {strides, count});

    Work work{.name = call.name, .cost = rows.cost};
    work.scratch = [count](const Shape&) { return count * stage_bytes; };
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const bool innermost = std::any_of(strides, strides + count, [&](const Ints& of) { return of[axis] == 1; });
        work.space.push_back({.length = shape[axis], .grain = innermost ? 64 : 1});
    }
    Tensor views[max_row_operands];
    work.operands.reserve(count + 1);
    for (std::size_t i = 0; i < count; ++i) {
        views[i] = strided_view(operand(i), shape, strides[i]);
        work.operands.push_back(i < inputs.size() ? reads(views[i])
                                : updating        ? updates(views[i])
                                                  : writes(views[i]));
    }
    if (updating) work.operands.push_back(reads(live_constants, {Reach::all()}));
    launch(work, RowRunner{rows.kernel, rows.compute, constants, static_cast<int>(inputs.size()),
                           static_cast<int>(count), updating});
}

}  // namespace

RowWork row_work(const Call& call, const primitive::Update& update) {
    const auto& [float32, float64] = kernels<UpdateKernels>().of[static_cast<int>(update.method)];
    const DType compute = compute_dtype(call.output().dtype());
    return {compute == DType::Float64 ? float64 : float32, compute, static_cast<double>(call.outputs.size()),
            reinterpret_cast<const double*>(call.input(1).body().data), 1};
}

void run_on_tiles(const Call& call, const primitive::Map& map) {
    launch_rows(call, row_work(call, map), map.constants, {});
}

void run_on_tiles(const Call& call, const primitive::Update& update) {
    launch_rows(call, row_work(call, update), {}, call.input(1));
}

}  // namespace tilegrad::detail
