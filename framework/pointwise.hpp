// The engine of element-by-element ops. It broadcasts, converts and gathers, so that a kernel sees nothing but
// plain rows of one type.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

inline constexpr std::size_t max_row_operands = 8;

/// Computes `count` elements. `rows` holds the inputs, then the outputs; an output may be an input too.
using RowKernel = void (*)(void* const* rows, std::int64_t count, const double* constants);

/// The numbers in a formula that are the same for every element.
using Constants = std::array<double, 4>;

/// A row kernel and how to call it.
struct Pointwise {
    std::string_view name;
    RowKernel kernel = nullptr;
    DType compute = DType::Float32;  ///< The type of the rows.
    Constants constants{};
    double cost = 1;  ///< For one element, in copies of one float.
};

using TensorRefs = std::span<const Tensor* const>;

/// The result for the broadcast of `inputs`, in the order in memory of the first that has its shape.
///
/// With `reuse_first` the caller has no more use for the first input, which may become the result.
Tensor map_rows(const Pointwise& pointwise, TensorRefs inputs, DType result, bool reuse_first = false);

/// Reads and overwrites `targets`, which have one shape.
///
/// If given, the float64 vector `live_constants` replaces the constants, for those that change between replays.
void update_rows(const Pointwise& pointwise, TensorRefs inputs, TensorRefs targets,
                 const Tensor& live_constants = {});

}  // namespace tilegrad::detail
