#pragma once

#include "tilegrad/framework/primitives/tap_table.hpp"
#include "tilegrad/ops/resize/axis_rule.hpp"

namespace tilegrad::detail {

/// The longest axis that can be resized. Its table takes a few GiB, and its taps can be counted in 32 bits.
inline constexpr std::int64_t max_resized_length = std::int64_t{1} << 27;

/// The finished table of `rule` or of its transpose. Recent ones come from a cache.
std::shared_ptr<const TapTable> tap_table(const AxisRule& rule, bool transposed, DType dtype);

}  // namespace tilegrad::detail
