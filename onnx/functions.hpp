// A model's local functions, which are inlined where they are called.
#pragma once

#include <string_view>

#include "tilegrad/onnx/graph.hpp"

namespace tilegrad::detail::onnx {

struct LocalFunction {
    Graph body;  ///< Its opset is 0 if the function imports none.
    NodeAttributes defaults;
};
/// By the `op` of the nodes that call them.
using LocalFunctions = std::map<std::string, LocalFunction>;

/// Replaces each call in `graph` by the function's nodes, and completes its subgraphs: their settings, their depth,
/// and what they read from outside.
void inline_functions(std::string_view file, Graph& graph, const LocalFunctions& functions);

}  // namespace tilegrad::detail::onnx
