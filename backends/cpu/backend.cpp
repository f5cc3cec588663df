// The CPU back end. Small work goes straight to its kernel, and all else to the planner.
#include "tilegrad/framework/primitives/backend.hpp"

#include <algorithm>

#include "tilegrad/backends/cpu/map/rows.hpp"
#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/backends/cpu/tiles/launch_check.hpp"
#include "tilegrad/framework/formula/formula.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/record/call_record.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

using primitive::Copy;
using primitive::Fill;
using primitive::Map;
using primitive::Matmul;
using primitive::Update;

/// Whether the planner would make one block of this much work, and run it in the tensors themselves, unchecked.
bool is_one_plain_block(double cost) {
    return cost < 2 * min_block_cost && active_check == nullptr &&
           (scoped_device == nullptr || !scoped_device->options().isolated);
}

bool is_one_plain_block(const Tensor& output, double cost_per_element = 1) {
    return is_one_plain_block(static_cast<double>(output.numel()) * cost_per_element);
}

Strided elements_of(const Tensor& x) { return {x.body().data, x.dtype(), x.strides().data()}; }

/// Whether each operand of `work` is one row as it is.
bool are_rows(const Call& call, const RowWork& work) {
    const TensorBody& model = call.output().body();
    const auto is_row = [&](const Tensor* operand) {
        const TensorBody& x = operand->body();
        return x.dtype == work.compute && x.numel == model.numel &&
               (model.row_major ? x.row_major : x.shape == model.shape && x.strides == model.strides);
    };
    return (model.row_major || is_dense(call.output())) && std::ranges::all_of(call.outputs, is_row) &&
           std::ranges::all_of(call.inputs.first(work.input_count), is_row);
}

/// Whether a call on rows is small. If so, and with `Runs`, it is computed here on the whole tensors.
template <bool Runs>
[[gnu::always_inline]] inline bool as_small_rows(const Call& call, const RowWork& work) {
    if (!is_one_plain_block(call.output(), work.cost)) return false;
    void* rows[max_row_operands];
    void** row = rows;
    for (const Tensor* input : call.inputs.first(work.input_count)) *row++ = input->body().data;
    for (const Tensor* output : call.outputs) *row++ = output->body().data;
    if (Runs) work.kernel(rows, call.output().numel(), work.constants);
    return true;
}

/// Likewise, for any call but a plain map.
template <bool Runs>
[[gnu::noinline]] bool as_other_small_work(const Call& call) {
    const auto on_rows = [&](const RowWork& work) {
        return are_rows(call, work) && as_small_rows<Runs>(call, work);
    };
    if (const auto* map = std::get_if<Map>(&call.primitive)) return on_rows(row_work(call, *map));
    if (const auto* update = std::get_if<Update>(&call.primitive)) return on_rows(row_work(call, *update));
    if (const auto* matmul = std::get_if<Matmul>(&call.primitive)) {
        if (call.output().rank() != 2 || !is_one_plain_block(matmul_cost(call))) return false;
        if (Runs) multiply_at_once(call, *matmul);
        return true;
    }
    if (const auto* reduce = std::get_if<primitive::Reduce>(&call.primitive)) {
        if (!sums_rows(call, *reduce) || !is_one_plain_block(call.input(), sum_cost)) return false;
        if (Runs) sum_rows_at_once(call, *reduce);
        return true;
    }
    if (const auto* copy = std::get_if<Copy>(&call.primitive)) {
        if (!copy->reversed_axes.empty() || copy->interleaved_axes > 0 || !is_one_plain_block(call.output()))
            return false;
        if (Runs) copy_box(call.output().shape(), elements_of(call.input()), elements_of(call.output()));
        return true;
    }
    const auto* fill = std::get_if<Fill>(&call.primitive);
    const auto* constant = fill != nullptr ? std::get_if<Fill::Constant>(&fill->values) : nullptr;
    if (constant == nullptr || !is_one_plain_block(call.output())) return false;
    if (Runs) fill_box(call.output().shape(), constant->value, elements_of(call.output()));
    return true;
}

/// Likewise, for any call. Most tiny ops are plain maps, so those pay for nothing else.
template <bool Runs>
[[gnu::always_inline]] inline bool as_small_work(const Call& call) {
    const auto* map = std::get_if<Map>(&call.primitive);
    return map != nullptr && map->is_plain ? as_small_rows<Runs>(call, row_work(call, *map))
                                           : as_other_small_work<Runs>(call);
}

[[gnu::noinline]] void run_planned(const Call& call) {
    std::visit([&](const auto& what) { run_on_tiles(call, what); }, call.primitive);
}

class CpuBackend final : public Backend {
public:
    bool supports(const Call& call) const override {
        if (const auto* map = std::get_if<Map>(&call.primitive)) return map->formula->cpu_kernels != nullptr;
        if (const auto* lines = std::get_if<primitive::Lines>(&call.primitive)) return fits_tiles(call, *lines);
        if (const auto* pool = std::get_if<primitive::Pool>(&call.primitive)) return fits_tiles(call, *pool);
        if (const auto* heads = std::get_if<primitive::Attention>(&call.primitive)) return fits_tiles(call, *heads);
        if (std::holds_alternative<primitive::Sample>(call.primitive)) return !current_device().options().isolated;
        return true;
    }

    bool is_small(const Call& call) const override { return as_small_work<false>(call); }

    void run(const Call& call) const override {
        if (is_recording() || !as_small_work<true>(call)) run_planned(call);
    }
};

constexpr CpuBackend the_cpu;

}  // namespace

constinit const Backend& cpu_backend = the_cpu;

}  // namespace tilegrad::detail
