#include <cmath>

#include "io/bytes.hpp"
#include "onnx/text_models.hpp"
#include "tilegrad/framework/format.hpp"
#include "tilegrad/onnx.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
namespace fs = std::filesystem;

namespace {

using Names = std::vector<std::string>;

Names keys(const NamedTensors& tensors) {
    Names names;
    for (const auto& [name, tensor] : tensors) names.push_back(name);
    return names;
}

/// The model gives the values of `reference`, and its gradient for a random upstream one.
void check_against(onnx::Model model, Tensor x, const std::function<Tensor(const Tensor&)>& reference) {
    x.set_requires_grad();
    Tape tape({.keep = true});
    const Tensor y = model(x);
    const Tensor expected = reference(x);
    REQUIRE(close(y, expected));
    const Tensor dy = randn(y.shape());
    CHECK(close(tape.gradient(y, {x}, dy)[0], tape.gradient(expected, {x}, dy)[0]));
}

/// DepthToSpace as ONNX's specification spells it out.
Tensor specified_depth_to_space(const Tensor& x, std::int64_t b, bool crd) {
    const auto [n, c, h, w] = std::array{x.size(0), x.size(1) / (b * b), x.size(2), x.size(3)};
    return reshape(crd ? permute(reshape(x, {n, c, b, b, h, w}), {0, 1, 4, 2, 5, 3})
                       : permute(reshape(x, {n, b, b, c, h, w}), {0, 3, 4, 1, 5, 2}),
                   {n, c, h * b, w * b});
}

/// The taps of square windows as slices, along a new first axis. What lies in the padding is NaN.
Tensor taps(const Tensor& x, std::int64_t kernel, std::int64_t stride, std::int64_t before, std::int64_t after) {
    Tensors all = {
        pad(x, x.rank() == 3 ? Ints{before, after} : Ints{before, after, before, after}, PadMode::Constant, NAN)};
    for (int axis = 2; axis < x.rank(); ++axis) {
        for (const Tensor& part : std::exchange(all, {})) {
            for (std::int64_t k = 0; k < kernel; ++k)
                all.push_back(slice(part, axis, k, part.size(axis) - kernel + 1 + k, stride));
        }
    }
    return stack(all);
}

std::string external_weight(const std::string& location, const std::string& entries = "") {
    return R"(graph { initializer { name: "w" data_type: 1 dims: 2 data_location: EXTERNAL external_data { key: "location" value: ")" +
           location + "\" }" + entries + "}}";
}

const std::string layer = R"((float[N, 2] x) => (float[N, 1] y)
    <float[1, 2] w = {1, 2}, float[1] b = {0.5}, float eps = {0.25}, float[1] two = {2}, float[1] unused = {1}>
    { h = Gemm<transB = 1>(x, w, b)  s = Pow(h, two)  y = Add(s, eps) })";

}  // namespace

TEST_CASE("PopART's depth/space cases pass at their opsets, with gradients") {
    const auto [channels, block] = GENERATE(std::pair{8, 2}, std::pair{9, 3});
    const Tensor x = randn({1, channels, 2, 3});
    const auto reference = [b = block](bool crd) {
        return [=](const Tensor& t) { return specified_depth_to_space(t, b, crd); };
    };
    for (const char* op : {"DepthToSpace", "ai.graphcore.DepthToSpace"}) {
        for (const std::string mode : {"DCR", "CRD"}) {
            check_against(nodes(11, fmt::format("y = {}<blocksize = {}, mode = \"{}\">(x)", op, block, mode)), x,
                          reference(mode == "CRD"));
        }
    }
    for (const int opset : {1, 6, 11, 13}) {
        check_against(nodes(opset, fmt::format("y = DepthToSpace<blocksize = {}>(x)", block)), x, reference(false));
        check_against(
            nodes(opset,
                  fmt::format("w = DepthToSpace<blocksize = {0}>(x)  y = SpaceToDepth<blocksize = {0}>(w)", block)),
            x, [](const Tensor& t) { return t * 1; });
        check_against(nodes(opset, "y = SpaceToDepth<blocksize = 2>(x)"), randn({1, 2, 4, 6}), [](const Tensor& t) {
            return reshape(permute(reshape(t, {1, 2, 2, 2, 3, 2}), {0, 3, 5, 1, 2, 4}), {1, 8, 2, 3});
        });
    }
}

TEST_CASE("PopART's auto_pad cases pass at their opsets, with gradients") {
    const int opset = GENERATE(1, 7, 10, 11, 22);
    const auto pool = [&](const char* op, const char* attributes, const char* padding) {
        return nodes(opset, fmt::format("y = {}<{}, auto_pad = \"{}\">(x)", op, attributes, padding));
    };
    const auto average = [](std::int64_t before, std::int64_t after) {
        return [=](const Tensor& x) {
            const Tensor all = taps(x, 2, 1, before, after);
            return sum(where(isnan(all), 0, all), {0}) / sum(logical_not(isnan(all)), {0});
        };
    };
    const auto maximum = [](std::int64_t kernel, std::int64_t stride, std::int64_t before, std::int64_t after) {
        return [=](const Tensor& x) {
            const Tensor all = taps(x, kernel, stride, before, after);
            return amax(where(isnan(all), -INFINITY, all), {0});
        };
    };
    const Tensor image = randn({1, 3, 32, 32});
    check_against(pool("AveragePool", "kernel_shape = [2], strides = [1]", "VALID"), randn({1, 3, 32}),
                  average(0, 0));
    check_against(pool("AveragePool", "kernel_shape = [2, 2]", "VALID"), image, average(0, 0));
    check_against(pool("AveragePool", "kernel_shape = [2, 2]", "SAME_UPPER"), image, average(0, 1));
    check_against(pool("AveragePool", "kernel_shape = [2, 2]", "SAME_LOWER"), image, average(1, 0));
    check_against(pool("MaxPool", "kernel_shape = [3, 3], strides = [2, 2]", "SAME_UPPER"), randn({1, 1, 5, 5}),
                  maximum(3, 2, 1, 1));
    check_against(pool("MaxPool", "kernel_shape = [2, 2]", "SAME_UPPER"), image, maximum(2, 1, 0, 1));
}

TEST_CASE("each version of Upsample and Resize has its own defaults") {
    const Tensor x = row({10, 20, 30, 40});
    const auto scaled = [&](int opset, const char* scale, const std::string& call) {
        return nodes(opset, fmt::format("s = Constant<value = float[4] {{1, 1, 1, {}}}>()  none = Constant<value = "
                                        "float[0] {{}}>()  y = {}",
                                        scale, call))(x);
    };
    const std::vector<double> asymmetric = {10, 15, 20, 25, 30, 35, 40, 40};
    CHECK(has_values(nodes(1, R"(y = Upsample<height_scale = 1.0, width_scale = 2.0, mode = "bilinear">(x))")(x),
                     asymmetric));
    CHECK(has_values(nodes(7, "y = Upsample<scales = [1.0, 1.0, 1.0, 1.5]>(x)")(x), {10, 10, 20, 30, 30, 40}));
    CHECK(has_values(scaled(9, "2", R"(Upsample<mode = "linear">(x, s))"), asymmetric));
    CHECK(has_values(scaled(10, "2", R"(Resize<mode = "linear">(x, s))"), asymmetric));
    CHECK(has_values(scaled(10, "0.6", "Resize(x, s)"), {10, 30}));
    CHECK(has_values(scaled(11, "0.6", "Resize(x, none, s)"), {10, 30}));
    CHECK(has_values(scaled(11, "1.5", "Resize(x, none, s)"), {10, 10, 20, 30, 30, 40}));
    const std::string corners =
        R"(Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, none, s))";
    CHECK(has_values(scaled(13, "0.6", corners), {10, 10 + 30 / 1.4}, 1e-6));
    CHECK(has_values(scaled(18, "0.6", corners), {10, 40}));
    // PyTorch writes every attribute, whether the mode has a use for it or not.
    CHECK(has_values(
        scaled(
            19, "2",
            R"(Resize<mode = "linear", nearest_mode = "floor", cubic_coeff_a = -0.5, extrapolation_value = 1.0>(x, none, s))"),
        {10, 12.5, 17.5, 22.5, 27.5, 32.5, 37.5, 40}));
}

TEST_CASE("ops that ONNX 1.12 has no test of follow their formulas") {
    const Tensor x = row({3, -4});
    CHECK(has_values(nodes(1, "y = LpPool<kernel_shape = [1, 2], p = 1.0>(x)")(x), {7}));
    CHECK(has_values(nodes(18, "y = LpPool<kernel_shape = [1, 2], pads = [0, 1, 0, 0]>(x)")(x), {3, 5}, 1e-6));
    CHECK(has_values(nodes(2, "y = GlobalLpPool(x)")(x), {5}, 1e-6));
    CHECK(has_values(nodes(22, "y = LpNormalization(x)")(x), {0.6, -0.8}, 1e-6));
    const auto each = [&](const char* op, double (*f)(double)) {
        return has_values(nodes(29, fmt::format("y = {}(x)", op))(row({3, -0.5})), {f(3), f(-0.5)}, 1e-6);
    };
    CHECK(each("Gelu", [](double v) { return v * std::erfc(-v / std::sqrt(2.0)) / 2; }));
    CHECK(each("Mish", [](double v) { return v * std::tanh(std::log1p(std::exp(v))); }));
    CHECK(each("Swish", [](double v) { return v / (1 + std::exp(-v)); }));
    CHECK(each("Expm1", [](double v) { return std::expm1(v); }));
    CHECK(each("Log1p", [](double v) { return std::log1p(v); }));

    const std::string two = "two = Constant<value = float[1] {2}>()  ";
    CHECK(has_values(nodes(23, two + "y = RMSNormalization<epsilon = 3.5>(x, two)")(x), {1.5, -2}, 1e-6));
    CHECK(has_values(nodes(18, two + "y = GroupNormalization<num_groups = 1, epsilon = 0.0>(x, two, two)")(
                         floats({3, -4}, {1, 2, 1})),
                     {4, 0}, 1e-6));
    const double second = 1 / (1 + std::exp(-2.0));
    CHECK(has_values(nodes(23, "y = Attention<is_causal = 1>(x, x, x)")(floats({1, 2}, {1, 1, 2, 1})),
                     {1, 1 + second}, 1e-6));
}

TEST_CASE("shape arithmetic follows the input's shape") {
    onnx::Model model = nodes(18, R"(
        shape = Shape(x)  zero = Constant<value_ints = [0]>()  two = Constant<value_int = 2>()  rest = Constant<value_ints = [-1]>()
        batch = Gather(shape, zero)  half = Div(batch, two)  target = Concat<axis = 0>(half, rest)  folded = Reshape(x, target)
        pieces = SplitToSequence<axis = 1>(folded, two)  last = Constant<value_int = -1>()  y = SequenceAt(pieces, last))");
    CHECK(close(model(reshape(arange(6, DType::Float32), {3, 2})), floats({4, 5}, {1, 2})));
    CHECK(close(model(reshape(arange(12, DType::Float32), {4, 3})), floats({4, 5, 10, 11}, {2, 2})));
}

TEST_CASE("weights are parameters, and constants are not") {
    CHECK(keys(model_of(17, layer).named_parameters()) == Names{"b", "w"});
    CHECK(keys(model_of(17, layer).named_buffers()) == Names{"eps", "two", "unused"});
    CHECK(keys(model_of(17, layer, "", {.parameters = {"eps"}, .buffers = {"w"}}).named_parameters()) ==
          Names{"b", "eps"});
    CHECK_FAILS(model_of(17, layer, "", {.buffers = {"typo"}}), "'typo'");
    CHECK(
        keys(
            model_of(
                17,
                R"((float[] x) => (float[] y) <float[1] g = {1}, float[1] b = {0}, float[1] m = {0}, float[1] v = {1}, float[4] s = {1, 1, 2, 2}, float[0] r = {}>
        { n = BatchNormalization(x, g, b, m, v)  y = Resize(n, r, s) })")
                .named_parameters()) == Names{"b", "g"});
}

TEST_CASE("PyTorch's list of parameters tells weights from folded constants") {
    onnx::Model model = onnx::load(TILEGRAD_TESTS_FOLDER "/onnx/files/pytorch.onnx");
    const NamedTensors answers = load_safetensors(TILEGRAD_TESTS_FOLDER "/onnx/files/pytorch.safetensors");
    std::int64_t trained = 0;
    for (const Tensor& parameter : model.parameters()) trained += parameter.numel();
    CHECK(trained == answers.at("parameter_count").item<std::int64_t>());
    Tape tape;
    const Tensor y = model(answers.at("x"));
    tape.backward(y, answers.at("dy"));
    CHECK(close(y, answers.at("y"), 1e-5));
    CHECK(close(model.named_parameters().at("conv.weight").grad(), answers.at("conv.weight.grad"), 1e-4));
}

TEST_CASE("a loaded model is checked, trained on tiles, and saved with its new weights") {
    const TemporaryFolder folder;
    onnx::Model model = model_of(17, layer);
    CHECK(check_grad([&](const Tensors& x) { return model(x[0]); }, {randn({3, 2})}).passed());

    const DeviceScope isolated(Device({.tile_memory = 64 << 10, .isolated = true}));
    optim::SGD optimizer(model.parameters(), {.lr = 0.1});
    const Tensor x = floats({1, 0}, {1, 2});
    {
        Tape tape;
        tape.backward(sum(model(x)));
        optimizer.step();
    }
    model.save(folder / "trained.onnx");
    onnx::Model trained = onnx::load(folder / "trained.onnx");
    CHECK(has_values(trained.named_parameters().at("w"), {0.7, 2}, 1e-6));
    CHECK(has_values(trained(x), {0.9 * 0.9 + 0.25}, 1e-6));
    CHECK(trained(zeros({0, 2})).shape() == Shape{0, 1});
}

TEST_CASE("a model with shape arithmetic runs as a captured program") {
    onnx::Model model = onnx::load(TILEGRAD_TESTS_FOLDER "/onnx/files/pytorch.onnx");
    const NamedTensors answers = load_safetensors(TILEGRAD_TESTS_FOLDER "/onnx/files/pytorch.safetensors");
    const Tensor& x = answers.at("x");
    Program program({{"x", {x.shape()}}},
                    [&](const NamedTensors& inputs) { return NamedTensors{{"y", model(inputs.at("x"))}}; });
    CHECK(close(program.run({{"x", x}}).at("y"), answers.at("y"), 1e-5));
    model.named_parameters().at("gain").fill(3);
    CHECK(close(program.run({{"x", x}}).at("y"), answers.at("y") * 2, 1e-5));
}

TEST_CASE("the manual lists every supported op") {
    const std::string page = read_bytes(TILEGRAD_TESTS_FOLDER "/../docs/onnx.md");
    for (const std::string& op : onnx::supported_ops()) {
        INFO(op);
        CHECK((page.find(" " + op + ",") != std::string::npos || page.find(" " + op + " |") != std::string::npos));
    }
}

TEST_CASE("nodes that were exported for training follow the module's mode") {
    onnx::Model model = model_of(
        15, R"((float[] x) => (float[] y) <float[1] g = {1}, float[1] b = {0}, float[1] m = {0}, float[1] v = {7}>
        { y, m2, v2 = BatchNormalization<training_mode = 1, momentum = 0.5, epsilon = 0.0>(x, g, b, m, v) })");
    CHECK(has_values(model(row({1, 3})), {-1, 1}, 1e-6));
    model.eval();
    CHECK(has_values(model(row({1, 3})), {0, 1}, 1e-6));

    onnx::Model dropping =
        nodes(13, "p = Constant<value_float = 0.5>()  on = Constant<value = bool {1}>()  y = Dropout(x, p, on)");
    CHECK(has_values(max(dropping(ones({100}))), {2}));
    dropping.eval();
    CHECK(same_bits(dropping(ones({100})), ones({100})));
}

TEST_CASE("wrong inputs are refused by name") {
    onnx::Model model = model_of(17, layer);
    CHECK_FAILS(model.run({}), "model.onnx", "'x' is missing");
    CHECK_FAILS(model.run({{"image", zeros({1, 2})}}), "no input 'image'", "'x'");
    CHECK_FAILS(model(zeros({1, 3})), "(1, 3)", "(-1, 2)");
    CHECK_FAILS(model(zeros({1, 2}, DType::Int64)), "int64", "float32");
    CHECK_FAILS(nodes(17, "y = MatMul(x, x)")(zeros({2, 3})), "model.onnx", "MatMul 'y'", "(2, 3)");
}

TEST_CASE("everything that is not supported is listed at load") {
    CHECK_FAILS(model_of(17, R"((float[] x, string[] text) => (float[] y) {
            a = ImageDecoder(x)  b = ImageDecoder(a)
             c = com.example.Relu(b)  d = Resize<mode = "lanczos">(c)  e = Relu<leak = 1>(d)
            f = Softmax<axis = 1.5>(e)  g = Cast<to = 4>(f)  h = MaxPool(g)  y = Add(h) })"),
                "model.onnx", "op ImageDecoder (in ImageDecoder 'a' and 1 more)", "op com.example.Relu",
                "Resize with mode 'lanczos'", "Relu with attribute leak", "Softmax with attribute axis", "UINT16",
                "MaxPool with no attribute kernel_shape", "Add with no input 1", "STRING of input 'text'");
}

TEST_CASE("nodes may come in any order, but not in a cycle") {
    CHECK(has_values(nodes(17, "y = Neg(a)  a = Add(x, x)")(row({1})), {-2}));
    CHECK_FAILS(nodes(17, "y = Neg(b)  a = Add(x, b)  b = Relu(a)"), "model.onnx", "cycle");
    CHECK_FAILS(nodes(17, "y = Neg(y)"), "cycle", "Neg 'y'");
    CHECK_FAILS(nodes(17, "y = Neg(nowhere)"), "'nowhere'");
    CHECK_FAILS(nodes(17, "y = Neg(x)  y = Relu(x)"), "'y' is defined twice");
    CHECK_FAILS(nodes(17, "z = Neg(x)"), "output 'y'");
}

TEST_CASE("damaged models are refused") {
    const TemporaryFolder folder;
    const Reader read = [](const fs::path& path) { onnx::load(path); };
    const std::string bytes = read_bytes(write_text_model(folder / "model.onnx", 17, layer));
    CHECK(refuses_truncations(read, bytes));
    CHECK(survives_damage([](const fs::path& path) { onnx::load(path)(ones({1, 2})); }, bytes));
    const auto with_weight = [&](const std::string& fields) {
        return read_bytes(write_text_model(folder / "model.onnx", 17, layer,
                                           R"(graph { initializer { name: "z" data_type: 1 )" + fields + "}}"));
    };
    CHECK(refuses(read, with_weight("dims: 1000000000 float_data: 1"), "1000000000 elements"));
    CHECK(refuses(read, with_weight(R"(dims: 1000000000 raw_data: "1234")"), "the data has 4"));
    CHECK(refuses(read, with_weight("dims: -1"), "tensor 'z'"));
}

TEST_CASE("external data is read from the model's folder, and only from there") {
    const TemporaryFolder folder;
    const float values[] = {0, 3, 4};
    const std::string bytes(reinterpret_cast<const char*>(values), sizeof values);
    write_bytes(folder / "model/data/w.bin", bytes);
    write_bytes(folder / "outside.bin", bytes);
    fs::create_symlink(folder / "outside.bin", folder / "model/link.bin");
    const auto load = [&](const std::string& weight) {
        return onnx::load(
            write_text_model(folder / "model/m.onnx", 17, "(float[] x) => (float[] y) { y = Mul(x, w) }", weight));
    };
    load(external_weight("data/w.bin", R"(external_data { key: "offset" value: "4" })"))
        .save(folder / "whole.onnx");
    CHECK(has_values(onnx::load(folder / "whole.onnx")(ones({2})), {3, 4}));

    for (const std::string& location :
         Names{"../outside.bin", "data/../../outside.bin", folder / "outside.bin", "link.bin"}) {
        CHECK_FAILS(load(external_weight(location)), "m.onnx", "outside the model's folder");
    }
    CHECK_FAILS(load(external_weight("missing.bin")), "m.onnx", "missing.bin", "No such file");
    CHECK_FAILS(load(external_weight("data/w.bin", R"(external_data { key: "offset" value: "8" })")), "truncated");
    CHECK_FAILS(load(external_weight("data/w.bin", R"(external_data { key: "offset" value: "-1" })")), "offset");
    CHECK_FAILS(load(external_weight("data/w.bin", R"(external_data { key: "length" value: "12" })")),
                "takes 8 bytes");
}
