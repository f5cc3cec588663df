// Ways to make a batch of examples that are named tensors. All examples must have the same names, dtypes and ranks.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Makes a batch of some examples.
using Collate = std::function<NamedTensors(const std::vector<NamedTensors>& examples)>;

/// Stacks each name's tensors, which have one shape, along a new first axis.
NamedTensors stack_examples(const std::vector<NamedTensors>& examples);

/// As `stack_examples`, but the tensors of the names in `values` are first padded with that name's value, at the
/// end of each axis. "NAME.lengths" then holds the int64 length of each one's first axis.
Collate pad_examples(std::map<std::string, Number> values);

}  // namespace tilegrad
