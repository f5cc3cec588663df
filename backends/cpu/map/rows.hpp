// Map and Update calls are both the work of a row kernel.
#pragma once

#include "tilegrad/backends/cpu/map/row_kernels.hpp"
#include "tilegrad/framework/formula/formula.hpp"
#include "tilegrad/framework/primitives/call.hpp"

namespace tilegrad::detail {

inline constexpr std::size_t max_row_operands = 8;

/// A row kernel, and how to call it.
struct RowWork {
    RowKernel kernel;
    DType compute;  ///< The type of the rows.
    double cost;    ///< For one element, in copies of one float.
    const double* constants;
    std::size_t input_count;  ///< Of the call's inputs, the first ones that are rows.
};

inline RowKernel row_kernel(const primitive::Map& map) {
    const FormulaKernels& table = map.formula->cpu_kernels();
    return map.compute == DType::Float32 ? table.float32 : (is_floating(map.compute) ? table.float64 : table.int64);
}

inline RowWork row_work(const Call& call, const primitive::Map& map) {
    return {row_kernel(map), map.compute, map.formula->cost, map.constants.data(), call.inputs.size()};
}
RowWork row_work(const Call& call, const primitive::Update& update);

}  // namespace tilegrad::detail
