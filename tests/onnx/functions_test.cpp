// Local functions.
#include "onnx/text_models.hpp"
#include "tilegrad/framework/format.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

/// A function of the domain "local", in ONNX's text syntax.
std::string function(const std::string& definition, int opset = 17) {
    return fmt::format(R"( <domain: "local", opset_import: ["" : {}]> {})", opset, definition);
}

/// A model from x to y, followed by `functions`.
onnx::Model with_functions(const std::string& body, const std::string& functions) {
    return model_of(17, "(float[] x) => (float[] y) {" + body + "}" + functions);
}

/// F0 has the `innermost` nodes, and each later function calls the one before it once or twice.
std::string chain(int last, bool twice, const std::string& innermost = "b = Neg(a)") {
    std::string all = function("F0 (a) => (b) {" + innermost + "}");
    for (int i = 1; i <= last; ++i) {
        all += function(twice ? fmt::format("F{0} (a) => (b) {{ c = local.F{1}(a)  b = local.F{1}(c) }}", i, i - 1)
                              : fmt::format("F{} (a) => (b) {{ b = local.F{}(a) }}", i, i - 1));
    }
    return all;
}

}  // namespace

TEST_CASE("a file with overloads, default attributes and calls in loops gives onnxruntime's results") {
    const std::string files = TILEGRAD_TESTS_FOLDER "/onnx/files/functions";
    const NamedTensors answers = load_safetensors(files + ".safetensors");
    const TemporaryFolder folder;
    onnx::load(files + ".onnx").save(folder / "saved.onnx");
    onnx::load(files + ".onnx", {.outputs = {"other", "looped"}}).save(folder / "cut.onnx");
    for (const auto& path : {std::filesystem::path(files + ".onnx"), folder / "saved.onnx", folder / "cut.onnx"}) {
        onnx::Model model = onnx::load(path);
        CHECK(model.parameters().size() == 1);
        for (const auto& [name, y] : model.run({{"x", answers.at("x")}})) {
            INFO(path << ": " << name);
            CHECK(close(y, answers.at(name)));
        }
    }
}

TEST_CASE("weights that a function is given are trained, and its names do not meet the caller's") {
    onnx::Model model = model_of(17, R"((float[] x) => (float[] y) <float[1] w = {3}> {
        t = local.Scale(x, w)  y = local.Scale(t, w) })" +
                                         function("Scale (w, x) => (t) { y = Mul(w, x)  t = Add(y, w) }"));
    Tape tape;
    const Tensor y = model(floats({2}, {1}));
    CHECK(has_values(y, {32}));
    tape.backward(sum(y));
    CHECK(has_values(model.named_parameters().at("w").grad(), {16}));
}

TEST_CASE("a function may return its input or one value twice, and a call may leave outputs out") {
    const std::string four = function("Four (a) => (b, b, a, c) { c = Neg(a)  b = Add(c, c) }");
    CHECK(has_values(with_functions("p, q, r = local.Four(x)  y = Concat<axis = 3>(p, q, r)", four)(row({1})),
                     {-2, -2, 1}));
}

TEST_CASE("a subgraph's input may have the name of its function's input") {
    const std::string rows = function(R"(Rows (a, b) => (c) {
        c = Scan(a) <num_scan_inputs = 1, body = body (float[2] a) => (float[2] d) { d = Mul(a, b) }> })");
    CHECK(with_functions("y = local.Rows(x, x)", rows)(ones({3, 2})).shape() == Shape{3, 3, 2});
}

TEST_CASE("a function's ops follow its own opset, and an attribute without a value keeps the op's default") {
    // Before opset 13, Softmax normalized over all axes but the first.
    const std::string definition = "Soft <along> (a) => (b) { b = Softmax<axis : int = @along>(a) }";
    const Tensor x = zeros({1, 2, 2});
    CHECK(close(with_functions("y = local.Soft(x)", function(definition, 11))(x), x + 0.25));
    CHECK(close(with_functions("y = local.Soft(x)", function(definition, 13))(x), x + 0.5));
    CHECK(close(with_functions("y = local.Soft<along = 0>(x)", function(definition, 13))(x), x + 1));
}

TEST_CASE("a refusal lists the ops inside the functions that are called") {
    const std::string functions = chain(1, true, "c = ImageDecoder(a)  b = Relu<leak = 1>(c)");
    CHECK_FAILS(with_functions("t = local.F1(x)  y = local.Missing(t)", functions), "model.onnx",
                "op ImageDecoder (in ImageDecoder 't/c/c' and 1 more)", "Relu with attribute leak",
                "op local.Missing");
    CHECK(has_values(with_functions("y = Neg(x)", functions)(row({1})), {-1}));
}

TEST_CASE("malformed functions and calls are refused") {
    CHECK_FAILS(with_functions("y = local.F0(x, x)", chain(0, false)), "local.F0 'y' has 2 inputs", "has 1 and 1");
    CHECK_FAILS(with_functions("y = local.F0(x)", chain(0, false) + chain(0, false)), "local.F0 is defined twice");
    CHECK_FAILS(with_functions("y = local.F0(x)", chain(0, false, "b = Add(a, x)")), "reads 'x (call 1)'");
    CHECK_FAILS(with_functions(
                    "y = local.Run(x) <step = s (float[] a) => (float[] b) { b = Neg(a) }>",
                    function("Run <step> (a) => (b) { b = Scan(a) <num_scan_inputs = 1, body : graph = @step> }")),
                "takes its body from a local function's attribute");
}

TEST_CASE("recursion, deep calls and exponential expansion are refused") {
    CHECK_FAILS(with_functions("y = local.F2(x)", chain(2, false, "b = local.F2(a)")), "model.onnx",
                "local.F2 is recursive");
    CHECK(has_values(with_functions("y = local.F63(x)", chain(63, false))(row({1})), {-1}));
    CHECK_FAILS(with_functions("y = local.F64(x)", chain(64, false)), "more than 64 deep");
    CHECK_FAILS(with_functions("t = local.F40(x)  y = local.F64(t)", chain(64, false)), "more than 64 deep");
    CHECK_FAILS(with_functions("y = local.F60(x)", chain(60, true)), "more than 250000 nodes");
    const std::string long_text = "b = Einsum<equation = \"" + std::string(100'000, ' ') + "\">(a)";
    CHECK_FAILS(with_functions("y = local.F15(x)", chain(15, true, long_text)), "more than 256 MiB");
}
