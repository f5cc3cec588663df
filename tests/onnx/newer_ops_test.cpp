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
