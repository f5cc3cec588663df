// OpTest and check_on_device.
#include "autograd/host_ops.hpp"
#include "support/testing.hpp"
#include "tilegrad/catch2.hpp"
#include "tilegrad/extend.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

bool says(const CaseReport& report, const std::string& part) {
    return to_string(report).find(part) != std::string::npos;
}

/// Out = scale * X * Y and Wave = sin(X), whose rule is off by `factor`.
OpTest product_test(double factor = 1) {
    return {
        .op = [=](const NamedTensors& in, const OpAttrs& attrs) -> NamedTensors {
            return {{"Out", in.at("X") * in.at("Y") * attrs.get<double>("scale")},
                    {"Wave", sine(factor)({in.at("X")})}};
        },
        .inputs = {{"X", floats({1, 2, 3, 4}, {1, 2, 2})},
                   {"Y", floats({5, 6, 7, 8}, {1, 2, 2})},
                   {"Count", arange(2)}},
        .attrs = {{"scale", 2}},
        .outputs = {{"Out", floats({10, 24, 42, 64}, {1, 2, 2})}},
    };
}

/// y[i] = x[i] + x[i + 1], with a box that reaches `extent` elements. The right extent is 2.
Tensor pair_sums(const Tensor& x, std::int64_t extent) {
    Tensor y = empty({x.numel() - 1});
    launch({.name = "pair_sums",
            .space = {{y.numel()}},
            .operands = {reads(x, {Reach::window(0, 1, 0, extent)}), writes(y)}},
           [](const Block& block) {
               const View& in = block.views[0];
               for (auto i = block.ranges[0].begin; i < block.ranges[0].end; ++i) {
                   const bool has_next = i + 1 < in.origin[0] + in.shape[0] || !current_device().options().isolated;
                   block.views[1].at<float>(i) = in.at<float>(i) + (has_next ? in.at<float>(i + 1) : 0);
               }
           });
    return y;
}

}  // namespace

TEST_CASE("check_output runs every dtype, layout and device") {
    OpTest test = product_test();
    CHECK_THAT(test.check_output(), Passes());
    CHECK(test.check_output().cases.size() == 8);
    test.dtypes = {DType::Float16, DType::BFloat16};
    CHECK_THAT(test.check_output(), Passes());

    test = product_test();
    test.op = [right = test.op](const NamedTensors& in, const OpAttrs& attrs) {
        NamedTensors out = right(in, attrs);
        const Tensor& x = in.at("X");
        if (x.dtype() == DType::Float32 && x.layout() == Layout::ChannelsLast &&
            current_device().options().isolated) {
            out["Out"] = out["Out"] * 1.001;
        }
        return out;
    };
    const CaseReport report = test.check_output();
    CHECK(says(report, "FAILED 1 of 8"));
    CHECK(says(
        report,
        "float32, channels-last, isolated, 4 tiles of 64 KiB, Out: 4 of 4 elements differ; the worst, [0, 1, 1]"));
    CHECK_THAT(test.check_output({.rtol = 0.002}), Passes());
    CHECK_THAT(test.check_output({.atol = 0.1, .rtol = 0}), Passes());
}

TEST_CASE("check_output sees wrong shapes, missing outputs, NaN and changed inputs") {
    OpTest test = product_test();
    test.outputs = {{"Out", floats({10, 24, 42, 64}, {4})}};
    CHECK(says(test.check_output(), "shape (1, 2, 2), expected (4)"));
    test.outputs = {{"Output", zeros({1})}};
    CHECK(says(test.check_output(), "no 'Output' among the op's outputs, [Out, Wave]"));
    test.outputs = {{"Out", floats({10, 24, 42, NAN}, {1, 2, 2})}};
    CHECK_FALSE(test.check_output());

    const OpTest doubling{
        .op = [](const NamedTensors& in, const OpAttrs&) -> NamedTensors {
            Tensor x = in.at("X");
            return {{"Out", x *= 2}};
        },
        .inputs = {{"X", floats({1, 2}, {2})}},
        .outputs = {{"Out", floats({2, 4}, {2})}},
    };
    CHECK(says(doubling.check_output(), "changed its input X"));
    CHECK_THAT(doubling.check_output({.in_place = true}), Passes());
    CHECK_FALSE(doubling.check_grad());
    CHECK_THAT(doubling.check_grad({"X"}, {"Out"}, {.in_place = true}), Passes());
    CHECK(has_values(doubling.inputs.at("X"), {1, 2}));
}

TEST_CASE("check_grad takes inputs and outputs by name") {
    CHECK_THAT(product_test().check_grad(), Passes());
    const OpTest wrong = product_test(1.001);
    CHECK(says(wrong.check_grad(), "the gradient of X is wrong"));
    CHECK_THAT(wrong.check_grad({"Y"}), Passes());
    CHECK_THAT(wrong.check_grad({"X"}, {"Out"}, {.order = 2}), Passes());
    CHECK_THAT(wrong.check_grad({}, {}, {.no_grad_set = {"X"}}), Passes());
    CHECK_THAT(wrong.check_grad({"X"}, {"Wave"}, {.max_relative_error = 0.005}), Passes());
    CHECK_FALSE(wrong.check_grad({"X"}, {"Wave"}, {.numeric_delta = 0.005}));
    CHECK_THAT(product_test().check_grad({"X"}, {"Wave"}, {.numeric_delta = 0.005}), Passes());
}

TEST_CASE("no_grad_set decides which gradients the op is asked for") {
    OpTest test = product_test();
    bool asked_for_y = false;
    test.op = [&, op = test.op](const NamedTensors& in, const OpAttrs& attrs) {
        asked_for_y = asked_for_y || is_tracked(in.at("Y"));
        return op(in, attrs);
    };
    CHECK_THAT(test.check_grad({"X"}, {"Out"}, {.no_grad_set = {"Y"}}), Passes());
    CHECK_FALSE(asked_for_y);
    CHECK_THAT(test.check_grad({"X"}, {"Out"}), Passes());
    CHECK(asked_for_y);
}

TEST_CASE("user-defined gradients and upstream gradients") {
    const OpTest test = product_test(2);
    const auto given = [](const std::vector<float>& values) { return floats(values, {1, 2, 2}); };
    CHECK_THAT(test.check_grad({"X"}, {"Out"}, {.user_defined_grads = {{"X", given({2.5, 3, 3.5, 4})}}}), Passes());
    CHECK_FALSE(test.check_grad({"X"}, {"Out"}, {.user_defined_grads = {{"X", given({2.5, 3, 3.5, 5})}}}));
    CHECK_THAT(test.check_grad({"X"}, {"Out"},
                               {.user_defined_grads = {{"X", given({10, 0, -14, 32})}},
                                .user_defined_grad_outputs = {{"Out", given({1, 0, -1, 2})}}}),
               Passes());
    const auto through_wave = [&](const Tensor& dy) {
        return test.check_grad({"X"}, {},
                               {.user_defined_grad_outputs = {{"Out", given({1, 2, 3, 4})}, {"Wave", dy}}});
    };
    CHECK_THAT(through_wave(given({0, 0, 0, 0})), Passes());
    CHECK_FALSE(through_wave(given({0, 0, 1, 0})));
}

TEST_CASE("a test that is set up wrongly is an error") {
    const OpTest test = product_test();
    CHECK_FAILS(test.check_grad({"Z"}), "no 'Z' among the inputs, [Count, X, Y]");
    CHECK_FAILS(test.check_grad({"Count"}), "int64");
    CHECK_FAILS(test.check_grad({"X"}, {}, {.no_grad_set = {"X"}}), "no_grad_set");
    CHECK_FAILS(test.check_grad({"X", "Y"}, {}, {.user_defined_grads = {{"X", ones({1})}}}), "no 'Y'");
    CHECK_FAILS(OpTest{.op = test.op}.check_output(), "`outputs` is empty");

    const OpAttrs attrs = {
        {"mode", Interpolation::Cubic}, {"format", "NHWC"}, {"size", Ints{3, 4}}, {"flag", true}};
    CHECK(attrs.get<Interpolation>("mode") == Interpolation::Cubic);
    CHECK(attrs.get<std::string>("format") == "NHWC");
    CHECK(attrs.get<Ints>("size") == Ints{3, 4});
    CHECK(attrs.get<bool>("flag"));
    CHECK_FAILS(attrs.get<double>("mode"), "another type");
    CHECK_FAILS(attrs.get<int>("scale"), "no 'scale'");
}

TEST_CASE("check_on_device compares values and gradients with the host's") {
    const Device device({.tiles = 4, .tile_memory = 65536, .workers = 1, .isolated = true});
    const Tensors x = {randn({50'000})};
    const auto sums = [](std::int64_t extent) {
        return [=](const Tensors& in) { return pair_sums(in[0], extent); };
    };
    CHECK_THAT(check_on_device(sums(2), x, device, {.tolerance = 0}), Passes());
    CHECK(says(check_on_device(sums(1), x, device), "output 0: "));
    CHECK_FALSE(check_on_device(sums(1), x, device));

    const auto wrong_rule_there = [](const Tensors& in) {
        return sine(current_device().options().isolated ? 1.001 : 1)(in);
    };
    const CaseReport report = check_on_device(wrong_rule_there, x, device);
    CHECK(report.cases.at(0).passed);
    CHECK_FALSE(report.cases.at(1).passed);
    CHECK(says(report, "gradient of input 0"));
    CHECK_THAT(check_on_device(wrong_rule_there, x, device, {.tolerance = 0.002}), Passes());

    const CaseReport too_large = check_on_device(sums(50'000), x, device);
    CHECK_FALSE(too_large);
    CHECK(says(too_large, "pair_sums"));
}

TEST_CASE("check_on_device covers a module's parameters") {
    nn::Conv2d conv(3, 8, 3);
    const CaseReport report = check_on_device([&](const Tensors& x) { return conv(x[0]); }, {randn({2, 3, 20, 20})},
                                              Device(ipu_mk2), {.parameters = conv.named_parameters()});
    CHECK_THAT(report, Passes());
    CHECK(says(report, "gradient of weight"));
    CHECK_FALSE(conv.weight.grad().defined());
}
