#pragma once

#include <string>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// What to change when axis 1 of `x` does not have the `expected` channels.
inline std::string channels_cure(const Tensor& x, std::int64_t expected) {
    if (x.size(-1) != expected) {
        return fmt::format("Make the layer with {} input channels, or check what feeds it", x.size(1));
    }
    std::string order = fmt::format("0, {}", x.rank() - 1);
    for (int axis = 1; axis < x.rank() - 1; ++axis) order += fmt::format(", {}", axis);
    return fmt::format("If its channels come last, permute(x, {{{}}}) makes it (N, C, ...)", order);
}

}  // namespace tilegrad::detail
