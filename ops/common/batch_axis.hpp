#pragma once

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/shape.hpp"

namespace tilegrad::detail {

/// Fails if `values` has one more than `input` has spatial axes, as when an image (C, H, W) comes without a batch.
template <class List>
void require_batch_axis(std::string_view op, std::string_view option, const List& values, const Shape& input) {
    require(values.size() <= 1 || values.size() + 1 != input.size(), op,
            "{} {} has {} values, but shape {} is read as a batch, channels and {} {}; expected one value for all "
            "axes, or one for each. If the batch axis is missing, unsqueeze(x, 0) adds it",
            option, values, values.size(), input, input.size() - 2, input.size() == 3 ? "axis" : "axes");
}

}  // namespace tilegrad::detail
