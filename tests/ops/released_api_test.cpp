// Programs are written against these spellings, the order of the options' fields included. They may not break.
#include <sstream>
#include <tilegrad/tilegrad.hpp>

#include "support/testing.hpp"

namespace tg = tilegrad;
using namespace tilegrad::testing;

TEST_CASE("shapes and options convert to and from std::vector") {
    const std::vector<std::int64_t> lengths{1, 1, 2, 2};
    const tg::Tensor x = tg::from_vector(std::vector<float>{1, 2, 3, 4}, lengths);
    const std::vector<std::int64_t> back = x.shape();
    CHECK(back == lengths);
    CHECK(x.shape() == lengths);
    CHECK(tg::interpolate(x, {.scale_factor = std::vector<double>{2, 3}}).shape() == tg::Shape{1, 1, 4, 6});
    CHECK(tg::reshape(x, {4}).shape() == tg::Shape{4});
    CHECK(tg::zeros({}).numel() == 1);
    CHECK(tg::zeros({0}).numel() == 0);
    static_assert(std::is_base_of_v<std::runtime_error, tg::Error>);
}

TEST_CASE("options keep the order of their fields") {
    using enum tg::Interpolation;
    const tg::Tensor x = floats({0, 10, 20, 30}, {1, 1, 4});
    const tg::Device device({2, 65536, 1, true});
    const tg::DeviceScope scope(device);
    CHECK(has_values(tg::resize(x, {{3},
                                    {},
                                    {2},
                                    Linear,
                                    tg::Coordinates::TfCropAndResize,
                                    tg::Rounding::PreferFloor,
                                    false,
                                    -0.75,
                                    false,
                                    {0, 2},
                                    -1,
                                    tg::AspectRatio::Stretch}),
                     {0, 30, -1}));
    CHECK(has_values(tg::interpolate(x, {{3}, {}, Linear, true, false, false}), {0, 15, 30}));
    CHECK(has_values(tg::paddle::interpolate(x, {{2}, {}, Linear, false, 1, "NCW", std::nullopt, {}, 1}), {0, 20}));
    CHECK(has_values(tg::avg_pool(x, {{2}, {2}, {1}, {1}, tg::AutoPad::NotSet, false, true}), {0, 15, 15}));
    CHECK(has_values(tg::max_pool(x, {{3}, {}, {}, {}, tg::AutoPad::NotSet, true}), {20, 30}));
    CHECK(has_values(tg::adaptive_avg_pool(x, {2}) + tg::adaptive_max_pool(x, {2}), {15, 55}));
    CHECK(has_values(tg::space_to_depth(x, 2, tg::BlockOrder::CRD), {0, 20, 10, 30}));
    CHECK(same_bits(tg::depth_to_space(tg::space_to_depth(x, 2), 2),
                    tg::pixel_shuffle(tg::pixel_unshuffle(x, 2), 2)));
}

TEST_CASE("a custom op is checked, and trains, from plain lambdas") {
    const tg::Backward rule = [](const tg::Tensor& dy, const tg::Tensors& x, const tg::Tensor&) -> tg::Tensors {
        return {2.0 * x[0] * dy};
    };
    const tg::Function square = tg::custom_op("square", [](const tg::Tensors& x) { return x[0] * x[0]; }, rule);
    std::ostringstream text;
    text << tg::check_grad(square, {tg::randn({3}, tg::DType::Float64)});
    CHECK_FALSE(text.str().empty());
    CHECK(tg::check_grad([](const tg::Tensors& x) { return tg::tanh(tg::relu(x[0])); }, {tg::randn({3})}).passed());

    tg::Tensor w = tg::ones({2});
    w.set_requires_grad();
    tg::Tape tape;
    tape.backward(tg::sum(square({w}) / 2.0 - 1.0 / w));
    CHECK(has_values(w.detach() - w.grad() * 0.25, {0.5, 0.5}));
}
