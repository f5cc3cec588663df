#include "tilegrad/framework/primitives/call.hpp"

#include "tilegrad/framework/device/residency.hpp"
#include "tilegrad/framework/primitives/backend.hpp"
#include "tilegrad/framework/record/call_record.hpp"
#include "tilegrad/framework/warn.hpp"

namespace tilegrad {
namespace detail {
namespace {

const Backend& backend_for(const Call& call, const Device* device) {
    const Backend* own = device != nullptr ? device->backend() : nullptr;
    return own != nullptr && own->supports(call) ? *own : cpu_backend;
}

void bring_to_host(const Call& call) {
    const auto use = [](const Tensor* x, bool writes) {
        if (x->defined()) x->body().storage->use_on_host(writes);
    };
    for (const Tensor* input : call.inputs) use(input, false);
    for (const Tensor* output : call.outputs) use(output, true);
    if (const auto* host = std::get_if<primitive::Host>(&call.primitive)) {
        for (const Operand& operand : host->work->operands)
            use(operand.tensor, operand.access != Operand::Access::Read);
    }
}

/// `backend_for`, in a process where the device or an operand may be on a GPU.
[[gnu::noinline]] const Backend& backend_among_gpus(const Call& call) {
    const Device& device = current_device();
    const Backend& backend = backend_for(call, &device);
    if (!backend.gpu_name().empty()) return backend;
    if (device.is_gpu() && !std::holds_alternative<primitive::Host>(call.primitive)) {
        warn(call.name, "{} cannot run this call, which needs float64, so it runs on the host", device.name());
    }
    // A launch that is put off fetches its operands when it runs.
    if (!is_deferring()) bring_to_host(call);
    return backend;
}

struct Pointers : SmallVector<const Tensor*> {
    explicit Pointers(std::initializer_list<Tensor> tensors) {
        for (const Tensor& x : tensors) push_back(&x);
    }
    TensorRefs refs() const { return {data(), size()}; }
};

}  // namespace

void submit(const Call& call) {
    const Backend& backend = gpu_use.load(std::memory_order_relaxed) == GpuUse::None
                                 ? backend_for(call, scoped_device)
                                 : backend_among_gpus(call);
    is_recording() ? record_call(call, backend) : backend.run(call);
}

void submit(std::string_view name, Primitive primitive, std::initializer_list<Tensor> inputs,
            std::initializer_list<Tensor> outputs) {
    submit({name, std::move(primitive), Pointers(inputs).refs(), Pointers(outputs).refs()});
}

bool is_supported(Primitive primitive, std::initializer_list<Tensor> inputs) {
    const Pointers operands(inputs);
    const Call call("", std::move(primitive), operands.refs(), {});
    return backend_for(call, &current_device()).supports(call);
}

void launch_with(KernelPromise promise, const Work& work, const Kernel& kernel) {
    submit({work.name, primitive::Host{&work, &kernel, promise}, {}, {}});
}

}  // namespace detail

void launch(const Work& work, const Kernel& kernel) {
    for (const Operand& operand : work.operands) {
        if (operand.access != Operand::Access::Read && operand.tensor->defined())
            operand.tensor->body().storage->kernel_writes.fetch_add(1, std::memory_order_relaxed);
    }
    detail::launch_with(detail::KernelPromise::None, work, kernel);
}

}  // namespace tilegrad
