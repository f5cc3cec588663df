// ONNX files with If, Loop and Scan nodes. Our own writer has no subgraphs, so these are put together as protobuf.
#pragma once

#include <string>

#include "fuzz/choices.hpp"

namespace tilegrad::fuzzing {

/// A protobuf field that holds bytes.
std::string field(int number, const std::string& bytes);

/// A model whose subgraphs nest, read values from outside, and mostly have the inputs and outputs that they should.
std::string model_with_subgraphs(Choices choices);

}  // namespace tilegrad::fuzzing
