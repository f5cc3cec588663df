// Kernels that see nothing but plain rows of one type. Plain data only, since they are compiled once per
// instruction set.
#pragma once

#include <cstdint>

#include "tilegrad/framework/device/block.hpp"

namespace tilegrad::detail {

/// Computes `count` elements. `rows` holds the inputs, then the outputs; an output may be an input too.
using RowKernel = void (*)(void* const* rows, std::int64_t count, const double* constants);

/// The kernels of one formula. Those that it does not ask for are null.
struct FormulaKernels {
    /// Adds up `scale` times the formula over two rows, without writing its values anywhere.
    using Sum = double (*)(const View& first, const View& second, double constant, double scale);

    RowKernel float32 = nullptr;
    RowKernel float64 = nullptr;
    RowKernel int64 = nullptr;
    Sum sum_float32 = nullptr;
    Sum sum_float64 = nullptr;
    /// For a gradient that has work in common with its function: the function's `float32`, and a kernel for both.
    /// The rows of that are dy, x, the gradient and the function's value.
    RowKernel function = nullptr;
    RowKernel with_function = nullptr;
};

/// The optimizers' kernels, by `Update::Method`. The rows are the gradient, the parameter, then the state.
struct UpdateKernels {
    struct {
        RowKernel float32;
        RowKernel float64;
    } of[9];
};

}  // namespace tilegrad::detail
