// Resizing as PopXL and torch_npu drive it: through streams on an isolated device, and device against host.
#include "ops/resize/reference.hpp"
#include "tilegrad/autograd/check_on_device.hpp"
#include "tilegrad/program/program.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

/// Feeds a program of one resize two inputs, and holds each output against `matrices` along the last axes.
void check_through_streams(const Shape& shape, const ResizeOptions& options, const std::vector<Matrix>& matrices) {
    const DeviceScope scope(Device({.tiles = 4, .tile_memory = ipu_mk2.tile_memory, .isolated = true}));
    Program program({{"in_stream_0", {shape}}}, [&](const NamedTensors& in) -> NamedTensors {
        return {{"out_stream", resize(in.at("in_stream_0"), options)}};
    });
    for (int run = 0; run < 2; ++run) {
        const Tensor x = rand(shape);
        CHECK(close(program.run({{"in_stream_0", x}}).at("out_stream"), along_last(x, matrices)));
    }
}

Matrix repeating(std::int64_t length, std::int64_t times) {
    return picking_matrix(length, length * times, [=](double at) { return at / static_cast<double>(times); });
}

}  // namespace

TEST_CASE("PopXL's four cases run through streams on an isolated device") {
    check_through_streams({2, 10, 10, 10}, {.scales = {1, 1, 2, 3}}, {repeating(10, 2), repeating(10, 3)});
    check_through_streams({10, 10, 10}, {.scales = {1, 1, 0.3}, .mode = Interpolation::Linear},
                          {filter_matrix(10, 3, half_pixel(1 / 0.3), triangle)});
    check_through_streams({1, 10, 5, 5}, {.scales = {1, 1, 2, 2}, .rounding = Rounding::PreferCeil},
                          {repeating(5, 2), repeating(5, 2)});
    const Matrix aligned = filter_matrix(5, 10, from_corner(4.0 / 9), triangle);
    check_through_streams(
        {1, 10, 5, 5},
        {.scales = {1, 1, 2, 2}, .mode = Interpolation::Linear, .coordinates = Coordinates::AlignCorners},
        {aligned, aligned});
}

TEST_CASE("torch_npu's cases hold device against host, plain and blocked") {
    const Shape shape = GENERATE(Shape{5, 3, 2, 6, 4}, Shape{2, 3, 6, 2, 4});
    const Tensor x = (rand(shape) * 50).to(GENERATE(DType::Float32, DType::Float16));
    const InterpolateOptions options =
        GENERATE(InterpolateOptions{.size = {10, 10, 10}}, InterpolateOptions{.scale_factor = {10, 10, 10}});
    const Function plain = [&](const Tensors& in) { return interpolate(in[0], options); };
    const Function blocked = [&](const Tensors& in) {
        return from_blocked(resize(to_blocked(in[0]), {.sizes = options.size,
                                                       .scales = options.scale_factor,
                                                       .axes = {1, 3, 4},
                                                       .coordinates = Coordinates::Asymmetric,
                                                       .rounding = Rounding::Floor}),
                            shape[1]);
    };
    for (const Function& function : {plain, blocked}) {
        const auto report = check_on_device(function, {x}, Device(ipu_mk2));
        INFO(report);
        CHECK(report.passed());
    }
}
