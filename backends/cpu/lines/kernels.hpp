// The kernels that work on whole lines. Their operands are those of a Lines call, outputs last.
#pragma once

#include <cstdint>

#include "tilegrad/framework/device/block.hpp"
#include "tilegrad/framework/primitives/lines.hpp"

namespace tilegrad::detail {

/// What a kernel knows besides its operands.
struct LineSettings : primitive::Lines {
    bool across;  ///< Each lane has a line of its own.
};

struct LineKernel {
    using Run = void (*)(const Block& block, const LineSettings& settings);
    Run float32;
    Run float64;
    int buffers;  ///< The lines that it keeps in scratch memory.
    double cost;
};

struct LineKernels {
    LineKernel softmax;
    LineKernel softmax_backward;
    LineKernel log_softmax;
    LineKernel log_softmax_backward;
    LineKernel layer_norm;
    LineKernel layer_norm_backward;
    LineKernel cross_entropy;
    LineKernel cross_entropy_backward;
};

/// Finds the extremes of (x; values, indices), and carries them over from earlier stages of the line.
using ExtremeKernel = void (*)(const Block& block);
/// The kernels for the smallest and the largest, in that order.
struct ExtremeKernels {
    ExtremeKernel float32[2];
    ExtremeKernel float64[2];
    ExtremeKernel int64[2];
};

}  // namespace tilegrad::detail
