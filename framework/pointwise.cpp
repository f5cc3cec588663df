#include "tilegrad/framework/pointwise.hpp"

#include <algorithm>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/launch_queue.hpp"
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
    bool updates;
    bool has_live_constants;

    void operator()(const Block& block) const {
        const double* numbers = has_live_constants ? block.views[operand_count].data<double>() : constants.data();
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
                for (int i = 0; i < operand_count; ++i) {
                    parts[i] = planes[i];
                    parts[i].data += (row * parts[i].row_step + column * parts[i].column_step) *
                                     static_cast<std::int64_t>(size_of(parts[i].dtype));
                }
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

/// Whether the kernel can take `x` as one row, beside `model`.
bool is_plain_row(const TensorBody& x, const TensorBody& model, DType compute) {
    return x.dtype == compute && x.shape == model.shape &&
           (model.row_major ? x.row_major : x.strides == model.strides);
}

/// Fills `rows` with the tensors as they lie, if a launch would do nothing but call the kernel on those.
bool lie_as_rows(const Pointwise& pointwise, TensorRefs inputs, TensorRefs outputs, void** rows) {
    const TensorBody& model = outputs[0]->body();
    if (!runs_inline(static_cast<double>(model.numel) * pointwise.cost)) return false;
    if (!model.row_major && !is_dense(*outputs[0])) return false;
    for (const TensorRefs tensors : {inputs, outputs}) {
        for (const Tensor* tensor : tensors) {
            if (!is_plain_row(tensor->body(), model, pointwise.compute)) return false;
            *rows++ = tensor->body().data;
        }
    }
    return true;
}

void launch_rows(const Pointwise& pointwise, TensorRefs inputs, TensorRefs outputs, bool updating,
                 const Tensor& live_constants) {
    const Tensor& model = *outputs[0];
    const std::size_t count = inputs.size() + outputs.size();
    const auto operand = [&](std::size_t i) -> const Tensor& {
        return i < inputs.size() ? *inputs[i] : *outputs[i - inputs.size()];
    };
    Shape shape = model.shape();
    Ints strides[max_row_operands];
    for (std::size_t i = 0; i < count; ++i) {
        const Tensor& x = operand(i);
        strides[i] = x.shape() == shape ? x.strides() : broadcast_view(pointwise.name, x, shape).strides();
    }
    join_axes(memory_order(shape, model.strides()), shape, {strides, count});

    Work work{.name = pointwise.name, .cost = pointwise.cost};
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
    if (live_constants.defined()) work.operands.push_back(reads(live_constants, {Reach::all()}));
    launch(work,
           RowRunner{pointwise.kernel, pointwise.compute, pointwise.constants, static_cast<int>(inputs.size()),
                     static_cast<int>(count), updating, live_constants.defined()});
}

bool is_spare(const Tensor& x) { return is_sole_owner(x) && !x.requires_grad(); }

/// The output of `map_rows`, not yet written.
Tensor result_for(std::string_view op, TensorRefs inputs, DType dtype, bool reuse_first) {
    const Tensor& first = *inputs[0];
    Shape shape = first.shape();
    for (const Tensor* x : inputs.subspan(1)) shape = broadcast_shapes(op, shape, x->shape());
    const auto model =
        std::ranges::find_if(inputs, [&](const Tensor* x) { return x->shape() == shape && !repeats_elements(*x); });
    if (model == inputs.end()) return new_tensor(op, shape, dtype);
    const bool reuses =
        reuse_first && *model == &first && first.dtype() == dtype && is_spare(first) && is_dense(first);
    return reuses ? alias(first) : new_tensor_like(**model, dtype);
}

[[gnu::noinline]] Tensor map_any_rows(const Pointwise& pointwise, TensorRefs inputs, DType result,
                                      bool reuse_first) {
    Tensor output = result_for(pointwise.name, inputs, result, reuse_first);
    const Tensor* const outputs[] = {&output};
    if (void* rows[max_row_operands]; lie_as_rows(pointwise, inputs, outputs, rows)) {
        pointwise.kernel(rows, output.numel(), pointwise.constants.data());
    } else {
        launch_rows(pointwise, inputs, outputs, false, {});
    }
    return output;
}

}  // namespace

Tensor map_rows(const Pointwise& pointwise, TensorRefs inputs, DType result, bool reuse_first) {
    // Small row-major tensors of one shape are the case in which the time goes into anything but the kernel.
    const Tensor& first = *inputs[0];
    const TensorBody& model = first.body();
    bool is_plain = result == pointwise.compute && runs_inline(static_cast<double>(model.numel) * pointwise.cost);
    void* rows[max_row_operands];
    for (std::size_t i = 0; is_plain && i < inputs.size(); ++i) {
        const TensorBody& body = inputs[i]->body();
        is_plain = body.row_major && body.dtype == result && (i == 0 || body.shape == model.shape);
        rows[i] = body.data;
    }
    if (!is_plain) return map_any_rows(pointwise, inputs, result, reuse_first);
    Tensor output = reuse_first && is_spare(first) ? alias(first) : new_tensor_like(first, result);
    rows[inputs.size()] = output.body().data;
    pointwise.kernel(rows, model.numel, pointwise.constants.data());
    return output;
}

void update_rows(const Pointwise& pointwise, TensorRefs inputs, TensorRefs targets, const Tensor& live_constants) {
    for (const Tensor* target : targets) note_write(pointwise.name, *target);
    const double* constants = live_constants.defined() ? reinterpret_cast<const double*>(live_constants.body().data)
                                                       : pointwise.constants.data();
    RowCall call{pointwise.kernel, {}, targets[0]->numel(), constants};
    // A queue would outlive constants that are not in a tensor.
    const bool is_queued = active_queue != nullptr;
    if ((is_queued && !live_constants.defined()) || !lie_as_rows(pointwise, inputs, targets, call.rows)) {
        return launch_rows(pointwise, inputs, targets, true, live_constants);
    }
    is_queued ? active_queue->add(call) : call.kernel(call.rows, call.count, constants);
}

}  // namespace tilegrad::detail
