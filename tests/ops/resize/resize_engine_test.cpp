// The engine under the three front ends: shapes, layouts, dtypes, devices and derivatives.
#include <limits>
#include <random>
#include <thread>

#include "ops/resize/reference.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
using enum Interpolation;

namespace {

const Device small_tiles({.tiles = 3, .tile_memory = 64 << 10, .workers = 2, .isolated = true});

/// The matrix of one axis of `interpolate` with a size.
Matrix matrix_of(const InterpolateOptions& options, std::int64_t in, std::int64_t out) {
    const double step = static_cast<double>(in) / static_cast<double>(out);
    if (options.mode == Area) return area_matrix(in, out);
    if (options.mode == Nearest || options.mode == NearestExact) {
        const float single_step = static_cast<float>(in) / static_cast<float>(out);
        const float shift = options.mode == Nearest ? 0 : 0.5F;
        return picking_matrix(in, out, [=](double i) { return (static_cast<float>(i) + shift) * single_step; });
    }
    Curve filter = options.mode == Linear ? Curve(triangle) : keys_cubic(options.antialias ? -0.5 : -0.75);
    if (options.mode == Lanczos) filter = lanczos3;
    if (options.antialias) return filter_matrix(in, out, half_pixel(step), filter, std::max(step, 1.0), Edge::Drop);
    const double corner_step = out == 1 ? 0 : static_cast<double>(in - 1) / static_cast<double>(out - 1);
    return filter_matrix(in, out, options.align_corners ? from_corner(corner_step) : half_pixel(step), filter);
}

struct Call {
    Shape shape;
    InterpolateOptions options;

    Tensor operator()(const Tensor& x) const { return interpolate(x, options); }
    std::vector<Matrix> matrices(bool backward) const {
        std::vector<Matrix> all;
        for (std::size_t i = 0; i < options.size.size(); ++i) {
            const Matrix matrix = matrix_of(options, shape[2 + i], options.size[i]);
            all.push_back(backward ? transposed(matrix) : matrix);
        }
        return all;
    }
    std::string text() const {
        return to_string(shape) + " to " + to_string(options.size) + ", " + std::string(to_string(options.mode)) +
               (options.antialias ? ", antialias" : "") + (options.align_corners ? ", corners" : "");
    }
};

/// Lengths on both sides of every vector width, at 1 to 4 spatial axes.
Call random_call(std::mt19937& random) {
    const auto pick = [&](std::vector<std::int64_t> values) { return values[random() % values.size()]; };
    const auto axes = pick({1, 2, 2, 2, 3, 4});
    const std::int64_t longest = std::vector<std::int64_t>{400, 45, 11, 5}[axes - 1];
    Call call{{pick({1, 1, 2, 3}), pick({1, 2, 3, 3, 5, 8, 21, 37})}};
    if (axes < 3 && random() % 8 == 0) call.shape = {1, 150};
    for (int i = 0; i < axes; ++i) {
        call.shape.push_back(1 + static_cast<std::int64_t>(random() % longest));
        call.options.size.push_back(random() % 8 == 0 ? call.shape.back() : 1 + std::int64_t(random() % longest));
    }
    const Interpolation mode = call.options.mode = static_cast<Interpolation>(random() % 6);
    const bool filters = mode == Linear || mode == Cubic;
    call.options.antialias = mode == Lanczos || (filters && random() % 3 == 0);
    call.options.align_corners = filters && !call.options.antialias && random() % 2 == 0;
    return call;
}

/// Holds both directions against the reference, and every layout and device against each other.
void check_call(const Call& call, DType dtype, double tolerance) {
    INFO(call.text() << ", " << dtype);
    const Tensor x = randn(call.shape).to(dtype);
    const Tensor y = call(x);
    const Tensor dy = randn(y.shape()).to(dtype);
    const Tensor dx = pull_back(call, x, dy);
    CHECK(y.dtype() == dtype);
    CHECK(close(y, along_last(x, call.matrices(false)), tolerance));
    CHECK(close(dx, along_last(dy, call.matrices(true)), tolerance));

    const auto check_same = [&](const std::function<Tensor(const Tensor&)>& arrange) {
        CHECK(same_bits(call(arrange(x)), y));
        CHECK(same_bits(pull_back(call, arrange(x), arrange(dy)), dx));
    };
    const auto channels_last = [](const Tensor& t) { return t.to(Layout::ChannelsLast); };
    check_same(channels_last);
    check_same(strided_copy);
    const DeviceScope scope(small_tiles);
    check_same(std::identity());
    check_same(channels_last);
}

}  // namespace

TEST_CASE("random calls match the reference, with the same bits in any layout and on small tiles") {
    manual_seed(1);
    std::mt19937 random(1);
    for (int i = 0; i < 60; ++i) check_call(random_call(random), DType::Float64, 1e-11);
    // Float32 coordinates of a few hundred are good to about 3e-5.
    for (int i = 0; i < 60; ++i) check_call(random_call(random), DType::Float32, 3e-4);
}

TEST_CASE("16-bit floats are summed in float32 and rounded once, in both directions") {
    manual_seed(2);
    std::mt19937 random(2);
    for (int i = 0; i < 30; ++i) {
        const Call call = i < 2 ? Call{{1, 2, 2, 1}, {.size = {600, 9}}} : random_call(random);
        const DType dtype = i % 2 == 0 ? DType::Float16 : DType::BFloat16;
        INFO(call.text() << ", " << dtype);
        const Tensor x = randn(call.shape).to(dtype).to(i % 4 < 2 ? Layout::ChannelsFirst : Layout::ChannelsLast);
        const Tensor wide = x.to(DType::Float32);
        const Tensor dy = rand(call(x).shape()).to(dtype);
        const DeviceScope scope(i % 3 == 0 ? small_tiles : Device());
        CHECK(same_bits(call(x), call(wide).to(dtype)));
        CHECK(same_bits(pull_back(call, x, dy), pull_back(call, wide, dy.to(DType::Float32)).to(dtype)));
    }
}

TEST_CASE("uint8 stays within a step of the exact result") {
    manual_seed(3);
    std::mt19937 random(3);
    for (int i = 0; i < 40; ++i) {
        const Call call = random_call(random);
        INFO(call.text());
        // Mid-greys, which no filter drives into saturation between two axes.
        const Tensor x = (rand(call.shape) * 100 + 78).to(DType::UInt8);
        const Tensor y = call(x);
        REQUIRE(y.dtype() == DType::UInt8);
        const Tensor error = y.to(DType::Float64) - along_last(x, call.matrices(false));
        CHECK(close(error, zeros_like(error), call.options.size.size() == 2 ? 1.4 : 0.501));
        const DeviceScope scope(small_tiles);
        CHECK(same_bits(call(x.to(Layout::ChannelsLast)), y));
    }
}

TEST_CASE("a flat uint8 image stays flat in every convention") {
    for (const int value : {1, 77, 255}) {
        const Tensor x = full({1, 3, 13, 17}, value, DType::UInt8);
        const Tensor flat = full({1, 3, 29, 11}, value, DType::UInt8);
        for (const Interpolation mode : {Linear, Cubic}) {
            CHECK(same_bits(interpolate(x, {.size = {29, 11}, .mode = mode}), flat));
            CHECK(same_bits(paddle::interpolate(x, {.size = {29, 11}, .mode = mode}), flat));
            CHECK(same_bits(resize(x, {.sizes = {1, 3, 29, 11}, .mode = mode}), flat));
        }
    }
}

TEST_CASE("the nearest modes move every dtype exactly") {
    manual_seed(4);
    for (const DType dtype : {DType::Bool, DType::UInt8, DType::Int8, DType::Int32, DType::Int64, DType::Float16}) {
        for (const std::int64_t channels : {1, 3, 4, 70}) {
            const Call call{{2, channels, 9, 37}, {.size = {20, channels == 4 ? 19 : 75}}};
            INFO(call.text() << ", " << dtype);
            const Tensor x = (rand(call.shape) * (dtype == DType::Bool ? 2 : 120)).to(DType::Int32).to(dtype);
            const Tensor expected = along_last(x, call.matrices(false)).to(dtype);
            CHECK(same_bits(call(x), expected));
            CHECK(same_bits(call(x.to(Layout::ChannelsLast)), expected));
        }
    }
    const std::int64_t beyond_double = (std::int64_t{1} << 60) + 1;
    CHECK(interpolate(from_vector<std::int64_t>({beyond_double, -3}, {1, 1, 2}), {.size = {4}})
              .to_vector<std::int64_t>() == std::vector<std::int64_t>{beyond_double, beyond_double, -3, -3});
}

TEST_CASE("one large image, and windows larger than a tile, fit isolated tiles") {
    manual_seed(5);
    for (const Call& call : {
             Call{{1, 1, 300, 400}, {.size = {450, 333}, .mode = Cubic}},
             Call{{1, 1, 300, 700}, {.size = {2, 3}, .mode = Lanczos, .antialias = true}},
             Call{{1, 2, 200, 200}, {.size = {1, 1}, .mode = Area}},
             Call{{1, 2, 1, 2}, {.size = {150, 700}, .mode = Linear}},
             Call{{1, 1, 100'000}, {.size = {3}, .mode = Cubic, .antialias = true}},
             Call{{1, 3000, 3, 3}, {.size = {5, 4}, .mode = Linear}},
         }) {
        check_call(call, DType::Float64, 1e-10);
    }
}

TEST_CASE("bits do not depend on tile memory, tiles or workers") {
    manual_seed(6);
    const Call call{{2, 3, 97, 211}, {.size = {150, 80}, .mode = Cubic, .antialias = true}};
    const Tensor x = randn(call.shape);
    const Tensor y = call(x);
    const Tensor dx = pull_back(call, x, y);
    for (const DeviceOptions options : {DeviceOptions{1, 64 << 10, 1}, DeviceOptions{7, 100'000, 2, true},
                                        DeviceOptions{1472, 624 << 10, 3, true}, DeviceOptions{2, 64 << 20, 2}}) {
        const DeviceScope scope{Device(options)};
        CHECK(same_bits(call(x), y));
        CHECK(same_bits(pull_back(call, x, y), dx));
    }
}

TEST_CASE("an output that is too large for any cache has the same bits") {
    manual_seed(9);
    for (const Call& call : {Call{{1, 3, 40, 50}, {.size = {1700, 1664}}},
                             Call{{1, 3, 40, 50}, {.size = {1700, 1667}, .mode = Linear}}}) {
        INFO(call.text());
        const Tensor x =
            randn(call.shape).to(call.options.mode == Linear ? Layout::ChannelsLast : Layout::ChannelsFirst);
        const Tensor streamed = call(x);
        const DeviceScope scope{Device({.tile_memory = 1 << 20, .isolated = true})};
        const Tensor plain = call(x);
        CHECK(std::equal(plain.data<float>(), plain.data<float>() + plain.numel(), streamed.data<float>()));
    }
}

TEST_CASE("the sign of a zero is the same on every path") {
    const Call call{{2, 9, 12, 33}, {.size = {12, 70}, .mode = Cubic}};
    const Call sparse{{2, 9, 12, 70}, {.size = {12, 33}}};
    for (const double zero : {0.0, -0.0}) {
        const Tensor x = full(call.shape, zero);
        const Tensor last = x.to(Layout::ChannelsLast);
        CHECK(same_bits(call(x), call(last)));
        const Tensor one_line = interpolate(full({1, 1, 33}, zero), {.size = {70}, .mode = Cubic});
        CHECK(same_bits(one_line[0][0], call(x)[0][0][0]));
        CHECK(same_bits(pull_back(sparse, zeros(sparse.shape), x), pull_back(sparse, zeros(sparse.shape), last)));
    }
}

TEST_CASE("the result keeps the layout, and never shares the input's data") {
    const Tensor x = randn({2, 5, 4, 6}).to(Layout::ChannelsLast);
    const Call call{x.shape(), {.size = {8, 9}, .mode = Linear}};
    CHECK(call(x).is_contiguous(Layout::ChannelsLast));
    CHECK(call(x.contiguous()).is_contiguous(Layout::ChannelsFirst));

    const Tensor everywhere_one = broadcast_to(ones({}), {2, 5, 8, 9});
    const Tensor dx = pull_back(call, x, everywhere_one);
    CHECK(dx.is_contiguous(Layout::ChannelsLast));
    CHECK(close(dx, along_last(everywhere_one, call.matrices(true))));

    const Tensor same = interpolate(x, {.size = {4, 6}, .mode = Cubic});
    CHECK(same_bits(same, x));
    CHECK(same.data<float>() != x.data<float>());
}

TEST_CASE("an infinity or NaN changes only the outputs whose window holds it") {
    manual_seed(7);
    const auto changes_only_its_windows = [](const std::function<Tensor(const Tensor&)>& function,
                                             const Shape& shape, const std::vector<Matrix>& matrices,
                                             float poison) {
        const Tensor x = randn(shape);
        const Tensor marked = zeros(shape);
        const Tensor poisoned = x.clone();
        for (const std::int64_t at : {std::int64_t{0}, x.numel() / 2 + 3, x.numel() - 1}) {
            marked.mutable_data<float>()[at] = 1;
            poisoned.mutable_data<float>()[at] = poison;
        }
        const auto reached = along_last(marked, matrices).to_vector<double>();
        const auto clean = function(x).to_vector<float>();
        for (const Layout layout : {Layout::ChannelsFirst, Layout::ChannelsLast}) {
            const auto dirty = function(poisoned.to(layout)).to_vector<float>();
            for (std::size_t i = 0; i < dirty.size(); ++i) {
                if (reached[i] == 0 ? dirty[i] != clean[i] : std::isfinite(dirty[i])) return false;
            }
        }
        return true;
    };
    for (const Call& call : {Call{{2, 3, 16, 32}, {.size = {32, 64}, .mode = Linear}},
                             Call{{2, 3, 17, 17}, {.size = {65, 33}, .mode = Cubic, .align_corners = true}},
                             Call{{1, 9, 40, 50}, {.size = {16, 20}, .mode = Linear, .antialias = true}},
                             Call{{2, 3, 20, 30}, {.size = {7, 45}}}}) {
        INFO(call.text());
        const Tensor x = zeros(call.shape);
        const auto backward = [&](const Tensor& dy) { return pull_back(call, x, dy); };
        for (const float poison : {std::numeric_limits<float>::infinity(), std::nanf("")}) {
            CHECK(changes_only_its_windows(call, call.shape, call.matrices(false), poison));
            CHECK(changes_only_its_windows(backward, call(x).shape(), call.matrices(true), poison));
        }
    }
}

TEST_CASE("an empty batch or no channels give an empty result and gradient") {
    for (const Shape& shape : {Shape{0, 2, 3, 3}, Shape{1, 0, 3, 3}}) {
        const Shape resized = {shape[0], shape[1], 5, 5};
        for (const std::function<Tensor(const Tensor&)>& function :
             std::vector<std::function<Tensor(const Tensor&)>>{
                 [](const Tensor& x) { return interpolate(x, {.size = {5, 5}, .mode = Linear}); },
                 [](const Tensor& x) { return paddle::interpolate(x, {.size = {5, 5}}); },
                 [&](const Tensor& x) { return resize(x, {.sizes = resized, .mode = Cubic}); },
                 [](const Tensor& x) { return resize(x, {.scales = {1, 1, 1.7, 1.7}}); }}) {
            CHECK(function(zeros(shape)).shape() == resized);
            CHECK(pull_back(function, zeros(shape), zeros(resized)).shape() == shape);
        }
    }
}

TEST_CASE("an empty batch stays empty at any scale") {
    CHECK(resize(zeros({0, 2, 3}), {.scales = {2}, .mode = Linear}).shape() == Shape{0, 4, 6});
}

TEST_CASE("second derivatives are right") {
    manual_seed(8);
    const ResizeOptions crop{.sizes = {5, 4},
                             .axes = {2, 3},
                             .mode = Cubic,
                             .coordinates = Coordinates::TfCropAndResize,
                             .roi = {-0.3, 0.9, 0.8, 0.2},
                             .extrapolation_value = 3};
    const auto cube = [&](const Tensors& x) {
        const Tensor y = resize(x[0], crop);
        return y * y * y;
    };
    const GradReport report = check_grad(cube, {randn({1, 2, 3, 4}, DType::Float64)}, {.order = 2});
    INFO(report);
    CHECK(report.passed());
}

TEST_CASE("threads share the cache of tables while it overflows") {
    const Tensor x = randn({1, 2, 19}, DType::Float64);
    std::vector<Tensor> results(600);
    const auto fill = [&](std::size_t first) {
        for (std::size_t i = first; i < results.size(); i += 2) {
            results[i] = interpolate(x, {.size = {static_cast<std::int64_t>(1 + i / 2 % 200)}, .mode = Linear});
        }
    };
    std::thread other(fill, 1);
    fill(0);
    other.join();
    for (const Tensor& y : results)
        REQUIRE(close(y, along(x, 2, matrix_of({.mode = Linear}, 19, y.size(2))), 1e-12));
}

// It takes 2.7 GB, so it runs only when asked for: resize_engine_test "[large]"
TEST_CASE("offsets reach past element 2^31", "[.large]") {
    const Tensor y = interpolate(ones({1025, 2, 512, 512}, DType::UInt8), {.scale_factor = {2}});
    REQUIRE(y.numel() > std::numeric_limits<std::int32_t>::max());
    const auto* bytes = y.data<std::uint8_t>();
    CHECK(std::count(bytes, bytes + y.numel(), 1) == y.numel());
}
