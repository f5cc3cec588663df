// Sharing tensors with libtorch and other libraries through DLPack, without copying. It needs DLPack's header, or
// libtorch's copy of it. Gradients do not flow between the libraries.
#pragma once

#if __has_include(<ATen/dlpack.h>)
#include <ATen/dlpack.h>
#else
#include <dlpack/dlpack.h>
#endif

#include <memory>
#include <string>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/view_hold.hpp"

namespace tilegrad {
namespace detail {

inline DLDataType dlpack_type(DType dtype) {
    constexpr std::uint8_t bool_code = 6;  // Headers before 0.8 have no name for it.
    constexpr std::uint8_t codes[] = {bool_code, kDLUInt,   kDLInt,   kDLInt,  kDLInt,
                                      kDLFloat,  kDLBfloat, kDLFloat, kDLFloat};
    return {codes[static_cast<int>(dtype)], static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

}  // namespace detail

/// Exports `x` in host memory, for example to pass to `at::fromDLPack`. The data stays alive until the receiver
/// calls the result's `deleter`.
inline DLManagedTensor* to_dlpack(const Tensor& x) {
    struct Shared {
        detail::ViewHold hold;
        Shape shape;
        Ints strides;
        DLManagedTensor managed{.dl_tensor = {.device = {kDLCPU, 0}}};
    };
    x.body().storage->use_on_host(true);
    auto* const shared = new Shared{{x, true}, x.shape(), x.strides()};
    shared->managed.dl_tensor = {x.body().data,
                                 {kDLCPU, 0},
                                 x.rank(),
                                 detail::dlpack_type(x.dtype()),
                                 shared->shape.data(),
                                 shared->strides.data(),
                                 0};
    shared->managed.manager_ctx = shared;
    shared->managed.deleter = [](DLManagedTensor* self) { delete static_cast<Shared*>(self->manager_ctx); };
    return &shared->managed;
}

/// Wraps a DLPack tensor in CPU memory, such as the result of `at::toDLPack`, and takes ownership of it. The
/// `deleter` is called when the last view of the data is destroyed. If this function throws, the caller still owns
/// `managed`.
inline Tensor from_dlpack(DLManagedTensor* managed) {
    if (managed == nullptr) throw Error("from_dlpack: the pointer is null");
    const DLTensor& given = managed->dl_tensor;
    if (given.device.device_type != kDLCPU) {
        throw Error("from_dlpack: the tensor is on device type " + std::to_string(given.device.device_type) +
                    "; expected one on the CPU");
    }
    if (given.ndim < 0) throw Error("from_dlpack: the tensor has " + std::to_string(given.ndim) + " axes");
    for (int number = 0; number <= static_cast<int>(DType::Float64); ++number) {
        const DLDataType own = detail::dlpack_type(DType{number});
        if (own.code != given.dtype.code || own.bits != given.dtype.bits || given.dtype.lanes != 1) continue;
        const auto release = [managed] {
            if (managed->deleter != nullptr) managed->deleter(managed);
        };
        return from_buffer(
            static_cast<char*>(given.data) + given.byte_offset, Shape(given.shape, given.shape + given.ndim),
            DType{number},
            {given.strides == nullptr ? Ints() : Ints(given.strides, given.strides + given.ndim), release});
    }
    throw Error("from_dlpack: the elements have type code " + std::to_string(given.dtype.code) + " and " +
                std::to_string(given.dtype.bits) + " bits; expected bool, uint8, int8, int32, int64 or a float");
}

}  // namespace tilegrad
