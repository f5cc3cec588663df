// Models as real exporters write them, and ours as onnxruntime reads them.
#include "onnx/text_models.hpp"
#include "tilegrad/framework/format.hpp"
#include "tilegrad/onnx/graph.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

TEST_CASE("the model that release 79ab640 exported gives its outputs and gradients") {
    onnx::Model model = onnx::load(TILEGRAD_TESTS_FOLDER "/release/files/model.onnx");
    const NamedTensors answers = load_safetensors(TILEGRAD_TESTS_FOLDER "/release/files/model_answers.safetensors");
    Tape tape;
    const Tensor y = model(answers.at("x"));
    CHECK(close(y, answers.at("y"), 1e-5));
    tape.backward(sum(square(y)));
    CHECK(model.parameters().size() == 6);
    CHECK(model.named_buffers().contains("offset"));
    for (const auto& [name, parameter] : model.named_parameters())
        CHECK(close(parameter.grad(), answers.at("grad:" + name), 1e-4));
}

TEST_CASE("a Resize that PyTorch wrote gives PyTorch's pixels") {
    const std::string files = TILEGRAD_TESTS_FOLDER "/onnx/files/";
    const NamedTensors answers = load_safetensors(files + "resizes.safetensors");
    const TemporaryFolder folder;
    onnx::load(files + GENERATE("resizes.onnx", "resizes17.onnx")).save(folder / "saved.onnx");
    const NamedTensors outputs = onnx::load(folder / "saved.onnx").run({{"x", answers.at("x")}});
    CHECK(outputs.size() == 6);
    for (const auto& [name, y] : outputs) {
        INFO(name);
        CHECK(close(y, answers.at(name), 1e-5));
    }
}

TEST_CASE("only PyTorch's files are read by PyTorch's rules") {
    const auto resized = [](int opset, const char* writer, const char* scale, const char* call, const Tensor& x) {
        return model_of(
            opset,
            fmt::format("(float[] x) => (float[] y) <float[0] r = {{}}, float[4] s = {{1, 1, {0}, {1}}}> "
                        "{{ y = {2} }}",
                        x.size(2) > 1 ? scale : "1", scale, call),
            fmt::format("producer_name: \"{}\"", writer))(x);
    };
    const char* linear =
        R"(Resize<mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel">(x, r, s))";
    CHECK(resized(11, "pytorch", "0.7", linear, zeros({1, 1, 10, 10})).shape() == Shape{1, 1, 7, 7});
    CHECK(resized(10, "pytorch", "0.7", "Resize(x, s)", zeros({1, 1, 10, 10})).shape() == Shape{1, 1, 7, 7});
    CHECK(resized(11, "other", "0.7", linear, zeros({1, 1, 10, 10})).shape() == Shape{1, 1, 6, 6});

    const char* nearest =
        R"(Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, r, s))";
    CHECK(has_values(resized(17, "pytorch", "1.05", nearest, row({0, 1, 2})), {0, 1, 2}));
    CHECK(has_values(resized(17, "other", "1.05", nearest, row({0, 1, 2})), {0, 0, 1}));

    const char* corners = R"(Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, r, s))";
    CHECK(has_values(resized(17, "pytorch", "0.5", corners, row({0, 1, 2, 3, 4})), {0, 4}));
    CHECK(has_values(resized(17, "other", "0.5", corners, row({0, 1, 2, 3, 4})), {0, 8.0 / 3}, 1e-6));
}

TEST_CASE("an axis that keeps its length is never left to a Resize, which onnxruntime would skip") {
    using enum Interpolation;
    const auto by_torch = [](const InterpolateOptions& options) -> Function {
        return [=](const Tensors& x) { return interpolate(x[0], options); };
    };
    const auto by_onnx = [](const ResizeOptions& options, DType dtype = DType::Float32) -> Function {
        return [=](const Tensors& x) { return resize((abs(x[0]) * 80).to(dtype), options); };
    };
    const ResizeOptions crop{.sizes = {10},
                             .axes = {2},
                             .mode = Linear,
                             .coordinates = Coordinates::TfCropAndResize,
                             .roi = {0.25, 1.5},
                             .extrapolation_value = 7};
    const std::vector<std::pair<Function, int>> calls_and_resizes = {
        {by_torch({.scale_factor = {1.05}}), 0},
        {by_torch({.scale_factor = {1.05}, .mode = Cubic}), 0},
        {by_torch({.scale_factor = {1.05, 2}, .mode = Cubic}), 1},
        // Its weights are multiples of 1/32, so sums are exact in any order and ties round alike.
        {by_onnx({.scales = {1, 1, 16.0 / 15, 16.0 / 15}, .mode = Linear}, DType::UInt8), 0},
        {by_onnx(crop), 0}};
    const TemporaryFolder folder;
    manual_seed(4);
    for (const auto& [call, resizes] : calls_and_resizes) {
        onnx::save(folder / "model.onnx", call, {randn({1, 2, 10, 10})});
        CHECK(Verdict{checker_complaint(folder / "model.onnx")});
        CHECK(std::ranges::count(detail::onnx::read_model(folder / "model.onnx").nodes, "Resize",
                                 &detail::onnx::Node::op) == resizes);
        const Tensor x = randn({3, 2, 10, 10});
        CHECK(close(onnx::load(folder / "model.onnx")(x), call({x}), 2e-5));
    }
}

TEST_CASE("an empty auto_pad is the default") {
    CHECK(has_values(
        nodes(11, R"(y = MaxPool<kernel_shape = [1, 2], pads = [0, 1, 0, 0], auto_pad = "">(x))")(row({1, 3, 2})),
        {1, 3, 3}));
    CHECK(has_values(nodes(11, R"(y = Conv<auto_pad = "">(x, x))")(row({1, 2})), {5}));
}

// The values are onnxruntime's.
TEST_CASE("a batch norm of opset 13 has five outputs in training") {
    const std::string graph = R"((float[] x) => (float[] y, float[] a, float[] b, float[] c, float[] d)
        <float[1] g = {1}, float[1] bias = {0}, float[1] m = {0}, float[1] v = {7}>
        { y, a, b, c, d = BatchNormalization<momentum = 0.5, epsilon = 0.0>(x, g, bias, m, v) })";
    onnx::Model model = model_of(13, graph);
    const NamedTensors outputs = model.run({{"x", row({1, 5})}});
    CHECK(has_values(outputs.at("y"), {-1, 1}, 1e-6));
    CHECK(has_values(concat({outputs.at("a"), outputs.at("b"), outputs.at("c"), outputs.at("d")}),
                     {1.5, 5.5, 3, 0.5}, 1e-6));
    CHECK(has_values(model.named_buffers().at("v"), {5.5}, 1e-6));
    CHECK_FAILS(model_of(15, graph), "more than 3 outputs");
}

TEST_CASE("a model's tensors have up to 64 axes, and any number of repeats") {
    const auto with_ones = [](const char* op, int count) {
        return nodes(
            13, fmt::format("n = Constant<value_ints = [{}]>()  list = ConstantOfShape<value = int64[1] {{1}}>(n)"
                            "  y = {}(x, list)",
                            count, op))(ones({1}));
    };
    for (const char* op : {"Tile", "Expand", "Reshape"}) {
        CHECK(with_ones(op, 64).rank() == 64);
        CHECK_FAILS(with_ones(op, 5000), "model.onnx", op, "5000 values", "the limit is 64 axes");
    }
    CHECK_FAILS(with_ones("Unsqueeze", 5000), "the limit is 64 axes");
    CHECK_FAILS(nodes(13, "i = Cast<to = 7>(x)  y = Gather(x, i)")(zeros(Shape(40, 1))), "Gather", "79 axes", "64");

    const auto tiled = [](const char* repeats) {
        return nodes(13, fmt::format("r = Constant<value_ints = [{}]>()  y = Tile(x, r)", repeats))(ones({2, 3}));
    };
    CHECK(tiled("1, 5000").shape() == Shape{2, 15000});
    CHECK_FAILS(tiled("1000000, 1000000"), "Tile", "out of memory");
}

TEST_CASE("other files are not taken for ONNX models") {
    CHECK_FAILS(onnx::load(TILEGRAD_TESTS_FOLDER "/io/files/weights.pt"), "weights.pt", "a PyTorch file");
    CHECK_FAILS(onnx::load(TILEGRAD_TESTS_FOLDER "/io/files/old_weights.pth"), "a PyTorch file");
    CHECK_FAILS(onnx::load(TILEGRAD_TESTS_FOLDER "/io/files/torch.safetensors"), "load_safetensors");
}
