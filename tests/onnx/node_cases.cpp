#include "onnx/node_cases.hpp"

#include <cmath>
#include <optional>

#include "tilegrad/framework/format.hpp"
#include "tilegrad/onnx.hpp"
#include "tilegrad/onnx/graph.hpp"

namespace tilegrad::testing {
namespace {

/// By the tolerances of ONNX's own runner, but for 16-bit floats, whose spacing is coarser than those.
std::string difference(const Tensor& ours, const Tensor& expected) {
    if (ours.dtype() != expected.dtype() || ours.shape() != expected.shape()) {
        return fmt::format("{} {}, expected {} {}", to_string(ours.dtype()), to_string(ours.shape()),
                           to_string(expected.dtype()), to_string(expected.shape()));
    }
    const DType dtype = ours.dtype();
    const double relative = !is_floating(dtype)        ? 0
                            : dtype == DType::BFloat16 ? 0x1p-6
                            : dtype == DType::Float16  ? 0x1p-9
                                                       : 1e-3;
    const std::vector<double> got = ours.to_vector<double>();
    const std::vector<double> wanted = expected.to_vector<double>();
    for (std::size_t i = 0; i < got.size(); ++i) {
        const bool agree = std::isfinite(wanted[i])
                               ? std::abs(got[i] - wanted[i]) <= 1e-7 + relative * std::abs(wanted[i])
                               : got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
        if (!agree) return fmt::format("element {} is {}, expected {}", i, got[i], wanted[i]);
    }
    return {};
}

}  // namespace

NodeVerdict run_node_case(const std::filesystem::path& folder) {
    std::optional<onnx::Model> model;
    try {
        model.emplace(onnx::load(folder / "model.onnx"));
        const auto read = [&](const char* role, std::size_t i) {
            return detail::onnx::read_tensor_file(folder / "test_data_set_0" / fmt::format("{}_{}.pb", role, i));
        };
        NamedTensors inputs;
        for (const std::string& name : model->input_names()) inputs.emplace(name, read("input", inputs.size()));
        const NamedTensors outputs = model->run(inputs);
        const std::vector<std::string> names = model->output_names();
        for (std::size_t i = 0; i < names.size(); ++i) {
            const std::string found = difference(outputs.at(names[i]), read("output", i));
            if (!found.empty()) return {NodeVerdict::Kind::Failed, fmt::format("output '{}': {}", names[i], found)};
        }
        return {NodeVerdict::Kind::Passed};
    } catch (const Error& error) {
        return {model ? NodeVerdict::Kind::Failed : NodeVerdict::Kind::Refused, error.what()};
    }
}

}  // namespace tilegrad::testing
