// What each convention computes, where they disagree, and what they refuse.
#include <limits>

#include "ops/resize/reference.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
using enum Interpolation;
using enum Coordinates;

namespace {

Tensor ramp(std::int64_t length, DType dtype = DType::Float32) {
    return reshape(arange(length, dtype), {1, 1, length});
}

/// Holds `resize` along the last axis, and its gradient, against `matrix`.
void check_resize(ResizeOptions options, const Matrix& matrix) {
    options.axes = {-1};
    const auto function = [&](const Tensor& x) { return resize(x, options); };
    const Tensor x = randn({2, 3, std::ssize(matrix[0])}, DType::Float64);
    const Tensor dy = randn({2, 3, std::ssize(matrix)}, DType::Float64);
    CHECK(close(function(x), along(x, 2, matrix), 1e-12));
    CHECK(close(pull_back(function, x, dy), along(dy, 2, transposed(matrix)), 1e-12));
}

/// The formulas of ONNX's specification.
Curve onnx_source(Coordinates coordinates, double in, double out, double scale) {
    return [=](double i) {
        switch (coordinates) {
            case HalfPixelSymmetric: return in / 2 * (1 - out / (scale * in)) + (i + 0.5) / scale - 0.5;
            case PytorchHalfPixel: return out > 1 ? (i + 0.5) / scale - 0.5 : 0;
            case AlignCorners: return out > 1 ? i * (in - 1) / (scale * in - 1) : 0;
            case Asymmetric: return i / scale;
            case TfHalfPixelForNn: return (i + 0.5) / scale;
            default: return (i + 0.5) / scale - 0.5;
        }
    };
}

}  // namespace

TEST_CASE("resize follows ONNX in every coordinate mode, rounding and filter") {
    manual_seed(1);
    constexpr std::int64_t in = 11;
    for (const Coordinates coordinates :
         {HalfPixel, HalfPixelSymmetric, PytorchHalfPixel, AlignCorners, Asymmetric, TfHalfPixelForNn}) {
        for (const double scale : {0.125, 0.25, 0.5, 0.8125, 1.0625, 2.0, 2.71875}) {
            INFO(to_string(coordinates) << " at " << scale);
            const auto out = static_cast<std::int64_t>(in * scale);
            const Curve source = onnx_source(coordinates, in, static_cast<double>(out), scale);
            for (const auto& [rounding, round] : std::vector<std::pair<Rounding, Curve>>{
                     {Rounding::PreferFloor, [](double at) { return std::ceil(at - 0.5 - 1e-9); }},
                     {Rounding::PreferCeil, [](double at) { return std::floor(at + 0.5 + 1e-9); }},
                     {Rounding::Floor, [](double at) { return std::floor(at + 1e-9); }},
                     {Rounding::Ceil, [](double at) { return std::ceil(at - 1e-9); }}}) {
                const Curve rounded = [&source, &to_index = round](double i) { return to_index(source(i)); };
                check_resize({.scales = {scale}, .coordinates = coordinates, .rounding = rounding},
                             picking_matrix(in, out, rounded));
            }
            for (const bool antialias : {false, true}) {
                for (const bool exclude : {false, true}) {
                    ResizeOptions options{.scales = {scale},
                                          .mode = Linear,
                                          .coordinates = coordinates,
                                          .antialias = antialias,
                                          .exclude_outside = exclude};
                    const double stretch = antialias ? std::max(1 / scale, 1.0) : 1;
                    const Edge edge = exclude ? Edge::Drop : Edge::Repeat;
                    check_resize(options, filter_matrix(in, out, source, triangle, stretch, edge));
                    options.mode = Cubic;
                    options.cubic_a = -0.6;
                    check_resize(options, filter_matrix(in, out, source, keys_cubic(-0.6), stretch, edge));
                }
            }
        }
    }
}

TEST_CASE("resize works on any axes, batch and channels too") {
    const Tensor x = randn({3, 4, 2, 5}, DType::Float64);
    const auto linear = [](std::int64_t in, std::int64_t out) {
        return filter_matrix(in, out, half_pixel(static_cast<double>(in) / static_cast<double>(out)), triangle);
    };
    const Tensor expected = along(along(along(x, 0, linear(3, 5)), 1, linear(4, 2)), 3, linear(5, 9));
    for (const Layout layout : {Layout::ChannelsFirst, Layout::ChannelsLast}) {
        CHECK(close(resize(x.to(layout), {.sizes = {5, 2, 2, 9}, .mode = Linear}), expected, 1e-12));
        CHECK(
            close(resize(x.to(layout), {.sizes = {9, 5, 2}, .axes = {-1, 0, 1}, .mode = Linear}), expected, 1e-12));
    }
    CHECK(has_values(resize(floats({1, 2}, {2}), {.scales = {2}}), {1, 1, 2, 2}));
}

TEST_CASE("resize crops, flips and extrapolates") {
    const auto crop = [](const Tensor& x, std::int64_t size, const Reals& roi, Interpolation mode = Linear) {
        return resize(x, {.sizes = {size},
                          .axes = {2},
                          .mode = mode,
                          .coordinates = TfCropAndResize,
                          .roi = roi,
                          .extrapolation_value = 7});
    };
    const Tensor x = line({0, 10, 20, 30, 40});
    CHECK(has_values(crop(x, 3, {0.25, 0.5}), {10, 15, 20}));
    CHECK(has_values(crop(x, 1, {0.25, 0.5}), {15}));
    CHECK(has_values(crop(x, 5, {1, 0}), {40, 30, 20, 10, 0}));
    CHECK(has_values(crop(x, 5, {-0.5, 1.5}), {7, 0, 20, 40, 7}));
    CHECK(has_values(crop(x, 2, {2, 3}), {7, 7}));
    CHECK(has_values(crop(x.to(DType::Int32), 3, {0.5, 1.5}, Nearest), {20, 40, 7}));
    CHECK(has_values(pull_back([&](const Tensor& t) { return crop(t, 5, {-0.5, 1.5}); }, x, line({1, 2, 3, 4, 5})),
                     {2, 0, 3, 0, 4}));

    // Whole blocks lie outside here, and read nothing.
    const Tensor image = randn({1, 2, 90, 200});
    const ResizeOptions mostly_outside{.sizes = {300, 400},
                                       .axes = {2, 3},
                                       .mode = Cubic,
                                       .coordinates = TfCropAndResize,
                                       .roi = {-2, 1.5, 0.5, 0.8},
                                       .extrapolation_value = -1};
    const auto function = [&](const Tensor& t) { return resize(t, mostly_outside); };
    const Tensor y = function(image);
    const Tensor dx = pull_back(function, image, y);
    CHECK(has_values(slice(y[0][1][0], 0, 398, 400), {-1, -1}));
    const DeviceScope scope{Device({.tile_memory = 64 << 10, .isolated = true})};
    CHECK(same_bits(function(image), y));
    CHECK(same_bits(pull_back(function, image, y), dx));
}

TEST_CASE("an aspect-ratio policy takes one scale for all axes") {
    const Tensor x = randn({1, 1, 4, 10}, DType::Float64);
    ResizeOptions options{.sizes = {7, 7}, .axes = {2, 3}, .mode = Linear, .aspect_ratio = AspectRatio::NotLarger};
    const auto at_scale = [&](double scale, std::int64_t height, std::int64_t width) {
        return along_last(x, {filter_matrix(4, height, half_pixel(1 / scale), triangle),
                              filter_matrix(10, width, half_pixel(1 / scale), triangle)});
    };
    CHECK(close(resize(x, options), at_scale(0.7, 3, 7), 1e-12));
    options.aspect_ratio = AspectRatio::NotSmaller;
    CHECK(close(resize(x, options), at_scale(1.75, 7, 18), 1e-12));
}

TEST_CASE("nearest indices follow PyTorch's float32 arithmetic in every dtype") {
    for (const DType dtype : {DType::Float64, DType::Float32, DType::Float16, DType::BFloat16, DType::UInt8}) {
        CHECK(interpolate(ramp(26, dtype), {.size = {22}}).to_vector<int>()[11] == 12);
        CHECK(interpolate(ramp(14, dtype), {.size = {23}, .mode = NearestExact}).to_vector<int>()[11] == 6);
    }
}

TEST_CASE("ONNX's ties are exact") {
    CHECK(has_values(resize(ramp(28), {.sizes = {1, 1, 2}, .rounding = Rounding::PreferCeil}), {7, 21}));
    CHECK(has_values(resize(ramp(28), {.sizes = {1, 1, 2}}), {6, 20}));
}

TEST_CASE("nearest has one formula for all ranks and layouts") {
    const std::vector<double> expected = {10, 10, 10, 20, 20, 30};
    const Tensor x = line({10, 20, 30});
    CHECK(has_values(interpolate(x, {.scale_factor = {2.2}}), expected));
    for (const Layout layout : {Layout::ChannelsFirst, Layout::ChannelsLast}) {
        const Tensor image = broadcast_to(x, {1, 4, 1, 3}).to(layout);
        CHECK(has_values(interpolate(image, {.scale_factor = {1, 2.2}})[0][3], expected));
        CHECK(has_values(interpolate(unsqueeze(image, 2), {.scale_factor = {1, 1, 2.2}})[0][3], expected));
    }
}

TEST_CASE("an axis of unchanged length is copied by PyTorch's linear, and not by ONNX's") {
    const Tensor x = line({0, 10, 20, 30});
    CHECK(has_values(interpolate(x, {.scale_factor = {1.2}, .mode = Linear}), {0, 10, 20, 30}));
    CHECK(has_values(paddle::interpolate(x, {.scale_factor = {1.2}, .mode = Linear}), {0, 10, 20, 30}));
    CHECK(has_values(resize(x, {.scales = {1, 1, 1.2}, .mode = Linear}), {0, 7.5, 15.83333, 24.16667}, 1e-6));
}

TEST_CASE("beside an axis that changes, Paddle filters one of unchanged length, and PyTorch does not") {
    const Tensor x = floats({0, 10, 20, 30}, {1, 1, 1, 4});
    for (const bool antialias : {false, true}) {
        const Tensor by_paddle =
            paddle::interpolate(x, {.scale_factor = {2, 1.2}, .mode = Linear, .antialias = antialias});
        CHECK(has_values(by_paddle[0][0][0], {0, 7.5, 15.83333, 24.16667}, 1e-6));
        const Tensor by_torch = interpolate(x, {.scale_factor = {2, 1.2}, .mode = Linear, .antialias = antialias});
        CHECK(has_values(by_torch[0][0][0], {0, 10, 20, 30}));
    }
}

TEST_CASE("the backward is the transpose of the forward, also where PyTorch's is not") {
    manual_seed(2);
    for (const auto& [length, options] : std::vector<std::pair<std::int64_t, InterpolateOptions>>{
             {10, {.scale_factor = {1.05}}}, {26, {.size = {22}}}, {3, {.scale_factor = {2.2}}}}) {
        const auto function = [&call = options](const Tensor& x) { return interpolate(x, call); };
        const Tensor x = randn({1, 1, length}, DType::Float64);
        const Tensor y = function(x);
        const Tensor dy = randn(y.shape(), DType::Float64);
        CHECK(close(sum(x * pull_back(function, x, dy)), sum(y * dy), 1e-12));
    }
}

TEST_CASE("a length is the floor of a double product") {
    CHECK(interpolate(ramp(10), {.scale_factor = {0.7}}).size(2) == 7);
    CHECK(resize(ramp(10), {.scales = {1, 1, 0.7}}).size(2) == 7);
    CHECK(resize(ramp(10), {.scales = {1, 1, 0.7F}}).size(2) == 6);
    CHECK(paddle::interpolate(ramp(100), {.scale_factor = {0.57}}).size(2) == 56);
    CHECK(paddle::interpolate(ramp(100), {.scale_factor = {0.57}, .version = 1}).size(2) == 57);
}

TEST_CASE("aligned corners use the unrounded length only in resize") {
    const Tensor x = line({1, 2, 3, 4});
    CHECK(has_values(resize(x, {.scales = {1, 1, 0.6}, .mode = Linear, .coordinates = AlignCorners}), {1, 3.142857},
                     1e-6));
    CHECK(has_values(interpolate(x, {.scale_factor = {0.6}, .mode = Linear, .align_corners = true}), {1, 4}));
}

TEST_CASE("each convention keeps its rule for one output") {
    const Tensor x = line({10, 20, 40, 80});
    CHECK(has_values(interpolate(x, {.size = {1}, .mode = Linear}), {30}));
    CHECK(has_values(resize(x, {.sizes = {1, 1, 1}, .mode = Linear}), {30}));
    CHECK(has_values(resize(x, {.sizes = {1, 1, 1}, .mode = Linear, .coordinates = PytorchHalfPixel}), {10}));
    for (const int version : {1, 2}) {
        CHECK(has_values(paddle::interpolate(x, {.size = {1}, .mode = Linear, .version = version}), {10}));
    }
}

TEST_CASE("uint8 saturates, and each convention rounds in its own way") {
    const Tensor edge = line({0, 0, 255, 255}, DType::UInt8);
    const std::vector<double> saturated = {0, 0, 0, 58, 197, 255, 255, 255};
    CHECK(has_values(interpolate(edge, {.size = {8}, .mode = Cubic}), saturated));
    CHECK(has_values(interpolate(unsqueeze(edge, 2), {.size = {1, 8}, .mode = Cubic}), saturated));

    // Exactly 0, 0.5, 1.5, 2.75, 4.25 and 5.
    const Tensor x = line({0, 2, 5}, DType::UInt8);
    CHECK(has_values(interpolate(x, {.size = {6}, .mode = Linear}), {0, 1, 2, 3, 4, 5}));
    CHECK(has_values(resize(x, {.sizes = {1, 1, 6}, .mode = Linear}), {0, 0, 2, 3, 4, 5}));
    CHECK(has_values(paddle::interpolate(x, {.size = {6}, .mode = Linear}), {0, 0, 1, 2, 4, 5}));
}

TEST_CASE("a scale that is kept samples other positions than a recomputed one") {
    const Tensor x = ramp(5);
    CHECK(has_values(interpolate(x, {.scale_factor = {0.5}, .mode = Linear}), {0.5, 2.5}));
    CHECK(has_values(interpolate(x, {.scale_factor = {0.5}, .mode = Linear, .recompute_scale_factor = true}),
                     {0.75, 3.25}));
    CHECK(has_values(paddle::interpolate(x, {.scale_factor = {0.5}, .mode = Linear}), {0.5, 2.5}));
    CHECK(has_values(paddle::interpolate(x, {.scale_factor = {0.5}, .mode = Linear, .version = 1}), {0.75, 3.25}));
}

TEST_CASE("Paddle's nearest truncates, or rounds half up between aligned corners") {
    CHECK(has_values(paddle::interpolate(ramp(3), {.size = {5}}), {0, 0, 1, 1, 2}));
    CHECK(has_values(paddle::interpolate(ramp(3), {.size = {5}, .align_corners = true}), {0, 1, 1, 2, 2}));
}

TEST_CASE("interpolate refuses what is wrong or would be ignored") {
    const Tensor x = zeros({1, 2, 3, 4});
    const auto with = [&](const InterpolateOptions& options) { return interpolate(x, options); };
    CHECK_FAILS(with({}), "interpolate", "size", "scale_factor");
    CHECK_FAILS(with({.size = {6}, .scale_factor = {2}}), "interpolate", "both", "(6)");
    CHECK_FAILS(with({.size = {6, 6, 6}}), "interpolate", "size", "(6, 6, 6)");
    CHECK_FAILS(with({.scale_factor = {1, 2, 2}}), "interpolate", "scale_factor", "2 axes");
    CHECK_FAILS(with({.size = {4, 0}}), "interpolate", "axis 3", "above zero");
    CHECK_FAILS(with({.size = {-1, 4}, .mode = Linear}), "interpolate", "-1");
    for (const double scale : {0.0, -2.0, std::nan(""), std::numeric_limits<double>::infinity()}) {
        CHECK_FAILS(with({.scale_factor = {2, scale}}), "interpolate", "scale_factor", "above zero");
    }
    CHECK_FAILS(with({.scale_factor = {0.1}}), "interpolate", "0.1", "length 3");
    CHECK_FAILS(with({.scale_factor = {1e300}}), "interpolate", "too large");
    CHECK_FAILS(with({.size = {std::int64_t{1} << 62}}), "interpolate", "too large");
    CHECK_FAILS(with({.size = {1 << 26}}), "interpolate", "67108864");
    CHECK_FAILS(with({.size = {6}, .align_corners = true}), "interpolate", "align_corners", "nearest");
    CHECK_FAILS(with({.size = {6}, .mode = Area, .antialias = true}), "interpolate", "antialias", "area");
    CHECK_FAILS(with({.size = {6}, .mode = Lanczos}), "interpolate", "lanczos", "antialias");
    CHECK_FAILS(with({.size = {6}, .mode = Lanczos, .align_corners = true, .antialias = true}), "align_corners");
    CHECK_FAILS(with({.size = {6}, .recompute_scale_factor = true}), "interpolate", "recompute_scale_factor");
    CHECK_FAILS(interpolate(zeros({3, 4}), {.size = {6}}), "interpolate", "(3, 4)");
    CHECK_FAILS(interpolate(zeros({1, 1, 0, 4}), {.size = {6}}), "interpolate", "axis 2", "empty");
    CHECK_FAILS(interpolate(zeros({1, 1, 0}), {.scale_factor = {1}, .mode = Linear}), "interpolate", "empty");
    CHECK_FAILS(interpolate(x.to(DType::Int32), {.size = {6}, .mode = Linear}), "interpolate", "int32", "linear");
}

TEST_CASE("resize refuses what is wrong or would be ignored") {
    const auto with = [](const ResizeOptions& options) { return resize(zeros({3, 4}), options); };
    CHECK_FAILS(with({}), "resize", "sizes", "scales");
    CHECK_FAILS(with({.sizes = {6}, .scales = {2}}), "resize", "both");
    CHECK_FAILS(with({.sizes = {6, 6, 6}}), "resize", "(6, 6, 6)");
    CHECK_FAILS(with({.sizes = {6, 0}}), "resize", "(6, 0)");
    CHECK_FAILS(with({.scales = {2, -1}}), "resize", "scales", "-1");
    CHECK_FAILS(with({.scales = {2}, .axes = {2}}), "resize", "axis", "2");
    CHECK_FAILS(with({.scales = {2}, .axes = {1, -1}}), "resize", "twice");
    CHECK_FAILS(with({.scales = {2}, .mode = Area}), "resize", "area");
    CHECK_FAILS(with({.scales = {2}, .antialias = true}), "resize", "antialias", "nearest");
    CHECK_FAILS(with({.scales = {2}, .exclude_outside = true}), "resize", "exclude_outside", "nearest");
    CHECK_FAILS(with({.scales = {2}, .mode = Linear, .rounding = Rounding::Floor}), "resize", "rounding", "linear");
    CHECK_FAILS(with({.scales = {2}, .mode = Linear, .cubic_a = -0.5}), "resize", "cubic_a", "linear");
    CHECK_FAILS(with({.scales = {2}, .mode = Cubic, .cubic_a = std::nan("")}), "resize", "cubic_a", "nan");
    CHECK_FAILS(with({.scales = {2}, .roi = {0, 0, 1, 1}}), "resize", "roi", "half_pixel");
    CHECK_FAILS(with({.scales = {2}, .extrapolation_value = 1}), "resize", "extrapolation_value");
    CHECK_FAILS(with({.scales = {2}, .coordinates = TfCropAndResize, .roi = {0, 1}}), "resize", "roi", "4 values");
    CHECK_FAILS(with({.scales = {2}, .coordinates = TfCropAndResize, .roi = {0, 0, 1, std::nan("")}}), "finite");
    CHECK_FAILS(with({.scales = {2}, .aspect_ratio = AspectRatio::NotLarger}), "resize", "not_larger", "scales");
    CHECK_FAILS(resize(zeros({}), {.scales = {2}}), "resize", "at least one axis");
    CHECK_FAILS(resize(zeros({1, 1, 0, 3}), {.sizes = {1, 1, 5, 5}}), "resize", "axis 2", "empty");
}

TEST_CASE("paddle::interpolate refuses what is wrong or would be ignored") {
    const auto with = [](const paddle::InterpolateOptions& options) {
        return paddle::interpolate(zeros({1, 2, 3, 4}), options);
    };
    const auto ints = [](const std::vector<std::int32_t>& values) {
        return from_vector(values, {std::ssize(values)});
    };
    CHECK_FAILS(with({}), "paddle::interpolate", "size", "scale_factor");
    CHECK_FAILS(with({.size = {6}, .scale_factor = {2}}), "paddle::interpolate", "both");
    CHECK_FAILS(with({.size = {6}, .mode = Lanczos}), "paddle::interpolate", "lanczos");
    CHECK_FAILS(with({.size = {6}, .mode = Linear, .align_mode = 2}), "align_mode", "2");
    CHECK_FAILS(with({.size = {6}, .mode = Cubic, .align_mode = 1}), "align_mode", "cubic");
    CHECK_FAILS(with({.size = {6}, .data_format = "NCW"}), "data_format", "NCHW", "NHWC", "NCW");
    CHECK_FAILS(with({.size = {6}, .version = 3}), "version", "3");
    CHECK_FAILS(with({.scale_factor = {2, 3}, .version = 1}), "version 1", "(2, 3)");
    CHECK_FAILS(with({.scale_factor = {0}}), "scale_factor", "above zero");
    CHECK_FAILS(with({.out_size = ints({6})}), "out_size", "(2)", "(1)");
    CHECK_FAILS(with({.out_size = ints({6, -6})}), "above zero", "-6");
    CHECK_FAILS(with({.out_size = ones({2})}), "out_size", "float32");
    CHECK_FAILS(with({.size_tensor = {ints({6})}}), "size_tensor", "2 spatial axes");
    CHECK_FAILS(with({.size_tensor = {ints({6}), Tensor()}}), "size_tensor", "undefined tensor");
}
