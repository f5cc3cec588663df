// Control flow, and models that are cut.
#include "onnx/text_models.hpp"
#include "support/warnings.hpp"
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
}

TEST_CASE("a loop that never runs gives empty scan outputs, if the file states their shape") {
    std::string graph = power_loop;
    CHECK(model_of(17, graph).run(with_count(0)).at("all").shape() == Shape{0, 1});
    graph.replace(graph.find("float[1] seen"), 8, "float[]");
    CHECK_FAILS(model_of(17, graph).run(with_count(0)), "never ran", "'seen'");
}

TEST_CASE("a loop without a cond input warns if its body asks to stop") {
    onnx::Model model = nodes(17, R"(n = Constant<value_int = 3>()  y = Loop(n, , x) <body =
        body (int64 i, bool on, float[] a) => (bool off, float[] b) { off = Less(i, i)  b = Add(a, x) }>)");
    CHECK_WARNS(model(row({1})), "Loop", "onnxruntime stops");
}

TEST_CASE("settings and statistics that a subgraph reads are no weights") {
    const onnx::Model model = model_of(17, R"((float[] x, bool c) => (float[] y)
        <float[4] scales = {1, 1, 2, 2}, float[1] g = {1}, float[1] m = {0}, float[1] v = {1}> {
        y = If(c) <then_branch = t () => (float[] a) { a = Resize(x, , scales) },
                   else_branch = e () => (float[] b) { b = BatchNormalization(x, g, g, m, v) }> })");
    CHECK(model.parameters().size() == 1);
    CHECK(model.named_parameters().contains("g"));
}

TEST_CASE("nested loops share the limit, and each run has all of it") {
    const char* const graph = R"((float[1] x, int64 n) => (float[] y) {
        go = Constant<value = bool {1}>()
        y = Loop(n, go, x) <body = outer (int64 i, bool p, float[1] a) => (bool p, float[1] b) {
            b = Loop(n, go, a) <body = inner (int64 j, bool q, float[1] c) => (bool q, float[1] d) {
                d = Add(c, x) }> }> })";
    onnx::Model model = model_of(17, graph, "", {.max_loop_iterations = 12});
    CHECK_FAILS(model.run(with_count(4)), "Loop 'y'", "12 times", "nested");
    for (int run = 0; run < 2; ++run) CHECK(has_values(model.run(with_count(3)).at("y"), {30}));
}

TEST_CASE("a Scan that is longer than the limit is refused before it starts") {
    onnx::Model model = model_of(17, R"((float[n, m] x) => (float[] y) {
        y = Scan(x) <num_scan_inputs = 1, body = body (float[m] a) => (float[m] b) { b = Neg(a) }> })");
    CHECK_FAILS(model(zeros({std::int64_t{1} << 36U, 0})), "Scan 'y'", "68719476736 times", "max_loop_iterations");
}

TEST_CASE("a malformed subgraph is refused in the name of the file") {
    CHECK_FAILS(model_of(17, nested_ifs(2, "v0 = Neg(x)  v0 = Abs(x)")), "model.onnx", "If 'v2'",
                "'v0' is defined twice");
}

TEST_CASE("branches read values from any graph around them") {
    onnx::Model model = model_of(17, nested_ifs(16, "v0 = Neg(x)"));
    CHECK(has_values(model.run({{"x", row({2})}, {"c", ones({}, DType::Bool)}}).at("v16"), {-2}));
    CHECK(has_values(model.run({{"x", row({2})}, {"c", zeros({}, DType::Bool)}}).at("v16"), {2}));
    CHECK_FAILS(model_of(17, nested_ifs(17, "v0 = Neg(x)")), "model.onnx", "more than 16 deep");
    CHECK_FAILS(model_of(17, nested_ifs(2, "v0 = Neg(nowhere)")), "model.onnx", "'nowhere'");
}

TEST_CASE("a refusal lists the ops inside subgraphs") {
    CHECK_FAILS(model_of(17, nested_ifs(3, "a = ImageDecoder(x)  v0 = Relu<leak = 1>(a)")), "model.onnx",
                "op ImageDecoder (in If 'v3')", "Relu with attribute leak");
    CHECK_FAILS(nodes(17, "y = SequenceMap(x) <body = b (float[] a) => (float[] c) { c = ImageDecoder(a) }>"),
                "op SequenceMap", "op ImageDecoder");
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
        features = Mul(x, w)  a = Mul(features, head)  b = Add(a, z)  y = ImageDecoder(b) })";
    onnx::Model backbone = model_of(17, graph, "ir_version: 8", {.outputs = {"features"}});
    CHECK(backbone.input_names() == std::vector<std::string>{"x"});
    CHECK(backbone.parameters().size() == 1);
    CHECK(has_values(backbone(floats({3}, {1})), {6}));
    const TemporaryFolder folder;
    backbone.save(folder / "backbone.onnx");
    CHECK(checker_complaint(folder / "backbone.onnx").empty());
    CHECK(has_values(onnx::load(folder / "backbone.onnx")(floats({3}, {1})), {6}));
    CHECK_FAILS(model_of(17, graph, "", {.outputs = {"feature"}}), "model.onnx", "'feature'", "no node");
    CHECK_FAILS(model_of(17, graph, "", {.outputs = {"a", "a"}}), "'a' twice");
}

TEST_CASE("a cut model's outputs are saved with the file's dtypes, or with a warning") {
    const char* const graph =
        R"((float[N, 1, L] x) => (float[] y) <float[1, 1, 3] w = {1, 2, 3}, int64[1] s = {-7}> {
        a = Conv(x, w)  n = Shape(a)  b = Reshape(a, s)  y = Neg(b) })";
    const TemporaryFolder folder;
    onnx::Model model = model_of(17, graph, "ir_version: 8", {.outputs = {"a", "n"}});
    model.to(DType::Float64);
    const RandomState before = random_state();
    model.save(folder / "cut.onnx");
    CHECK(checker_complaint(folder / "cut.onnx").empty());
    CHECK(random_state() == before);
    CHECK_WARNS(model_of(17, graph, "", {.outputs = {"b"}}).save(folder / "cut.onnx"), "without types",
                "Reshape 'b'");
}

TEST_CASE("a cut does not keep an input for a subgraph's own value of the same name") {
    const onnx::Model model = model_of(17, R"((float[2, 3] x, float[3] row) => (float[] y) {
        negated = Scan(x) <num_scan_inputs = 1, body = b (float[3] row) => (float[3] c) { c = Neg(row) }>
        y = Add(negated, row) })",
                                       "", {.outputs = {"negated"}});
    CHECK(model.input_names() == std::vector<std::string>{"x"});
}
