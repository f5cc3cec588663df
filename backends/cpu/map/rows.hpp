// Map and Update calls are both the work of a row kernel.
#pragma once

#include "tilegrad/backends/cpu/map/row_kernels.hpp"
#include "tilegrad/framework/formula/formula.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {

inline constexpr std::size_t max_row_operands = 8;

/// A row kernel, and the tensors that its rows come from.
struct RowWork {
    RowKernel kernel;
    DType compute;  ///< The type of the rows.
    double cost;    ///< For one element, in copies of one float.
    const double* constants;
    TensorRefs inputs;
    TensorRefs outputs;

    /// Points `rows` at the tensors, if each of them is one row as it is.
    bool find_rows(void** rows) const {
        const TensorBody& model = outputs[0]->body();
        if (!model.row_major && !is_dense(*outputs[0])) return false;
        for (const TensorRefs tensors : {inputs, outputs}) {
            for (const Tensor* tensor : tensors) {
                const TensorBody& x = tensor->body();
                const bool has_same_order =
                    model.row_major ? x.row_major : x.shape == model.shape && x.strides == model.strides;
                if (x.dtype != compute || x.numel != model.numel || !has_same_order) return false;
                *rows++ = x.data;
            }
        }
        return true;
    }
};

inline RowWork row_work(const Call& call, const primitive::Map& map) {
    const FormulaKernels& table = map.formula->cpu_kernels();
    const RowKernel kernel =
        map.compute == DType::Float32 ? table.float32 : (is_floating(map.compute) ? table.float64 : table.int64);
    return {kernel, map.compute, map.formula->cost, map.constants.data(), call.inputs, call.outputs};
}
RowWork row_work(const Call& call, const primitive::Update& update);

}  // namespace tilegrad::detail
