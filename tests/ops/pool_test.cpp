#include <numeric>

#include "ops/pool_reference.hpp"
#include "support/testing.hpp"
#include "tilegrad/autograd/check_grad.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/shape/views.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

Tensor line(const std::vector<float>& values) { return floats(values, {1, 1, std::ssize(values)}); }

/// 1, 2, 3, ... in `shape`.
Tensor counting(const Shape& shape) {
    return reshape(arange(std::reduce(shape.begin(), shape.end(), 1, std::multiplies()), DType::Float32) + 1,
                   shape);
}

template <class Pool>
Tensor gradient_of(const Pool& pool, const Tensor& input, const Tensor& dy) {
    Tensor x = input.detach().set_requires_grad();
    Tape tape;
    return tape.gradient(pool(x), {x}, dy)[0];
}

const PoolOptions overlapping{.kernel = {3}, .stride = {2}, .padding = {1}};

/// Every pooling op, for inputs with two spatial axes.
const std::vector<std::function<Tensor(const Tensor&)>> all_pools = {
    [](const Tensor& x) { return max_pool(x, overlapping); },
    [](const Tensor& x) { return max_pool_with_indices(x, overlapping, IndexNumbering::Onnx).values; },
    [](const Tensor& x) { return avg_pool(x, overlapping); },
    [](const Tensor& x) { return lp_pool(x, 2, overlapping); },
    [](const Tensor& x) { return lp_pool(x, 2.5, overlapping); },
    [](const Tensor& x) { return adaptive_avg_pool(x, {2, 7}); },
    [](const Tensor& x) { return adaptive_max_pool(x, {2, 7}); },
    global_avg_pool,
    global_max_pool,
    [](const Tensor& x) { return global_lp_pool(x, 3); },
    [](const Tensor& x) {
        const auto [values, indices] = max_pool_with_indices(x, overlapping);
        return max_unpool(values, indices, overlapping, {x.size(2), x.size(3)});
    },
};

}  // namespace

TEST_CASE("ceil mode drops a window that starts past the data, and overhangs at the end") {
    CHECK(has_values(max_pool(line({1, 2, 3, 4}), {.kernel = {1}, .stride = {2}, .ceil_mode = true}), {1, 3}));
    for (const bool padding_counts : {false, true}) {
        const PoolOptions options{.kernel = {3}, .ceil_mode = true, .count_include_pad = padding_counts};
        CHECK(has_values(avg_pool(line({1, 2, 3, 4}), options), {2, 4}));
    }
}

TEST_CASE("same padding is never negative, and comes from the dilated kernel") {
    CHECK(has_values(max_pool(line({1, 2, 3, 4, 5}), {.kernel = {2}, .auto_pad = AutoPad::SameLower}), {1, 3, 5}));
    CHECK(has_values(max_pool(counting({1, 1, 8}), {.kernel = {1}, .stride = {4}, .auto_pad = AutoPad::SameUpper}),
                     {1, 5}));
    const AutoPad same = GENERATE(AutoPad::SameUpper, AutoPad::SameLower);
    for (const std::int64_t length : {1, 2, 7, 10}) {
        for (const std::int64_t stride : {1, 2, 3}) {
            const PoolOptions options{.kernel = {2}, .stride = {stride}, .dilation = {3}, .auto_pad = same};
            CHECK(max_pool(counting({1, 1, length}), options).size(2) == (length + stride - 1) / stride);
            CHECK(avg_pool(counting({1, 1, length}), options).size(2) == (length + stride - 1) / stride);
        }
    }
}

TEST_CASE("only automatic padding may leave a window without data") {
    CHECK_FAILS(avg_pool(line({4, 8}), {.kernel = {2}, .padding = {2}}), "avg_pool", "padding (2)", "without data");
    CHECK_FAILS(max_pool(line({4, 8}), {.kernel = {2}, .stride = {1}, .padding = {3}, .dilation = {3}}),
                "without data");
    CHECK_FAILS(max_pool(line({1, 2, 3}), {.kernel = {2}, .stride = {2}, .dilation = {3}}), "max_pool",
                "no window fits");

    const PoolOptions around{.kernel = {2}, .dilation = {2}, .auto_pad = AutoPad::SameUpper};
    CHECK(has_values(avg_pool(line({5}), around), {0}));
    CHECK(has_values(max_pool(line({5}), around), {-INFINITY}));
    CHECK(has_values(max_pool_with_indices(line({5}), around, IndexNumbering::Onnx).indices, {-1}));
}

TEST_CASE("the last NaN wins, and a window of -inf points at its first element") {
    const std::vector<float> pattern = {1, NAN, NAN, 2, -INFINITY, -INFINITY};
    const std::int64_t repeats = GENERATE(1, 23);
    std::vector<float> values;
    std::vector<double> maxima;
    std::vector<double> positions;
    for (std::int64_t i = 0; i < repeats; ++i) {
        values.insert(values.end(), pattern.begin(), pattern.end());
        maxima.insert(maxima.end(), {NAN, NAN, -INFINITY});
        for (const std::int64_t offset : {1, 2, 4}) positions.push_back(static_cast<double>(6 * i + offset));
    }
    for (const Layout layout : {Layout::ChannelsFirst, Layout::ChannelsLast}) {
        const Tensor x = broadcast_to(line(values), {1, 37, 6 * repeats}).to(layout);
        const auto [y, indices] = max_pool_with_indices(x, {.kernel = {2}});
        CHECK(has_values(max_pool(x, {.kernel = {2}})[0][36], maxima));
        CHECK(has_values(y[0][5], maxima));
        CHECK(has_values(indices[0][5], positions));
    }
}

TEST_CASE("the first maximum in row-major order gets the gradient") {
    const auto whole = [](const Tensor& x) { return max_pool(x, {.kernel = {3}}); };
    CHECK(has_values(gradient_of(whole, line({7, 3, 7}), line({1})), {1, 0, 0}));
    const Tensor square = floats({0, 0, 7, 7, 0, 0, 0, 7, 0}, {1, 1, 3, 3});
    CHECK(has_values(max_pool_with_indices(square, {.kernel = {3}, .stride = {1}, .padding = {1}}).indices,
                     {3, 2, 2, 3, 2, 2, 3, 3, 7}));
}

TEST_CASE("an infinity or NaN changes only the means whose windows hold it") {
    const PoolOptions options{.kernel = {2}, .stride = {3}, .padding = {1, 0}};
    CHECK(has_values(avg_pool(line({1, NAN, 2, INFINITY, NAN, 3, 5}), options), {1, INFINITY, 4}));
    const auto pool = [&](const Tensor& x) { return avg_pool(x, options); };
    CHECK(has_values(gradient_of(pool, zeros({1, 1, 7}), line({1, NAN, 4})), {1, 0, NAN, NAN, 0, 2, 2}));
}

TEST_CASE("PopART's auto_pad cases, and the options that they leave out") {
    CHECK(has_values(
        max_pool(counting({1, 1, 5, 5}), {.kernel = {3, 3}, .stride = {2, 2}, .auto_pad = AutoPad::SameUpper}),
        {7, 9, 10, 17, 19, 20, 22, 24, 25}));
    struct Case {
        Reduce reduce;
        Shape shape;
        AutoPad mode;
        std::int64_t length;
    };
    const Case given = GENERATE(values<Case>({{Reduce::Mean, {1, 3, 32}, AutoPad::Valid, 31},
                                              {Reduce::Mean, {1, 3, 32, 32}, AutoPad::Valid, 31},
                                              {Reduce::Mean, {1, 3, 32, 32}, AutoPad::SameUpper, 32},
                                              {Reduce::Mean, {1, 3, 32, 32}, AutoPad::SameLower, 32},
                                              {Reduce::Max, {1, 3, 32, 32}, AutoPad::SameUpper, 32},
                                              {Reduce::Max, {1, 3, 32, 32}, AutoPad::SameLower, 32}}));
    manual_seed(1);
    const Tensor x = randn(given.shape);
    const PoolOptions upstream{.kernel = {2}, .stride = {1}, .auto_pad = given.mode};
    const PoolOptions stronger{
        .kernel = {4}, .stride = {3}, .dilation = {3}, .auto_pad = given.mode, .ceil_mode = true};
    const PoolOptions overhanging{.kernel = {4}, .stride = {3}, .padding = {1}, .dilation = {2}, .ceil_mode = true};
    CHECK(avg_pool(x, upstream).size(-1) == given.length);
    for (const PoolOptions& options : {upstream, stronger, overhanging}) {
        const auto pool = [&](const Tensor& input) {
            return (given.reduce == Reduce::Max ? max_pool : avg_pool)(input, options);
        };
        const NaiveWindows windows = naive_sliding(x.shape(), options);
        const Tensor dy = randn(windows.shape);
        const NaiveResult expected = naive_pool(given.reduce, windows, x, dy);
        CHECK(close(pool(x), expected.y, 3e-7));
        CHECK(close(gradient_of(pool, x, dy), expected.dx));
    }
}

TEST_CASE("indices count within the plane, or within the tensor, in any layout") {
    const Tensor x = floats({0, 0, 9, 0, 0, 0, 0, 0, 0, 9, 0, 0, 0, 9, 0, 0, 0, 0, 0, 0, 0, 0, 9, 0}, {2, 2, 2, 3})
                         .to(GENERATE(Layout::ChannelsFirst, Layout::ChannelsLast));
    const PoolOptions whole{.kernel = {2, 3}};
    const auto check = [&](IndexNumbering numbering, const std::vector<double>& expected) {
        const auto [values, indices] = max_pool_with_indices(x, whole, numbering);
        CHECK(indices.dtype() == DType::Int64);
        CHECK(has_values(indices, expected));
        CHECK(has_values(adaptive_max_pool_with_indices(x, {1}, numbering).indices, expected));
        CHECK(same_bits(max_unpool(values, indices, whole, {}, numbering), x));
    };
    check(IndexNumbering::PyTorch, {2, 3, 1, 4});
    check(IndexNumbering::Onnx, {2, 9, 13, 22});
    check(IndexNumbering::OnnxColumnMajor, {4, 7, 14, 21});
}

TEST_CASE("max_unpool keeps the last of values that share an index, and gives it alone the gradient") {
    const Tensor indices = from_vector<std::int64_t>({1, 1, 4}, {1, 1, 3});
    const auto unpool = [&](const Tensor& x) { return max_unpool(x, indices, {.kernel = {3}, .stride = {1}}); };
    CHECK(has_values(unpool(line({5, 6, 7})), {0, 6, 0, 0, 7}));
    CHECK(has_values(gradient_of(unpool, line({5, 6, 7}), line({1, 2, 3, 4, 5})), {0, 2, 5}));
    for (const DType dtype : {DType::UInt8, DType::Int64, DType::BFloat16}) {
        CHECK(same_bits(unpool(line({5, 6, 7}).to(dtype)), line({0, 6, 0, 0, 7}).to(dtype)));
    }
    CHECK(max_unpool(line({5, 6, 7}), indices.to(DType::Int32), {}, {40}).size(2) == 40);
    CHECK(max_unpool(line({5, 6, 7}), indices, {.kernel = {3}, .stride = {2}, .auto_pad = AutoPad::SameUpper})
              .size(2) == 6);
}

TEST_CASE("lp_pool is a norm, with a finite gradient at zero") {
    const Tensor x = line({3, -4, 0, 0, 0, -2});
    CHECK(has_values(lp_pool(x, 1, {.kernel = {2}}), {7, 0, 2}));
    CHECK(has_values(lp_pool(x, INFINITY, {.kernel = {2}}), {4, 0, 2}));
    CHECK(has_values(lp_pool(line({1e6, 1e6}), 20, {.kernel = {2}}), {1e6 * std::pow(2, 0.05)}, 1e-6));
    const auto euclid = [](const Tensor& input) { return lp_pool(input, 2, {.kernel = {2}}); };
    CHECK(has_values(euclid(x), {5, 0, 2}));
    CHECK(has_values(gradient_of(euclid, x, line({1, 1, 1})), {0.6, -0.8, 0, 0, 0, -1}, 1e-6));
}

TEST_CASE("16-bit floats are summed in float32, in both directions") {
    const DType dtype = GENERATE(DType::Float16, DType::BFloat16);
    const Layout layout = GENERATE(Layout::ChannelsFirst, Layout::ChannelsLast);
    const Tensor large = full({1, 2, 50, 50}, 40960, dtype).to(layout);
    CHECK(same_bits(global_avg_pool(large), full({1, 2, 1, 1}, 40960, dtype)));
    CHECK(same_bits(avg_pool(large, {.kernel = {25}}), full({1, 2, 2, 2}, 40960, dtype)));
    const Tensor many = ones({1, 2, 64, 64}, dtype);
    for (const auto pool : {adaptive_avg_pool, adaptive_max_pool}) {
        const auto enlarge = [&](const Tensor& x) { return pool(x, {64}); };
        CHECK(same_bits(gradient_of(enlarge, ones({1, 2, 1, 1}, dtype), many), full({1, 2, 1, 1}, 4096, dtype)));
    }
    const Tensor x = randn({2, 3, 5, 6}, dtype).to(layout);
    for (const auto& pool : all_pools) CHECK(close(pool(x), pool(x.to(DType::Float32)), 1.0 / 256));
}

TEST_CASE("a mean over millions of positions stays accurate") {
    const Tensor x = full({1, 2, 1500, 1500}, 0.1).to(GENERATE(Layout::ChannelsFirst, Layout::ChannelsLast));
    CHECK(has_values(global_avg_pool(x), {0.1, 0.1}, 2e-6));
}

TEST_CASE("integers keep their dtype, and means round to even") {
    const Tensor bytes = line({255, 255, 0, 1, 1, 2, 254, 255}).to(DType::UInt8);
    CHECK(same_bits(avg_pool(bytes, {.kernel = {2}}), line({255, 0, 2, 254}).to(DType::UInt8)));
    CHECK(same_bits(max_pool(bytes, {.kernel = {2}}), line({255, 1, 2, 255}).to(DType::UInt8)));
    CHECK(has_values(avg_pool(bytes, {.kernel = {2}, .divisor_override = 1}), {255, 1, 3, 255}));
    CHECK(has_values(max_pool(line({-128, -7}).to(DType::Int8), {.kernel = {2}, .padding = {1}}), {-128, -7}));
    CHECK(has_values(max_pool(from_vector<int>({INT32_MAX - 1, INT32_MAX - 2}, {1, 1, 2}), {.kernel = {2}}),
                     {INT32_MAX - 1}));
    for (const auto& pool : all_pools) CHECK(pool(ones({1, 2, 4, 5}, DType::UInt8)).dtype() == DType::UInt8);
}

TEST_CASE("every pooling takes empty batches and strided views") {
    const Tensor x = randn({2, 3, 5, 6});
    for (const auto& pool : all_pools) {
        CHECK(same_bits(pool(strided_copy(x)), pool(x)));
        for (const Shape& shape : {Shape{0, 2, 3, 3}, Shape{1, 0, 3, 3}}) {
            const Tensor y = pool(zeros(shape));
            CHECK(y.shape() == Shape{shape[0], shape[1], pool(zeros({1, 1, 3, 3})).size(2), y.size(3)});
            CHECK(gradient_of(pool, zeros(shape), y).shape() == shape);
        }
        CHECK_FAILS(pool(zeros({1, 2, 0, 3})), "pool", "(1, 2, 0, 3)");
        CHECK_FAILS(pool(zeros({4, 4})), "pool", "(4, 4)");
        CHECK_FAILS(pool(Tensor()), "pool", "undefined");
    }
}

TEST_CASE("every pooling has first and second derivatives") {
    manual_seed(2);
    const Tensor x = randn({1, 2, 4, 5}, DType::Float64).to(GENERATE(Layout::ChannelsFirst, Layout::ChannelsLast));
    for (const auto& pool : all_pools) {
        const auto slope = [&](const Tensors& inputs) {
            Tensor input = inputs[0];
            if (!is_tracked(input)) input = input.detach().set_requires_grad();
            Tape tape;
            const Tensor y = pool(input);
            return tape.gradient(y * y, {input}, inputs[1])[0];
        };
        CHECK(check_grad([&](const Tensors& inputs) { return pool(inputs[0]); }, {x}).passed());
        CHECK(check_grad(slope, {x, randn(pool(x).shape(), DType::Float64)}).passed());
    }
}

TEST_CASE("writing to the indices does not change the gradient") {
    for (const std::int64_t length : {4, 400}) {
        const auto overwritten = [](const Tensor& x) {
            const auto [values, indices] = adaptive_max_pool_with_indices(x, {1});
            indices.fill(0);
            return values;
        };
        CHECK(gradient_of(overwritten, counting({1, 1, length}), line({3})).to_vector<float>().back() == 3);
    }
}

TEST_CASE("bad options name the op and the values") {
    const Tensor x = zeros({1, 2, 6, 6});
    CHECK_FAILS(max_pool(x, {}), "max_pool", "kernel");
    CHECK_FAILS(max_pool(x, {.kernel = {2, 2, 2}}), "max_pool", "kernel", "(2, 2, 2)");
    CHECK_FAILS(avg_pool(x, {.kernel = {2}, .stride = {0}}), "avg_pool", "stride", "(0)");
    CHECK_FAILS(avg_pool(x, {.kernel = {2}, .padding = {-1}}), "avg_pool", "padding", "(-1)");
    CHECK_FAILS(avg_pool(x, {.kernel = {3}, .padding = {1}, .auto_pad = AutoPad::SameUpper}), "auto_pad",
                "padding");
    CHECK_FAILS(max_pool(x, {.kernel = {2}, .count_include_pad = true}), "max_pool", "count_include_pad");
    CHECK_FAILS(lp_pool(x, 2, {.kernel = {2}, .divisor_override = 2}), "lp_pool", "divisor_override");
    CHECK_FAILS(avg_pool(x, {.kernel = {2}, .divisor_override = 0}), "avg_pool", "divisor_override");
    CHECK_FAILS(avg_pool(x, {.kernel = {2}, .count_include_pad = true, .divisor_override = 3}), "count_include_pad",
                "3");
    CHECK_FAILS(lp_pool(x, 0, {.kernel = {2}}), "lp_pool", "got 0");
    CHECK_FAILS(global_lp_pool(x, NAN), "global_lp_pool", "nan");
    CHECK_FAILS(adaptive_avg_pool(x, {}), "adaptive_avg_pool", "size");
    CHECK_FAILS(adaptive_avg_pool(x, {3, 0}), "adaptive_avg_pool", "(3, 0)");
    CHECK_FAILS(adaptive_max_pool(x, {1, 2, 3}), "adaptive_max_pool", "(1, 2, 3)");
    CHECK_FAILS(max_pool(x.to(DType::Int64), {.kernel = {2}}), "max_pool", "int64");
}

TEST_CASE("outputs that are too large are refused before any work") {
    const Tensor x = zeros({1, 2, 6, 6});
    CHECK_FAILS(adaptive_avg_pool(x, {INT64_MAX}), "adaptive_avg_pool", "too large");
    CHECK_FAILS(adaptive_max_pool(x, {std::int64_t{1} << 40}), "adaptive_max_pool", "1099511627776");
    CHECK_FAILS(avg_pool(x, {.kernel = {INT32_MAX}, .stride = {1}, .padding = {INT32_MAX - 1}}), "avg_pool");
    CHECK(has_values(max_pool(line({1, 2}), {.kernel = {INT32_MAX}, .padding = {INT32_MAX / 2}}), {2}));
}

TEST_CASE("the gradient of a huge dilated window does not walk its taps") {
    // The first window ends on position 0, and the second holds the 500 odd ones.
    const auto pool = [](const Tensor& x) {
        return avg_pool(x,
                        {.kernel = {1 << 30}, .stride = {INT32_MAX}, .padding = {INT32_MAX - 1}, .dilation = {2}});
    };
    std::vector<double> expected{7};
    for (int position = 1; position < 1000; ++position) expected.push_back(position % 2);
    CHECK(has_values(gradient_of(pool, ones({1, 1, 1000}), line({7, 500})), expected, 1e-6));
}

TEST_CASE("max_unpool checks its indices and size") {
    const Tensor x = zeros({1, 2, 2});
    const Tensor indices = from_vector<std::int64_t>({0, 3, 1, 4}, {1, 2, 2});
    const PoolOptions halving{.kernel = {2}};
    CHECK_FAILS(max_unpool(x, indices, halving), "max_unpool", "index 4", "0 to 3");
    CHECK_FAILS(max_unpool(x, indices - 1, halving), "max_unpool", "index -1");
    CHECK_FAILS(max_unpool(x, indices, halving, {}, IndexNumbering::Onnx), "max_unpool", "index 1", "4 to 7");
    CHECK_FAILS(max_unpool(x, indices, halving, {9}), "max_unpool", "size (9)", "3 to 5");
    CHECK_FAILS(max_unpool(x, indices, {}, {0}), "max_unpool", "size", "(0)");
    CHECK_FAILS(max_unpool(x, indices, {}), "max_unpool", "kernel");
    CHECK_FAILS(max_unpool(x, x, halving), "max_unpool", "float32");
    CHECK_FAILS(max_unpool(x, transpose(indices, 0, 1), halving), "max_unpool", "(2, 1, 2)", "(1, 2, 2)");
    CHECK_FAILS(max_unpool(x, Tensor(), halving), "max_unpool", "undefined");
}
