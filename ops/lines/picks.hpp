// The two kernels behind all indexing. Their operands are folded (see folding.hpp): a `table` (outer, length,
// inner), `picks` (outer, count, inner), and an int64 `index` that broadcasts to the picks and gives each one's
// position in the table. A position outside the table fails in the name of `op`.
#pragma once

#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// Reads the picks from the table.
void take(std::string_view op, const Tensor& table, const Tensor& index, const Tensor& picks);

/// Writes the picks to the table, in order. To `add` them, both must be float32, float64 or int64.
void put(std::string_view op, const Tensor& table, const Tensor& index, const Tensor& picks, bool add);

}  // namespace tilegrad::detail
