#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// Whether a write to `total` would be seen by no tape, observer or other owner.
bool may_add_in_place(const Tensor& total);
/// Points `total` at its sum with `part`, which has its shape and dtype. A sole owner keeps its memory.
void accumulate(Tensor& total, const Tensor& part);
/// The same for a dense sole owner, always in its memory, and unseen by tapes and observers.
void accumulate_in_place(const Tensor& total, const Tensor& part);

}  // namespace tilegrad::detail
