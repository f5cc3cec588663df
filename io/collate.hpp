// Collate functions, which combine the examples of a `NamedDataset` into a batch. All examples must have the same
// names, dtypes and ranks.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// A function that combines examples into a batch: PyTorch's `collate_fn`.
using Collate = std::function<NamedTensors(const std::vector<NamedTensors>& examples)>;

/// Stacks the tensors of each name along a new first axis. They must have equal shapes.
NamedTensors stack_examples(const std::vector<NamedTensors>& examples);

/// Returns a collate function for examples of varying size. It pads the tensors named in `values` with the given
/// value, at the end of each axis, and then stacks them. For each of those names, the batch also has
/// "NAME.lengths", with the int64 lengths of the first axes before padding.
Collate pad_examples(std::map<std::string, Number> values);

}  // namespace tilegrad
