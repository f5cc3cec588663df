#include "tilegrad/backends/gpu/backend.hpp"

#include <algorithm>

#include "tilegrad/backends/gpu/primitives.hpp"

namespace tilegrad::detail::gpu {
namespace {

bool needs_float64(const Call& call) {
    const auto is_float64 = [](const Tensor* x) { return x->defined() && x->dtype() == DType::Float64; };
    const auto* map = std::get_if<primitive::Map>(&call.primitive);
    const auto* fill = std::get_if<primitive::Fill>(&call.primitive);
    return std::ranges::any_of(call.inputs, is_float64) || std::ranges::any_of(call.outputs, is_float64) ||
           (map != nullptr && map->compute == DType::Float64) || (fill != nullptr && fills_in_float64(*fill));
}

}  // namespace

bool GpuBackend::supports(const Call& call) const {
    if (const auto* host = std::get_if<primitive::Host>(&call.primitive)) return !host->work->gpu.body.empty();
    // The backward pass may run on the CPU, which must then know the taps.
    if (std::holds_alternative<primitive::Pool>(call.primitive) && !cpu_backend.supports(call)) return false;
    if (std::holds_alternative<primitive::Sample>(call.primitive)) return false;
    return gpu_.has_float64() || !needs_float64(call);
}

void GpuBackend::run(const Call& call) const {
    const Task task{gpu_, call.name, tensor_cores_};
    const auto run_kind = [&]<class Kind>(const Kind& what) {
        if constexpr (!std::is_same_v<Kind, primitive::Sample>) run_on_gpu(task, call, what);
    };
    std::visit(run_kind, call.primitive);
}

}  // namespace tilegrad::detail::gpu
