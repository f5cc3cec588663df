// Control flow, and models that are cut.
#include "onnx/text_models.hpp"
#include "tilegrad/framework/format.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

/// y = x * w^n. The body reads the weight from outside.
const char* const power_loop = R"((float[1] x, int64 n) => (float[] y, float[] all) <float[1] w = {2}> {
    go = Constant<value = bool {1}>()
    y, all = Loop(n, go, x) <body = body (int64 i, bool on, float[1] a) => (bool still, float[1] b, float[1] seen) {
        still = Identity(on)  b = Mul(a, w)  seen = Identity(a) }> })";

NamedTensors with_count(std::int64_t n) { return {{"x", floats({3}, {1})}, {"n", from_vector({n}, {})}}; }

/// `inner`, which gives v0, in `depth` Ifs on the value c.
std::string nested_ifs(int depth, std::string inner) {
    for (int i = 1; i <= depth; ++i) {
        inner = fmt::format(
            "v{} = If(c) <then_branch = t () => (float[] v{}) {{ {} }}, "
            "else_branch = e () => (float[] other) {{ other = Identity(x) }}>",
            i, i - 1, inner);
    }
    return "(float[] x, bool c) => (float[] v" + std::to_string(depth) + ") {" + inner + "}";
}

}  // namespace

TEST_CASE("a weight that only a loop's body reads is trained") {
    onnx::Model model = model_of(17, power_loop);
    REQUIRE(model.parameters().size() == 1);
    Tape tape;
    const NamedTensors outputs = model.run(with_count(3));
    CHECK(has_values(outputs.at("y"), {24}));
    CHECK(has_values(outputs.at("all"), {3, 6, 12}));
    tape.backward(sum(outputs.at("y")));
    CHECK(has_values(model.parameters()[0].grad(), {36}));
}

TEST_CASE("a loop ends at a limit that can be raised") {
    CHECK_FAILS(model_of(17, power_loop, "", {.max_loop_iterations = 4}).run(with_count(5)), "Loop 'y'", "4 times",
                "max_loop_iterations");
    CHECK(has_values(model_of(17, power_loop, "", {.max_loop_iterations = 5}).run(with_count(5)).at("y"), {96}));
    CHECK_FAILS(model_of(17, power_loop).run(with_count(0)), "never ran");
}

TEST_CASE("branches read values from any graph around them") {
    onnx::Model model = model_of(17, nested_ifs(16, "v0 = Neg(x)"));
    CHECK(has_values(model.run({{"x", row({2})}, {"c", ones({}, DType::Bool)}}).at("v16"), {-2}));
    CHECK(has_values(model.run({{"x", row({2})}, {"c", zeros({}, DType::Bool)}}).at("v16"), {2}));
    CHECK_FAILS(model_of(17, nested_ifs(17, "v0 = Neg(x)")), "model.onnx", "more than 16 deep");
    CHECK_FAILS(model_of(17, nested_ifs(2, "v0 = Neg(nowhere)")), "model.onnx", "'nowhere'");
}

TEST_CASE("a refusal lists the ops inside subgraphs") {
    CHECK_FAILS(model_of(17, nested_ifs(3, "a = Det(x)  v0 = Relu<leak = 1>(a)")), "model.onnx",
                "op Det (in If 'v3')", "Relu with attribute leak");
}

TEST_CASE("Scan takes any axes and directions") {
    onnx::Model model = model_of(17, R"((float[2] s, float[2, 3] x) => (float[] total, float[] sums) {
        total, sums = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = body (float[2] a, float[2] b) => (float[2] c, float[2] d) { c = Add(a, b)  d = Identity(c) }> })");
    const NamedTensors outputs = model.run({{"s", zeros({2})}, {"x", floats({1, 2, 3, 4, 5, 6}, {2, 3})}});
    CHECK(has_values(outputs.at("total"), {6, 15}));
    CHECK(has_values(outputs.at("sums"), {6, 5, 3, 15, 11, 6}));
}

TEST_CASE("a model that is cut keeps only what its new outputs need, also when it is saved") {
    const char* const graph = R"((float[1] x, float[1] z) => (float[] y) <float[1] head = {5}, float[1] w = {2}> {
        features = Mul(x, w)  a = Mul(features, head)  b = Add(a, z)  y = Det(b) })";
    onnx::Model backbone = model_of(17, graph, "", {.outputs = {"features"}});
    CHECK(backbone.input_names() == std::vector<std::string>{"x"});
    CHECK(backbone.parameters().size() == 1);
    CHECK(has_values(backbone(floats({3}, {1})), {6}));
    const TemporaryFolder folder;
    backbone.save(folder / "backbone.onnx");
    CHECK(has_values(onnx::load(folder / "backbone.onnx")(floats({3}, {1})), {6}));
    CHECK_FAILS(model_of(17, graph, "", {.outputs = {"feature"}}), "model.onnx", "'feature'", "no node");
}
