// Inputs of nodes that are mostly constants, when they are computed or trained.
#include "onnx/text_models.hpp"
#include "support/warnings.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

const std::string files = TILEGRAD_TESTS_FOLDER "/onnx/files/";

Tensor gradient_of_squares(const std::function<Tensor(const Tensor&)>& function, Tensor x) {
    x.set_requires_grad();
    Tape tape;
    return tape.gradient(sum(square(function(x))), {x})[0];
}

Tensor gradient_of_squares(onnx::Model& model, const Tensor& x, const std::string& output) {
    return gradient_of_squares([&](const Tensor& w) { return model.run({{"x", w}}).at(output); }, x);
}

Program program_of(onnx::Model& model, const Shape& shape, const std::string& output = "y") {
    return Program({{"x", {shape}}},
                   [&](const NamedTensors& inputs) { return NamedTensors{{"y", model.run(inputs).at(output)}}; });
}

}  // namespace

TEST_CASE("Clip passes gradients to bounds that are computed or trained") {
    const std::string exported_name = "onnx::Clip_12";
    onnx::Model model = onnx::load(files + "bounds17.onnx", {.parameters = {exported_name}});
    const NamedTensors answers = load_safetensors(files + "bounds.safetensors");
    const Tensor x = floats({1, 2, 6}, {3});
    CHECK(has_values(gradient_of_squares(model, x, "y0"), {4, 6, 2}, 1e-6));
    CHECK(close(gradient_of_squares(model, x, "y1"), answers.at("dx")));
    const Tensor ceiling = model.named_parameters().at(exported_name);
    CHECK(close(gradient_of_squares([&](const Tensor&) { return model.run({{"x", x}}).at("y1"); }, ceiling),
                answers.at("dceiling")));

    CHECK(has_values(program_of(model, {3}, "y0").run({{"x", x}}).at("y"), {1, 2, 3}));
    Program program = program_of(model, {3}, "y1");
    ceiling.fill(4);
    CHECK(has_values(program.run({{"x", x}}).at("y"), {1, 2, 4}));
}

TEST_CASE("at a constant bound the gradient is 0") {
    onnx::Model model = nodes(13, "one = Constant<value_int = 1>()  low = Cast<to = 1>(one)  y = Clip(x, low)");
    CHECK(has_values(gradient_of_squares(model, floats({0, 1, 2}, {3}), "y"), {0, 0, 4}));
}

TEST_CASE("Pad passes gradients to a value that is computed") {
    onnx::Model model = nodes(13, "p = Constant<value_ints = [2, -1]>()  v = ReduceMean(x)  y = Pad(x, p, v)");
    const Tensor x = floats({1, 2, 6}, {3});
    CHECK(has_values(model(x), {3, 3, 1, 2}));
    CHECK(has_values(gradient_of_squares(model, x, "y"), {6, 8, 4}, 1e-6));
    CHECK(has_values(program_of(model, {3}).run({{"x", x}}).at("y"), {3, 3, 1, 2}));
}

TEST_CASE("other computed inputs have the gradients of finite differences") {
    const std::string body =
        GENERATE("m = ReduceMean<keepdims = 0>(x)  n = Neg(m)  y = Clip(x, n, m)",
                 "m = ReduceMean<keepdims = 0>(x)  y = Pow(x, m)",
                 "m = ReduceMean<keepdims = 0>(x)  end = Constant<value_float = 9.9>()  y = Range(m, end, m)",
                 "m = ReduceMean<axes = [0], keepdims = 0>(x)  y = BatchNormalization(x, m, m, m, m)",
                 "m = ReduceMean<axes = [0], keepdims = 0>(x)  n, a, b, c, d = BatchNormalization(x, m, m, m, m)"
                 "  y = Sum(a, b, c, d)");
    INFO(body);
    onnx::Model model = nodes(13, body);
    const Tensor x = floats({0.5, 1, 2, 3.5, 1.25, 4}, {3, 2});
    CHECK(check_grad([&](const Tensors& w) { return model(w[0]); }, {x}).passed());
}

TEST_CASE("an input that gets no gradient is a warning when it is tracked") {
    const std::string graph =
        "(float[] x) => (float[] y) <float[1] s = {2}, float p = {0.5}, float[0] r = {}, bool on = {1}>";
    const auto run = [&](const std::string& body, const onnx::LoadOptions& options) {
        onnx::Model model = model_of(13, graph + "{" + body + "}", "", options);
        const Tape tape;
        return model(ones({4}));
    };
    const std::string linear = R"(y = Resize<mode = "linear">(x, r, s))";
    CHECK(run(linear, {}).numel() == 8);
    CHECK(run("y = Resize(x, r, s)", {.parameters = {"s"}}).numel() == 8);
    CHECK_WARNS(run(linear, {.parameters = {"s"}}), "Resize", "scales", "buffers");
    CHECK_WARNS(run("y = Dropout(x, p, on)", {.parameters = {"p"}}), "Dropout", "ratio");
}

TEST_CASE("a weight that the file declares is trained as a bound, a pad value or an exponent") {
    const auto is_trained = [](const std::string& body, const std::string& role) {
        const std::string weight =
            R"(graph { initializer { name: "w" data_type: 1 dims: 1 float_data: 2 doc_string: ")" + role + "\" }}";
        return model_of(13, "(float[] x) => (float[] y) {" + body + "}", weight).parameters().size() == 1;
    };
    for (const char* body :
         {"y = Clip(x, w)", "y = Pow(x, w)", "p = Constant<value_ints = [1, 1]>()  y = Pad(x, p, w)"}) {
        CHECK(is_trained(body, "tilegrad parameter"));
        CHECK_FALSE(is_trained(body, ""));
    }
}

TEST_CASE("a captured program follows a small buffer") {
    onnx::Model model =
        model_of(13, "(float[] x) => (float[] y) <float mean = {1}> { m = Neg(mean)  y = Add(x, m) }");
    Program program = program_of(model, {2});
    model.named_buffers().at("mean").fill(3);
    CHECK(has_values(program.run({{"x", ones({2})}}).at("y"), {-2, -2}));
}
