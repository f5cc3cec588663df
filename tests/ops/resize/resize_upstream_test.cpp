// The resize calls that PopXL, torch_npu and Paddle test, each with a stronger case where theirs would miss a
// fault.
#include "ops/resize/reference.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
using enum Interpolation;

namespace {

/// PyTorch's nearest over the spatial axes, for steps that float32 holds well enough.
Tensor nearest_reference(const Tensor& x, const Ints& size) {
    std::vector<Matrix> matrices;
    for (std::size_t i = 0; i < size.size(); ++i) {
        const auto in = static_cast<double>(x.shape()[2 + i]);
        const auto out = static_cast<double>(size[i]);
        matrices.push_back(picking_matrix(x.shape()[2 + i], size[i], [=](double at) { return at * in / out; }));
    }
    return along_last(x, matrices);
}

void check_gradient(const std::function<Tensor(const Tensor&)>& function, const Tensor& x) {
    const GradReport report = check_grad([&](const Tensors& inputs) { return function(inputs[0]); }, {x});
    INFO(report);
    CHECK(report.passed());
}

Tensor ints(const std::vector<std::int32_t>& values) { return from_vector(values, {std::ssize(values)}); }

/// Paddle's linear along one axis.
Matrix paddle_linear(std::int64_t in, std::int64_t out, bool align_corners, int align_mode) {
    const double corner = align_corners ? 1 : 0;
    const double step = (static_cast<double>(in) - corner) / (static_cast<double>(out) - corner);
    return filter_matrix(in, out, align_corners || align_mode == 1 ? from_corner(step) : half_pixel(step),
                         triangle);
}

}  // namespace

TEST_CASE("PopXL: nearest by (2, 3) equals PyTorch's") {
    const Tensor x = rand({2, 10, 10, 10});
    const Tensor y = resize(x, {.scales = {1, 1, 2, 3}});
    CHECK(close(y, nearest_reference(x, {20, 30}), 0));
    CHECK(same_bits(y, interpolate(x, {.scale_factor = {2, 3}})));
}

TEST_CASE("PopXL: linear by 0.3 equals PyTorch's") {
    const Tensor x = rand({10, 10, 10});
    const Tensor expected = along(x, 2, filter_matrix(10, 3, half_pixel(1 / 0.3), triangle));
    CHECK(close(resize(x, {.scales = {1, 1, 0.3}, .mode = Linear}), expected));
    CHECK(close(interpolate(x, {.scale_factor = {0.3}, .mode = Linear}), expected));
}

TEST_CASE("PopXL: round_prefer_ceil, and a scale at which the roundings part") {
    const Tensor x = rand({1, 10, 5, 5});
    CHECK(close(resize(x, {.scales = {1, 1, 2, 2}, .rounding = Rounding::PreferCeil}),
                nearest_reference(x, {10, 10}), 0));

    const Tensor ramp = line({0, 1, 2, 3});
    CHECK(has_values(resize(ramp, {.scales = {1, 1, 1.5}, .rounding = Rounding::PreferCeil}), {0, 1, 1, 2, 3, 3}));
    CHECK(has_values(resize(ramp, {.scales = {1, 1, 1.5}}), {0, 0, 1, 2, 2, 3}));
    CHECK(has_values(resize(ramp, {.scales = {1, 1, 0.5}}), {0, 2}));
    CHECK(has_values(resize(ramp, {.scales = {1, 1, 0.75}}), {0, 1, 3}));
    CHECK(has_values(interpolate(ramp, {.scale_factor = {0.75}}), {0, 1, 2}));
}

TEST_CASE("PopXL: align_corners, also cubic and with gradients") {
    const Tensor x = rand({1, 10, 5, 5});
    for (const Interpolation mode : {Linear, Cubic}) {
        const Matrix matrix =
            filter_matrix(5, 10, from_corner(4.0 / 9), mode == Linear ? Curve(triangle) : keys_cubic(-0.75));
        CHECK(close(resize(x, {.scales = {1, 1, 2, 2}, .mode = mode, .coordinates = Coordinates::AlignCorners}),
                    along_last(x, {matrix, matrix})));
    }
    for (const Interpolation mode : {Nearest, Linear, Cubic}) {
        const ResizeOptions options{
            .scales = {1, 1, 2, 1.5}, .mode = mode, .coordinates = Coordinates::AlignCorners};
        check_gradient([&](const Tensor& t) { return resize(t, options); }, slice(x, 1, 0, 2));
    }
}

TEST_CASE("torch_npu: nearest in 3-D, plain and in the blocked form") {
    for (const Shape& shape : {Shape{5, 3, 2, 6, 4}, Shape{2, 3, 6, 2, 4}}) {
        for (const DType dtype : {DType::Float16, DType::Float32}) {
            const Tensor x = (rand(shape) * 50).to(dtype);
            for (const bool by_scale : {false, true}) {
                INFO(shape << ", " << dtype << (by_scale ? ", by scale" : ", by size"));
                const Ints size = by_scale ? Ints{10 * shape[2], 10 * shape[3], 10 * shape[4]} : Ints{10, 10, 10};
                const InterpolateOptions options{.size = by_scale ? Ints() : size,
                                                 .scale_factor = by_scale ? Reals{10, 10, 10} : Reals()};
                const Tensor expected = nearest_reference(x, size).to(dtype);
                CHECK(same_bits(interpolate(x, options), expected));
                CHECK(same_bits(interpolate(x.to(Layout::ChannelsLast), options), expected));

                const DeviceScope device{Device({.tile_memory = 64 << 10, .isolated = true})};
                CHECK(same_bits(interpolate(x, options), expected));
                const Tensor blocked = resize(to_blocked(x), {.sizes = options.size,
                                                              .scales = options.scale_factor,
                                                              .axes = {1, 3, 4},
                                                              .coordinates = Coordinates::Asymmetric,
                                                              .rounding = Rounding::Floor});
                CHECK(same_bits(from_blocked(blocked, 3), expected));
            }
        }
    }
}

TEST_CASE("torch_npu: a large float16 volume shrinks to (3, 4, 2)") {
    const Tensor x = randn({10, 56, 56, 96, 11}, DType::Float16);
    const Tensor y = interpolate(x, {.size = {3, 4, 2}});
    const Tensor picked = slice(slice(x, 3, 0, 96, 24), 4, 0, 6, 5);
    CHECK(same_bits(y, concat({slice(picked, 2, 0, 19, 18), slice(picked, 2, 37, 38)}, 2)));
}

TEST_CASE("the blocked form has channel c at (c / 16, c % 16), zeros beside, and gradients") {
    const Tensor x = randn({2, 21, 3, 2, 4}, DType::Float64);
    const Tensor blocked = to_blocked(x);
    REQUIRE(blocked.shape() == Shape{2, 3, 2, 2, 4, 16});
    CHECK(blocked.is_contiguous());
    for (std::int64_t c = 0; c < 32; ++c) {
        const Tensor lane = select(select(blocked, 5, c % 16), 2, c / 16);
        CHECK(same_bits(lane, c < 21 ? select(x, 1, c) : zeros_like(lane)));
    }
    CHECK(same_bits(from_blocked(blocked, 21), x));
    CHECK(same_bits(from_blocked(to_blocked(x.to(Layout::ChannelsLast), 7), 21), x));
    CHECK(to_blocked(zeros({0, 3, 2, 2, 2}, DType::Int8)).shape() == Shape{0, 2, 1, 2, 2, 16});

    const auto plain = [](const Tensor& t) { return interpolate(t, {.size = {4, 5, 3}, .mode = Linear}); };
    const auto through_blocks = [](const Tensor& t) {
        return from_blocked(resize(to_blocked(t), {.sizes = {4, 5, 3}, .axes = {1, 3, 4}, .mode = Linear}), 21);
    };
    const Tensor dy = randn({2, 21, 4, 5, 3}, DType::Float64);
    CHECK(close(through_blocks(x), plain(x), 1e-12));
    CHECK(close(pull_back(through_blocks, x, dy), pull_back(plain, x, dy), 1e-12));

    CHECK_FAILS(to_blocked(zeros({2, 3, 4, 5})), "to_blocked", "(2, 3, 4, 5)");
    CHECK_FAILS(to_blocked(x, 0), "to_blocked", "block", "0");
    CHECK_FAILS(from_blocked(x, 21), "from_blocked", "(2, 21, 3, 2, 4)");
    CHECK_FAILS(from_blocked(blocked, 16), "from_blocked", "16 channels", "2 blocks");
}

TEST_CASE("Paddle: linear_interp's outputs and gradients") {
    manual_seed(123);
    const Tensor x = rand({1, 3, 100}, DType::Float64);
    // At 50 the weights are only 0, 0.5 and 1; 80 and 160 have others.
    for (const std::int32_t out : {50, 80, 160}) {
        const paddle::InterpolateOptions base{.size = {out},
                                              .mode = Linear,
                                              .align_mode = 1,
                                              .data_format = "NCHW",
                                              .out_size = ints({out}),
                                              .version = 1};
        std::vector<paddle::InterpolateOptions> cases(5, base);
        cases[1].data_format = "NHWC";
        cases[2].align_mode = 0;
        cases[3].align_mode = 0;
        cases[3].scale_factor = {out / 100.0};
        cases[4].out_size.reset();
        cases[4].size_tensor = {ints({out})};
        for (const auto& options : cases) {
            INFO("case " << &options - cases.data() << " to " << out);
            const auto function = [&](const Tensor& t) { return paddle::interpolate(t, options); };
            const int axis = options.data_format == "NHWC" ? 1 : 2;
            CHECK(close(function(x), along(x, axis, paddle_linear(x.size(axis), out, false, options.align_mode)),
                        axis == 1 ? 1e-6 : 1e-7));
            check_gradient(function, x);
        }
    }
}

TEST_CASE("Paddle: the Upsample layer's call") {
    const Tensor x = rand({1, 3, 128});
    CHECK(close(paddle::interpolate(x, {.size = {64}, .mode = Linear, .align_mode = 1, .data_format = "NCW"}),
                along(x, 2, paddle_linear(128, 64, false, 1))));
}

TEST_CASE("Paddle: uint8 between aligned corners, on zeros and on real bytes") {
    const paddle::InterpolateOptions options{
        .size = {50}, .mode = Linear, .align_corners = true, .align_mode = 1, .out_size = ints({50}), .version = 1};
    CHECK(
        same_bits(paddle::interpolate(zeros({2, 3, 100}, DType::UInt8), options), zeros({2, 3, 50}, DType::UInt8)));

    const Tensor x = random_bytes({2, 3, 100});
    const Tensor exact = along(x, 2, paddle_linear(100, 50, true, 1));
    // Truncated, the result lies 0 to 1 below; float32 coordinates add a little on either side.
    const Tensor error = exact - paddle::interpolate(x, options).to(DType::Float64) - 0.5;
    CHECK(close(error, zeros_like(error), 0.505));
}

TEST_CASE("Paddle: size_tensor overrides out_size, which overrides size and scale_factor") {
    const Tensor x = line({0, 10, 20, 30});
    paddle::InterpolateOptions options{
        .size = {3}, .scale_factor = {2}, .mode = Linear, .align_mode = 1, .out_size = ints({6})};
    CHECK(has_values(paddle::interpolate(x, options), {0, 5, 10, 15, 20, 25}));
    options.version = 1;
    CHECK(has_values(paddle::interpolate(x, options), {0, 20.0 / 3, 40.0 / 3, 20, 80.0 / 3, 30}, 1e-6));
    options.size_tensor = {from_vector<std::int64_t>({5}, {})};
    for (const int version : {1, 2}) {
        options.version = version;
        CHECK(has_values(paddle::interpolate(x, options), {0, 8, 16, 24, 30}, 1e-6));
    }
    // Positions that the scale puts beyond the input repeat its edge.
    CHECK(has_values(paddle::interpolate(x, {.scale_factor = {0.5}, .mode = Linear, .out_size = ints({5})}),
                     {5, 25, 30, 30, 30}));
}

TEST_CASE("Paddle: every data_format") {
    for (const auto& [first, last] : {std::pair("NCW", "NWC"), {"nchw", "nhwc"}, {"NCDHW", "NDHWC"}}) {
        const int rank = static_cast<int>(std::string(first).size());
        const Shape lengths = {2, 3, 4, 5, 6};
        const Tensor x = randn(Shape(lengths.begin(), lengths.begin() + rank));
        Ints order = {0};
        for (int axis = 2; axis < rank; ++axis) order.push_back(axis);
        order.push_back(1);
        const Tensor expected = permute(interpolate(x, {.scale_factor = {2}, .mode = Linear}), order);
        const auto with = [](const Tensor& t, const char* format) {
            return paddle::interpolate(t, {.scale_factor = {2}, .mode = Linear, .data_format = format});
        };
        CHECK(close(permute(with(x, first), order), expected));
        CHECK(close(with(permute(x, order), last), expected));
        CHECK(close(with(permute(x, order).contiguous(), last), expected));
    }
}

TEST_CASE("Paddle: a wrong rank, format or count is an error") {
    const Tensor x = zeros({1, 3, 128});
    CHECK_FAILS(paddle::interpolate(zeros({1}), {.size = {256}, .mode = Linear, .data_format = "NCW"}), "(1)");
    CHECK_FAILS(paddle::interpolate(x, {.size = {256}, .mode = Linear, .data_format = "NHWCD"}), "NHWCD");
    CHECK_FAILS(paddle::interpolate(x, {.size = {256, 256}, .mode = Linear, .data_format = "NHWC"}), "NHWC");
    CHECK_FAILS(paddle::interpolate(x, {.size = {256, 256}, .mode = Linear, .data_format = "NWC"}), "(256, 256)");
}
