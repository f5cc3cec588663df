// Functions that are exported by the tests, and by the parity suite for onnxruntime to run.
#pragma once

#include <string>
#include <vector>

#include "tilegrad/onnx.hpp"

namespace tilegrad::testing {

struct ExportCase {
    std::string name;
    MultiFunction function;
    Tensors samples;
    Tensors others;  ///< The inputs that the exported model is tried on. They differ along the dynamic axes.
    onnx::ExportOptions options;
    bool may_be_refused = false;  ///< Some calls of its op are in training mode, or resize as ONNX cannot.
};

/// A function with one output, as a function with several.
MultiFunction listed(Function function);

/// The registered ops that ONNX has no form for, or that only backward passes run.
bool is_never_exported(const std::string& op);
/// The samples of all other ops, in float32.
std::vector<ExportCase> registry_export_cases();
/// The examples' models in evaluation mode, and functions that use the batch size.
std::vector<ExportCase> model_export_cases();
/// The ready-made networks and other functions, with dynamic sequence lengths and image sizes.
std::vector<ExportCase> dynamic_export_cases();
/// Seeded random calls of both `interpolate`s, the poolings and the depth/space ops.
std::vector<ExportCase> random_export_cases(int count);

/// Whether the case may get an error with that message.
bool is_expected_refusal(const ExportCase& exported, const std::string& message);

}  // namespace tilegrad::testing
