// Ops and options of which ONNX 1.12 has no test.
#include <cmath>

#include "onnx/text_models.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

TEST_CASE("bitwise ops") {
    const auto of_12_and_10 = [](const std::string& call) {
        return model_of(18, "(int32[1] x) => (int32[] y) <int32[1] k = {10}> { y = " + call +
                                " }")(full({1}, 12, DType::Int32))
            .item<int>();
    };
    CHECK(of_12_and_10("BitwiseAnd(x, k)") == 8);
    CHECK(of_12_and_10("BitwiseOr(x, k)") == 14);
    CHECK(of_12_and_10("BitwiseXor(x, k)") == 6);
    CHECK(of_12_and_10("BitwiseNot(x)") == -13);
}

TEST_CASE("running products and logarithms, and gated activations") {
    const Tensor x = row({1, 2, 3});
    CHECK(has_values(nodes(26, "axis = Constant<value_int = 3>()  y = CumProd<exclusive = 1>(x, axis)")(x),
                     {1, 1, 2}));
    CHECK(close(nodes(29, "y = LogCumSumExp<axis = 3>(x)")(x), log(cumsum(exp(x), 3))));
    CHECK(close(nodes(29, "b = Neg(x)  y = SwiGLU(x, b)")(x), -x * x / (1 + exp(-x))));
    CHECK(close(nodes(29, "b = Neg(x)  y = GeGLU(x, b)")(x), -x * x * (1 + erf(x / std::sqrt(2))) / 2));
}

TEST_CASE("a quarter turn, by RotaryEmbedding and by AffineGrid") {
    const auto turned = [](const std::string& attributes) {
        return nodes(23,
                     R"(c = Constant<value = float[1, 1, 2] {0, 0}>()  s = Constant<value = float[1, 1, 2] {1, 1}>()
                            y = RotaryEmbedding)" +
                         attributes + "(x, c, s)")(row({1, 2, 3, 4}));
    };
    CHECK(has_values(turned(""), {-3, -4, 1, 2}));
    CHECK(has_values(turned("<interleaved = 1>"), {-2, 1, -4, 3}));
    onnx::Model grid =
        nodes(20, "size = Constant<value_ints = [1, 1, 2, 2]>()  y = AffineGrid<align_corners = 1>(x, size)");
    CHECK(has_values(grid(floats({0, -1, 0, 1, 0, 0}, {1, 2, 3})), {1, -1, 1, 1, -1, -1, -1, 1}));
}

TEST_CASE("Attention's cache moves the causal frontier, and a window looks back from it") {
    // All scores are equal, so a query gives the mean of the values that it sees.
    const auto attended = [](const std::string& attributes) {
        onnx::Model model = model_of(25, "(float[] q, float[] v, float[] past) => (float[] y) { y = Attention" +
                                             attributes + "(q, q, v, , past, past) }");
        const auto column = [](const std::vector<float>& values) { return transpose(row(values)); };
        return model.run({{"q", column({0, 0})}, {"v", column({6, 12})}, {"past", column({0})}}).at("y");
    };
    CHECK(close(flatten(attended("<is_causal = 1>")), floats({3, 6}, {2})));
    CHECK(close(flatten(attended("<is_causal = 1, left_window_size = 1, softcap = 2.0>")), floats({3, 9}, {2})));
}

TEST_CASE("random ops have their distribution, and draw again in each run of a program") {
    const Tensor x = zeros({10000});
    for (const char* call : {"RandomNormal<shape = [10000], mean = 4.0, scale = 0.577>()",
                             "RandomNormalLike<mean = 4.0, scale = 0.577>(x)",
                             "RandomUniform<shape = [10000], low = 3.0, high = 5.0>()",
                             "RandomUniformLike<low = 3.0, high = 5.0>(x)"}) {
        INFO(call);
        manual_seed(1);
        onnx::Model model = nodes(17, std::string("r = ") + call + "  y = Add(r, x)");
        auto draw = compile([&](const Tensor& input) { return model(input); });
        const Tensor first = draw(x).clone();
        CHECK(std::abs(mean(first).item<double>() - 4) < 0.03);
        CHECK(std::abs(stddev(first).item<double>() - 0.577) < 0.02);
        CHECK_FALSE(close(draw(x), first));
    }
}

TEST_CASE("recurrent nodes refuse weights that do not fit, and options that would change the result") {
    CHECK_FAILS(nodes(17, "y = GRU(x, x, x)")(ones({1, 2, 2})), "GRU 'y'", "W", "(1, 2, 2)", "(1, 6, 2)");
    CHECK_FAILS(
        nodes(17, R"(y = LSTM<clip = 1.0, input_forget = 1, activations = ["Relu", "Tanh", "Tanh"]>(x, x, x))"),
        "attribute clip", "input_forget", "activation Relu");
}

TEST_CASE("Bernoulli and Multinomial have their distribution, and draw again in each run of a program") {
    manual_seed(1);
    const auto mean_of = [](const std::string& call) {
        onnx::Model model = nodes(17, call + "  f = Cast<to = 1>(r)  y = Add(f, x)");
        auto draw = compile([&](const Tensor& input) { return model(input); });
        const Tensor first = draw(zeros({1, 10000})).clone();
        CHECK_FALSE(close(draw(zeros({1, 10000})), first));
        return mean(first).item<double>();
    };
    CHECK(std::abs(mean_of("k = Constant<value_float = 0.2>()  p = Add(x, k)  r = Bernoulli(p)") - 0.2) < 0.02);
    CHECK(std::abs(mean_of("k = Constant<value = float[1, 2] {0, 1}>()  r = Multinomial<sample_size = 10000>(k)") -
                   1 / (1 + std::exp(-1))) < 0.02);
}

TEST_CASE("signed shifts and bit casts") {
    const auto shifted = [](const std::string& direction) {
        return model_of(28,
                        "(int32[] x) => (int32[] y) <int32[4] n = {1, 31, 32, -1}> { y = BitShift<direction = \"" +
                            direction + "\">(x, n) }")(full({1}, -5, DType::Int32));
    };
    CHECK(has_values(shifted("LEFT"), {-10, -2147483648.0, 0, 0}));
    CHECK(has_values(shifted("RIGHT"), {-3, -1, -1, -1}));
    CHECK(has_values(nodes(26, "y = BitCast<to = 6>(x)")(row({1})), {0x3F800000}));
    CHECK_FAILS(nodes(26, "y = BitCast<to = 7>(x)")(row({1})), "float32", "int64", "width");
}

TEST_CASE("crops, columns and caches put values in their places") {
    const auto cropped = [](const std::string& length) {
        return nodes(18, "s = Constant<value_ints = [" + length +
                             "]>()  y = CenterCropPad<axes = [-1]>(x, s)")(row({1, 2, 3, 4}));
    };
    CHECK(has_values(cropped("1"), {2}));
    CHECK(has_values(cropped("7"), {0, 1, 2, 3, 4, 0, 0}));
    onnx::Model folded =
        nodes(18, "s = Constant<value_ints = [1, 3]>()  b = Constant<value_ints = [1, 2]>()  y = Col2Im(x, s, b)");
    CHECK(has_values(folded(floats({1, 2, 10, 20}, {1, 2, 2})), {1, 12, 20}));
    const auto written = [](const std::string& mode) {
        return nodes(24, R"(u = Constant<value = float[1, 1, 1, 2] {8, 9}>()  at = Constant<value_ints = [2]>()
            y = TensorScatter<axis = 3, mode = ")" +
                             mode + "\">(x, u, at)")(row({1, 2, 3}));
    };
    CHECK(has_values(written("circular"), {9, 2, 8}));
    CHECK_FAILS(written("linear"), "TensorScatter 'y'");
}

TEST_CASE("DeformConv samples between pixels, and GroupedMatMul picks each row's matrices") {
    onnx::Model deformed = nodes(19, R"(w = Constant<value = float[1, 1, 1, 2] {1, 10}>()
        o = Constant<value = float[1, 4, 1, 1] {0, 0.5, 0.25, 0}>()  y = DeformConv(x, w, o))");
    CHECK(has_values(deformed(row({2, 4})), {3 + 10 * 0.75 * 4}, 1e-5));
    onnx::Model experts = nodes(29, R"(w = Constant<value = float[3, 1, 1] {10, 20, 30}>()
        g = Constant<value = int64[2, 2] {2, 0, 0, 0}>()  y = GroupedMatMul(x, w, g))");
    CHECK(has_values(experts(floats({1, 2}, {2, 1})), {30, 10, 20, 20}));
}

TEST_CASE("CausalConvWithState and LinearAttention go on from their state") {
    const NamedTensors convolved = model_of(27, R"((float[] x) => (float[] y, float[] s)
        <float[1, 1, 3] w = {100, 10, 1}, float[1, 1, 2] past = {1, 2}> { y, s = CausalConvWithState(x, w, , past) })")
                                       .run({{"x", floats({3, 4}, {1, 1, 2})}});
    CHECK(has_values(convolved.at("y"), {123, 234}));
    CHECK(has_values(convolved.at("s"), {3, 4}));
    // The state goes from 4 to 4 + 1 * 0.5 * (1 - 4), and on to 2.5 + 2 * 0.5 * (2 - 5).
    const NamedTensors attended = model_of(27, R"((float[] x) => (float[] y, float[] s)
        <float[1, 1, 1, 1] past = {4}, float[1, 2, 1] beta = {0.5, 0.5}> {
        y, s = LinearAttention<q_num_heads = 1, kv_num_heads = 1, update_rule = "delta">(x, x, x, past, , beta) })")
                                      .run({{"x", floats({1, 2}, {1, 2, 1})}});
    CHECK(has_values(attended.at("y"), {2.5, -1}));
    CHECK(has_values(attended.at("s"), {-0.5}));
}

TEST_CASE("gradients pass the small ops") {
    manual_seed(1);
    const Tensor x = randn({1, 3, 3, 3}, DType::Float64);
    for (const char* body :
         {"y = Det(x)", "y = LRN<size = 2, alpha = 0.5>(x)", "y = MeanVarianceNormalization(x)",
          "y = Unique<sorted = 0>(x)",
          R"(b = Constant<value = float[1, 4] {0.2, 0.3, 2.5, 2.9}>()  i = Constant<value_ints = [0]>()
                                y = RoiAlign<mode = "max">(x, b, i))"}) {
        INFO(body);
        onnx::Model model = nodes(18, body);
        CHECK(check_grad([&](const Tensors& inputs) { return model(inputs[0]); }, {x}).passed());
    }
}

TEST_CASE(
    "Attention adds a short mask of integers, gives the query's dtype, and refuses heads that do not divide") {
    onnx::Model model =
        model_of(24, "(float[] q, float[] k, float[] v, int32[] m) => (float[] y) { y = Attention(q, k, v, m) }");
    NamedTensors inputs{{"q", zeros({1, 1, 1, 1})},
                        {"k", zeros({1, 1, 3, 1})},
                        {"v", transpose(row({2, 4, 100})).to(DType::Float64)},
                        {"m", zeros({1, 2}, DType::Int32)}};
    CHECK(same_bits(model.run(inputs).at("y"), row({3})));
    inputs["k"] = inputs["v"] = zeros({1, 2, 3, 1});
    CHECK_FAILS(model.run(inputs), "Attention 'y'", "(1, 2, 3, 1)", "heads");
}

TEST_CASE("an empty sequence gives zeros, and STFT's frame is the whole signal by default") {
    onnx::Model model = model_of(17, R"((float[] x) => (float[] h) <float[1, 1, 1] w = {1}, int32[2] n = {0, 1}> {
        y, h = RNN(x, w, w, , n) })");
    CHECK(has_values(model(ones({2, 2, 1})), {0, std::tanh(1)}, 1e-6));
    CHECK(has_values(nodes(17, "hop = Constant<value_int = 1>()  y = STFT(x, hop)")(floats({3, 1}, {1, 2, 1})),
                     {4, 0, 2, 0}, 1e-6));
}
