#pragma once

#include "tilegrad/framework/device/launch.hpp"

namespace tilegrad::detail {

/// What the passes of a program may assume of a closure.
enum class KernelPromise {
    None,
    OnlyOperands,  ///< It cannot fail, and touches nothing but its operands.
    /// Also, an output may lie on an input of the same shape and strides: a block reads before it writes there.
    InPlace,
};

/// `launch`, for a kernel that keeps `promise`.
void launch_with(KernelPromise promise, const Work& work, const Kernel& kernel);

namespace primitive {

/// A closure on the CPU's tiles: the public `launch`. Its operands are those of `work`.
///
/// Both pointers last only while the call is submitted. A record keeps its planned launch instead.
struct Host {
    const Work* work;
    const Kernel* kernel;
    KernelPromise promise;
};

}  // namespace primitive
}  // namespace tilegrad::detail
