#pragma once

#include <filesystem>
#include <string>

namespace tilegrad::testing {

struct NodeVerdict {
    enum class Kind { Passed, Refused, Failed };

    Kind kind;
    std::string reason;
};

/// Runs one of ONNX's backend tests: a folder with model.onnx and test_data_set_0. Refused means at load.
NodeVerdict run_node_case(const std::filesystem::path& folder);

}  // namespace tilegrad::testing
