// Functions that are exported by the tests, and by the parity suite for onnxruntime to run.
#pragma once

#include <string>
#include <vector>

#include "tilegrad/autograd/function.hpp"

namespace tilegrad::testing {

struct ExportCase {
    std::string name;
    Function function;
    Tensors inputs;
    bool dynamic_batch = true;
};

/// The samples of every registered op that has an ONNX form, in float32.
std::vector<ExportCase> registry_export_cases();
/// The examples' models in evaluation mode, and functions that use the batch size.
std::vector<ExportCase> model_export_cases();
/// Seeded random calls of both `interpolate`s, the poolings and the depth/space ops.
std::vector<ExportCase> random_export_cases(int count);

/// Whether an error is one that some of the cases must get: they are in training mode, or resize as ONNX cannot.
bool is_expected_refusal(const std::string& message);

/// Other inputs for a case: with a larger batch, if that is dynamic.
Tensors other_inputs(const ExportCase& exported);

}  // namespace tilegrad::testing
