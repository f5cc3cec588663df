#include "tilegrad/framework/primitives/call.hpp"

#include "tilegrad/framework/primitives/backend.hpp"
#include "tilegrad/framework/record/call_record.hpp"

namespace tilegrad {
namespace detail {
namespace {

const Backend& backend_for(const Call& call) {
    const Backend* own = scoped_device != nullptr ? scoped_device->backend() : nullptr;
    return own != nullptr && own->supports(call) ? *own : cpu_backend;
}

struct Pointers : SmallVector<const Tensor*> {
    explicit Pointers(std::initializer_list<Tensor> tensors) {
        for (const Tensor& x : tensors) push_back(&x);
    }
    TensorRefs refs() const { return {data(), size()}; }
};

}  // namespace

void submit(const Call& call) {
    const Backend& backend = backend_for(call);
    is_recording() ? record_call(call, backend) : backend.run(call);
}

void submit(std::string_view name, Primitive primitive, std::initializer_list<Tensor> inputs,
            std::initializer_list<Tensor> outputs) {
    submit({name, std::move(primitive), Pointers(inputs).refs(), Pointers(outputs).refs()});
}

bool is_supported(Primitive primitive, std::initializer_list<Tensor> inputs) {
    const Pointers operands(inputs);
    const Call call("", std::move(primitive), operands.refs(), {});
    return backend_for(call).supports(call);
}

}  // namespace detail

void launch(const Work& work, const Kernel& kernel) {
    detail::submit({work.name, detail::primitive::Host{&work, &kernel}, {}, {}});
}

}  // namespace tilegrad
