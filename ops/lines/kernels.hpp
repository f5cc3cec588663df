// The kernels that work on whole lines: all the positions of one axis. Their operands are folded (see
// folding.hpp), and are listed here in order, outputs last. An operand with a ? may be an empty handle.
#pragma once

#include <cstdint>

#include "tilegrad/framework/device/block.hpp"

namespace tilegrad::detail {

/// What a kernel knows besides its operands. Each reads only its own fields.
struct LineSettings {
    bool across = false;  ///< Set by `launch_lines`: each lane has a line of its own.
    bool zero_if_masked = false;
    bool centered = true;
    double eps = 0;
    double label_smoothing = 0;
    std::int64_t ignore_index = 0;
};

struct LineKernel {
    using Run = void (*)(const Block& block, const LineSettings& settings);
    Run float32;
    Run float64;
    int buffers;  ///< The lines that it keeps in scratch memory.
    double cost;
};

struct LineKernels {
    LineKernel softmax;                 ///< x; y.
    LineKernel softmax_backward;        ///< y, dy; dx.
    LineKernel log_softmax;             ///< x; y.
    LineKernel log_softmax_backward;    ///< y, dy; dx.
    LineKernel layer_norm;              ///< x, weight?, bias?; y.
    LineKernel layer_norm_backward;     ///< x, weight?, dy; dx, dy times the normalized x?.
    LineKernel cross_entropy;           ///< logits, labels, class weights?; losses, the labels' weights.
    LineKernel cross_entropy_backward;  ///< logits, labels, class weights?, dy of each line; dx.
};

/// Finds the extremes of (x; values, indices), and carries them over from earlier stages of the line.
using ExtremeKernel = void (*)(const Block& block);
/// The kernels for the smallest and the largest, in that order.
struct ExtremeKernels {
    ExtremeKernel float32[2];
    ExtremeKernel float64[2];
    ExtremeKernel int64[2];
};

[[noreturn]] void fail_on_label(std::int64_t label, std::int64_t classes, std::int64_t ignore_index);

}  // namespace tilegrad::detail
