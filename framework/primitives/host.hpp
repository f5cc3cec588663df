#pragma once

#include "tilegrad/framework/device/launch.hpp"

namespace tilegrad::detail {

/// What a program's optimization passes may assume about a kernel.
enum class KernelPromise {
    None,
    OnlyOperands,  ///< It cannot fail, and touches nothing but its operands.
    /// As `OnlyOperands`, and an output may also alias an input of the same shape and strides, because a block
    /// reads each element before it writes it.
    InPlace,
};

/// `launch`, for a kernel that keeps `promise`.
void launch_with(KernelPromise promise, const Work& work, const Kernel& kernel);

namespace primitive {

/// A C++ kernel that runs on the CPU's tiles, as submitted by the public `launch`. Its operands are those of
/// `work`.
///
/// Both pointers are valid only during `submit`, so a recorded call stores the planned launch instead.
struct Host {
    const Work* work;
    const Kernel* kernel;
    KernelPromise promise;
};

}  // namespace primitive
}  // namespace tilegrad::detail
