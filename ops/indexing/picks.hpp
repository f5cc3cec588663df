// What the ops of this folder share.
#pragma once

#include <string_view>

#include "tilegrad/ops/common/folding.hpp"

namespace tilegrad::detail {

/// Fails unless `index` holds integers and lies within `x` on every axis but `skipped`.
void require_within(std::string_view op, const Tensor& index, std::string_view role, const Tensor& x, int skipped);
/// The corner of `x` that is as long as `shape` on every axis but `skipped`.
Tensor corner(Tensor x, const Shape& shape, int skipped = -1);

/// The forward pass of `scatter` and its kin.
Tensor scattered(std::string_view op, const Tensor& x, int axis, const Tensor& index, const Tensor& source,
                 Index::Kind kind);
/// `index_copy` into a tensor without gaps itself. No tape or observer sees it.
void put_in_place(std::string_view op, const Tensor& dense, int axis, const Tensor& index, const Tensor& source);

/// The row-major positions at which the Bool `mask` holds, which the host reads.
Tensor true_positions(std::string_view op, const Tensor& mask);

}  // namespace tilegrad::detail
