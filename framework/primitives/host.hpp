#pragma once

#include "tilegrad/framework/device/launch.hpp"

namespace tilegrad::detail::primitive {

/// A closure on the CPU's tiles: the public `launch`. Its operands are those of `work`.
///
/// Both pointers last only while the call is submitted. A record keeps its planned launch instead.
struct Host {
    const Work* work;
    const Kernel* kernel;
};

}  // namespace tilegrad::detail::primitive
