// grid_sample, roi_align and boxes. PyTorch's and torchvision's answers for small calls are in tests/parity.
#include <limits>

#include "ops/large_calls.hpp"
#include "support/calls.hpp"

namespace tilegrad::testing {
namespace {

using Sampling = detail::primitive::Sample;

const DeviceOptions isolated{.tile_memory = 65536, .workers = 1, .isolated = true};

TEST_CASE("grid_sample on a regular grid is interpolate") {
    manual_seed(1);
    const auto mode = GENERATE(Interpolation::Linear, Interpolation::Cubic);
    const Tensor identity = eye(3, DType::Float64)[{NewAxis, Slice(0, 2)}];
    for (const std::int64_t channels : {3, 37}) {
        const Tensor grid = affine_grid(identity, {1, channels, 41, 35});
        check_large_call(
            [&](const Tensors& x) { return grid_sample(x[0], grid.to(x[0].dtype()), {mode, GridPadding::Border}); },
            [&](const Tensors& x) { return interpolate(x[0], {.size = {41, 35}, .mode = mode}); },
            {randn({1, channels, 17, 20})});
    }
}

TEST_CASE("the kernels of grid_sample agree with its composed form, at every kind of point") {
    manual_seed(2);
    const auto mode = GENERATE(Interpolation::Nearest, Interpolation::Linear, Interpolation::Cubic);
    const auto padding = GENERATE(GridPadding::Zeros, GridPadding::Border, GridPadding::Reflection);
    const bool align_corners = GENERATE(false, true);
    const Function sample = [&](const Tensors& x) {
        return grid_sample(x[0], x[1], {mode, padding, align_corners}).nan_to_num(99);
    };
    const Tensor special = from_vector<double>({-1, 1, 0, 3, -1e300, 1e18, INFINITY, -INFINITY, NAN}, {9});
    const Tensor grid =
        where(rand({2, 7, 11, 2}) < 0.3, special[randint(0, 9, {2, 7, 11, 2})], randn({2, 7, 11, 2}));
    for (const Shape& shape : {Shape{2, 2, 1, 5}, Shape{2, 9, 4, 3}}) {
        const Tensors inputs{randn(shape, DType::Float64), grid};
        Tensors fused;
        Tensors composed;
        CHECK(submitted<Sampling>([&] {
                  fused = result_and_gradients(sample, inputs, Layout::ChannelsFirst);
              }).size() >= 2);
        const DeviceScope scope{Device(isolated)};
        CHECK(submitted<Sampling>([&] {
                  composed = result_and_gradients(sample, inputs, Layout::ChannelsFirst);
              }).empty());
        for (std::size_t i = 0; i < fused.size(); ++i) CHECK(close(fused[i], composed[i], 1e-10));
    }
}

TEST_CASE("bilinear patches of float32 planes agree with the single taps of float64") {
    manual_seed(3);
    const auto padding = GENERATE(GridPadding::Zeros, GridPadding::Border, GridPadding::Reflection);
    const bool align_corners = GENERATE(false, true);
    const Function sample = [&](const Tensors& x) {
        return grid_sample(x[0], x[1], {Interpolation::Linear, padding, align_corners}).nan_to_num(99);
    };
    const Tensor special = floats({-1, 1, 0, 3, 1e18F, INFINITY, NAN}, {7});
    const Tensor planes =
        where(rand({2, 2, 9, 23}) < 0.2, special[randint(0, 7, {2, 2, 9, 23})], randn({2, 2, 9, 23}));
    for (const Tensor& grid : {planes.movedim(1, -1), planes.movedim(1, -1).contiguous()}) {
        for (const Shape& shape : {Shape{2, 3, 2, 2}, Shape{2, 1, 6, 9}}) {
            const Tensor image = randn(shape).set_requires_grad();
            const Tensor points = grid.detach().set_requires_grad();
            const Tensor dy = randn({2, shape[1], 9, 23});
            const auto results = [&](DType dtype) {
                Tape tape;
                const Tensor y = sample({image.to(dtype), points.to(dtype)}).to(DType::Float32);
                Tensors all = tape.gradient(y, {image, points}, dy);
                all.push_back(y);
                return all;
            };
            const Tensors narrow = results(DType::Float32);
            const Tensors wide = results(DType::Float64);
            for (std::size_t i = 0; i < wide.size(); ++i) CHECK(close(narrow[i], wide[i], 1e-5));
        }
    }
}

TEST_CASE("a point that is NaN gives NaN, and one at infinity the padding") {
    const Tensor image = floats({1, 2}, {1, 1, 1, 2});
    const Tensor grid = floats({NAN, 0, INFINITY, 0}, {1, 1, 2, 2});
    CHECK(has_values(grid_sample(image, grid).nan_to_num(-1), {-1, 0}));
    CHECK(has_values(grid_sample(image, grid, {.padding_mode = GridPadding::Border}).nan_to_num(-1), {-1, 2}));
}

TEST_CASE("roi_align of whole images is an average pool") {
    manual_seed(3);
    const Tensors boxes(3, floats({0, 0, 48, 36}, {1, 4}));
    check_large_call(
        [&](const Tensors& x) { return roi_align(x[0], boxes, {6, 12}, {.spatial_scale = 0.5, .aligned = true}); },
        [](const Tensors& x) { return avg_pool(x[0], {.kernel = {3, 2}}); }, {randn({3, 70, 18, 24})});
}

TEST_CASE("no boxes and no points give empty results") {
    const Tensor x = ones({2, 3, 4, 4}).set_requires_grad();
    Tape tape;
    const Tensor regions = roi_align(x, zeros({0, 5}), {2});
    const Tensor samples = grid_sample(x, zeros({2, 0, 5, 2}));
    CHECK(regions.shape() == Shape{0, 3, 2, 2});
    CHECK(samples.shape() == Shape{2, 3, 0, 5});
    CHECK(close(tape.gradient(regions.sum() + samples.sum(), {x})[0], zeros_like(x)));
    CHECK(has_values(box_iou(zeros({1, 4}), zeros({1, 4})), {0}));
}

TEST_CASE("bad input to the ops of vision is named") {
    const Tensor x = ones({2, 3, 4, 4});
    CHECK_FAILS(grid_sample(x, zeros({2, 2, 5, 5})), "grid_sample", "(2, 2, 5, 5)", "coordinates last");
    CHECK_FAILS(grid_sample(x[0], zeros({5, 5, 2})), "grid_sample", "(3, 4, 4)");
    CHECK_FAILS(grid_sample(x, zeros({2, 5, 5, 2}), {Interpolation::Area}), "grid_sample", "mode");
    CHECK_FAILS(affine_grid(zeros({2, 3, 3}), x.shape()), "affine_grid", "(2, 3, 3)", "(2, 2, 3)");
    CHECK_FAILS(roi_align(x, zeros({1, 4}), {2}), "roi_align", "(1, 4)", "(K, 5)");
    CHECK_FAILS(roi_align(x, full({1, 5}, 2), {2}), "roi_align", "number of an image");
    CHECK_FAILS(roi_align(x, floats({0, 0, 0, NAN, 1}, {1, 5}), {2}), "roi_align", "NaN");
    CHECK_FAILS(roi_align(x, floats({0, 0, 0, 1e30F, 1}, {1, 5}), {2}), "roi_align");
    CHECK_FAILS(nms(zeros({3, 4}), zeros({3, 1}), 0.5), "nms", "(3, 1)");
    CHECK_FAILS(box_iou(zeros({4}), zeros({1, 4})), "box_iou", "(4)");
    const auto suppress = [](const NamedTensors& in) {
        return NamedTensors{{"kept", nms(zeros({3, 4}), in.at("x"), 0.5)}};
    };
    CHECK_FAILS(Program({{"x", {{3}}}}, suppress), "nms", "Program");
}

TEST_CASE("roi_align of many small boxes beside a large one takes little memory") {
    manual_seed(1);
    const Tensor x = randn({1, 2, 200, 200});
    const Tensor corners = rand({300, 2}) * 170;
    const Tensor boxes = concat(corners, corners + 20, 1);
    boxes[7] = floats({0, 0, 199, 199}, {4});
    reset_peak_memory();
    const Tensor all = roi_align(x, {boxes}, {7});
    CHECK(memory_stats().peak_bytes < 20'000'000);
    for (const int box : {0, 7, 299})
        CHECK(close(all[box], roi_align(x, {boxes[Slice(box, box + 1)]}, {7})[0], 1e-5));
}

}  // namespace
}  // namespace tilegrad::testing
