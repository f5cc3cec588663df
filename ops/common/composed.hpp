#pragma once

#include "tilegrad/autograd/op.hpp"

namespace tilegrad::detail {

/// The rule of a fused op whose own kernels have no derivative, or cannot run here. `composed` gives the op's
/// outputs from its saved inputs by way of other ops.
void differentiate_composed(BackwardStep& step, const std::function<Tensors(const Tensors&)>& composed);

/// Gives `composed(inputs)`. An export sees the one op `name` in place of the ops inside, so that it can write the
/// node that ONNX has for the whole. `composed` must capture by value.
Tensors exported_as(std::string_view name, Attributes attributes, const Tensors& inputs,
                    std::function<Tensors(const Tensors&)> composed);

/// The op as which an export sees `require_readable`. Its attributes are "op" and "cure".
inline constexpr std::string_view shape_from_values = "shape_from_values";

}  // namespace tilegrad::detail
