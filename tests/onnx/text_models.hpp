// Models from ONNX's text syntax.
#pragma once

#include "onnx/onnx_library.hpp"
#include "support/testing.hpp"
#include "tilegrad/onnx.hpp"

namespace tilegrad::testing {

inline onnx::Model model_of(int opset, const std::string& graph, const std::string& more = "",
                            const onnx::LoadOptions& options = {}) {
    const TemporaryFolder folder;
    return onnx::load(write_text_model(folder / "model.onnx", opset, graph, more), options);
}

/// A model from x to y, of any shapes.
inline onnx::Model nodes(int opset, const std::string& body) {
    return model_of(opset, "(float[] x) => (float[] y) {" + body + "}");
}

inline Tensor row(const std::vector<float>& values) { return floats(values, {1, 1, 1, std::ssize(values)}); }

}  // namespace tilegrad::testing
