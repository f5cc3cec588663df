// What the tests ask of ONNX's own library, whose headers compile slowly.
#pragma once

#include <filesystem>
#include <string>

namespace tilegrad::testing {

/// Writes the `graph` in ONNX's text syntax as a model. `more` is protobuf text that is merged into that model.
std::filesystem::path write_text_model(const std::filesystem::path& path, int opset, const std::string& graph,
                                       const std::string& more = "");

/// What ONNX's checker and its shape inference have against a model. It is empty too for a model that is newer
/// than the library; the parity suite checks those.
std::string checker_complaint(const std::filesystem::path& path);

/// The inputs and then the outputs of a model, as in "x[batch,3] y[?] ".
std::string ports_of(const std::filesystem::path& path);

}  // namespace tilegrad::testing
