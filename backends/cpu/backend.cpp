// The CPU back end. Small work goes straight to its kernel, and all else to the planner.
#include "tilegrad/framework/primitives/backend.hpp"

#include "tilegrad/backends/cpu/map/rows.hpp"
#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/backends/cpu/tiles/launch_check.hpp"
#include "tilegrad/framework/copy.hpp"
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

/// If `call` is small, gives `take` a function that computes it on the whole tensors, and returns true.
template <class Take>
[[gnu::always_inline]] inline bool as_small_work(const Call& call, const Take& take) {
    const auto as_one_row = [&](const RowWork& work) {
        void* rows[max_row_operands];
        return is_one_plain_block(call.output(), work.cost) && work.find_rows(rows) &&
               take([&] { work.kernel(rows, call.output().numel(), work.constants); });
    };
    if (const auto* map = std::get_if<Map>(&call.primitive)) return as_one_row(row_work(call, *map));
    if (const auto* update = std::get_if<Update>(&call.primitive)) return as_one_row(row_work(call, *update));
    if (const auto* matmul = std::get_if<Matmul>(&call.primitive)) {
        return call.output().rank() == 2 && is_one_plain_block(matmul_cost(call)) &&
               take([&] { multiply_at_once(call, *matmul); });
    }
    if (const auto* copy = std::get_if<Copy>(&call.primitive)) {
        return copy->reversed_axes.empty() && copy->interleaved_axes == 0 && is_one_plain_block(call.output()) &&
               take(
                   [&] { copy_box(call.output().shape(), elements_of(call.input()), elements_of(call.output())); });
    }
    const auto* fill = std::get_if<Fill>(&call.primitive);
    const auto* constant = fill != nullptr ? std::get_if<Fill::Constant>(&fill->values) : nullptr;
    return constant != nullptr && is_one_plain_block(call.output()) &&
           take([&] { fill_box(call.output().shape(), constant->value, elements_of(call.output())); });
}

class CpuBackend final : public Backend {
public:
    bool supports(const Call& call) const override {
        if (const auto* lines = std::get_if<primitive::Lines>(&call.primitive)) return fits_tiles(call, *lines);
        if (const auto* pool = std::get_if<primitive::Pool>(&call.primitive)) return fits_tiles(call, *pool);
        return true;
    }

    bool is_small(const Call& call) const override {
        return as_small_work(call, [](const auto& /*compute*/) { return true; });
    }

    void run(const Call& call) const override {
        const auto at_once = [](const auto& compute) {
            compute();
            return true;
        };
        if (!is_recording() && as_small_work(call, at_once)) return;
        std::visit([&](const auto& what) { run_on_tiles(call, what); }, call.primitive);
    }
};

constexpr CpuBackend the_cpu;

}  // namespace

constinit const Backend& cpu_backend = the_cpu;

}  // namespace tilegrad::detail
