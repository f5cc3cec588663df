// ONNX files with If, Loop and Scan nodes and local functions. Our own writer has none of these, so the files are
// put together as protobuf.
#pragma once

#include <string>

#include "fuzz/choices.hpp"

namespace tilegrad::fuzzing {

/// A protobuf field that holds bytes.
std::string field(int number, const std::string& bytes);

/// A model whose subgraphs and calls nest, read values from outside, and mostly have the inputs and outputs that
/// they should.
std::string model_with_subgraphs(Choices choices);

}  // namespace tilegrad::fuzzing
