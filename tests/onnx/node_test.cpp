#include <set>

#include "onnx/node_cases.hpp"
#include "support/testing.hpp"
#include "tilegrad/onnx.hpp"
#include "tilegrad/onnx/graph.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
namespace fs = std::filesystem;

namespace {

/// Tests that hold what NumPy's random numbers give, or whose bfloat16 data is mislabelled as uint16. The
/// parity suite runs the later, mended ones of the second kind.
bool cannot_be_run(const std::string& name) {
    return (name.starts_with("test_training_dropout") && name.find("zero_ratio") == std::string::npos) ||
           name.starts_with("test_bernoulli") || name.find("BFLOAT16") != std::string::npos;
}

/// Whether a refusal has a cause that docs/onnx.md gives: an op that is not listed, a type, or the first form of
/// Scan.
bool is_documented(const std::string& refusal) {
    return refusal.find("\n  op ") != std::string::npos || refusal.find("the type ") != std::string::npos ||
           refusal.find("the batch axis of opset 8") != std::string::npos;
}

}  // namespace

TEST_CASE("ONNX's own tests pass for every supported op") {
    std::set<std::string> tested;
    for (const char* group : {"node", "pytorch-converted", "pytorch-operator"}) {
        for (const auto& entry : fs::directory_iterator(fs::path(TILEGRAD_ONNX_TEST_DATA) / group)) {
            if (cannot_be_run(entry.path().filename())) continue;
            const auto [kind, reason] = run_node_case(entry.path());
            INFO(entry.path().filename().string() << ": " << reason);
            CHECK((kind == NodeVerdict::Kind::Passed ||
                   (kind == NodeVerdict::Kind::Refused && is_documented(reason))));
            if (kind != NodeVerdict::Kind::Passed) continue;
            for (const auto& node : detail::onnx::read_model(entry.path() / "model.onnx").nodes)
                tested.insert(node.op);
        }
    }

    // ONNX 1.12 has no test of these. import_test.cpp and newer_ops_test.cpp have.
    std::vector<std::string> untested = onnx::supported_ops();
    std::erase_if(untested, [&](const std::string& op) { return tested.contains(op); });
    CHECK(untested == std::vector<std::string>{"AffineGrid",
                                               "Attention",
                                               "Bernoulli",
                                               "BitCast",
                                               "BitwiseAnd",
                                               "BitwiseNot",
                                               "BitwiseOr",
                                               "BitwiseXor",
                                               "CausalConvWithState",
                                               "CenterCropPad",
                                               "Col2Im",
                                               "CumProd",
                                               "DeformConv",
                                               "Expm1",
                                               "GeGLU",
                                               "Gelu",
                                               "GlobalLpPool",
                                               "GroupNormalization",
                                               "GroupedMatMul",
                                               "LinearAttention",
                                               "Log1p",
                                               "LogCumSumExp",
                                               "LpNormalization",
                                               "LpPool",
                                               "Mish",
                                               "Multinomial",
                                               "RMSNormalization",
                                               "RandomNormal",
                                               "RandomNormalLike",
                                               "RandomUniform",
                                               "RandomUniformLike",
                                               "RotaryEmbedding",
                                               "SwiGLU",
                                               "Swish",
                                               "TensorScatter",
                                               "ai.graphcore.DepthToSpace"});
}
