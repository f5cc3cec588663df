// Arithmetic, sums, views, concat and matmul against xtensor and naive loops. The registry's tests check their
// gradients.
#include <random>

#include "support/arrays.hpp"
#include "support/testing.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/linear/matmul.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/ops/shape/views.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

/// Small integers, so that every sum and product is exact in every dtype.
Tensor small_integers(const Shape& shape, DType dtype = DType::Float32) { return randint(-5, 6, shape, dtype); }

/// Random shapes, and tensors in random arrangements in memory.
struct Generator {
    std::mt19937 random{11};

    std::int64_t pick(int low, int high) { return std::uniform_int_distribution<std::int64_t>(low, high)(random); }
    Shape shape() {
        Shape result(pick(1, 4));
        for (auto& length : result) length = pick(1, 5);
        result[pick(0, static_cast<int>(result.size()) - 1)] = pick(1, 3) == 1 ? pick(500, 1200) : pick(1, 70);
        return result;
    }
    Shape with_some_ones(Shape lengths) {
        for (auto& length : lengths) length = pick(0, 2) == 0 ? 1 : length;
        return lengths;
    }
    Tensor tensor(const Shape& lengths) {
        constexpr DType dtypes[] = {DType::Float32, DType::Float32, DType::Float64, DType::Int32};
        const Tensor x = small_integers(lengths, dtypes[pick(0, 3)]);
        const std::int64_t way = pick(0, 2);
        return way == 0 ? x : way == 1 ? x.to(Layout::ChannelsLast) : strided_copy(x);
    }
};

}  // namespace

TEST_CASE("arithmetic broadcasts over any layouts and dtypes") {
    const DeviceScope scope(Device({.tile_memory = 65536, .isolated = GENERATE(false, true)}));
    Generator generator;
    for (int round = 0; round < 100; ++round) {
        const Shape shape = generator.shape();
        const Tensor a = generator.tensor(round % 2 == 0 ? shape : generator.with_some_ones(shape));
        const Tensor b =
            generator.tensor(generator.with_some_ones({shape.begin() + generator.pick(0, 1), shape.end()}));
        CAPTURE(a.shape(), a.strides(), b.shape(), b.strides());
        const Array left = array_of(a);
        const Array right = array_of(b);
        CHECK(close((a - b) * b + a, as_tensor(Array((left - right) * right + left)), 0));
    }
    CHECK_FAILS(ones({2, 3}) + ones({2}), "add", "(2, 3)", "(2)");
    CHECK_FAILS(ones({2}) * Tensor(), "multiply", "input 1", "undefined");
}

TEST_CASE("dtypes promote as in PyTorch") {
    const auto of = [](DType dtype) { return ones({2}, dtype); };
    CHECK((of(DType::Int64) + of(DType::Float16)).dtype() == DType::Float16);
    CHECK((of(DType::Float16) + of(DType::BFloat16)).dtype() == DType::Float32);
    CHECK((of(DType::Float32) * ones({}, DType::Float64)).dtype() == DType::Float32);
    CHECK((of(DType::Int32) * ones({}, DType::Float64)).dtype() == DType::Float64);
    CHECK((of(DType::UInt8) + 1).dtype() == DType::UInt8);
    CHECK((of(DType::UInt8) * 0.5).dtype() == DType::Float32);
    CHECK((of(DType::Bool) + 1).dtype() == DType::Int64);
    CHECK(has_values(of(DType::Int32) / full({2}, 2, DType::Int32), {0.5, 0.5}));
    CHECK(has_values(of(DType::UInt8) - 2, {255, 255}));
    CHECK((full({}, (1LL << 60) + 1, DType::Int64) + 2).item<std::int64_t>() == (1LL << 60) + 3);
}

TEST_CASE("numbers go on either side, and the result keeps the layout") {
    const Tensor x = floats({1, 2, 4}, {3});
    CHECK(has_values(1 - x, {0, -1, -3}));
    CHECK(has_values(2.0 / x + 1, {3, 2, 1.5}));
    CHECK(has_values(-(3 * x - 1) / 2, {-1, -2.5, -5.5}));
    const Tensor image = ones({2, 3, 4, 5}).to(Layout::ChannelsLast);
    CHECK((ones({3, 1, 1}) * image + 1).is_contiguous(Layout::ChannelsLast));
}

TEST_CASE("compound assignment writes in place") {
    Tensor x = floats({1, 2}, {2});
    const Tensor same = x;
    ((x += x) *= 3) -= 1;
    CHECK(has_values(same, {5, 11}));
    CHECK_FAILS(x += ones({2, 2}), "+=", "(2, 2)");
    Tensor labels = arange(2);
    CHECK_FAILS(labels /= 2, "/=", "int64");
}

TEST_CASE("sums run over any axes of any layout") {
    const DeviceScope scope(Device({.tile_memory = 65536, .isolated = GENERATE(false, true)}));
    Generator generator;
    for (int round = 0; round < 100; ++round) {
        const Tensor x = generator.tensor(generator.shape());
        const Shape kept = generator.with_some_ones(x.shape());
        CAPTURE(x.shape(), x.strides(), kept);
        Array expected = array_of(x);
        for (std::size_t axis = 0; axis < kept.size(); ++axis) {
            if (kept[axis] == 1) expected = xt::sum(expected, {axis}, xt::keep_dims);
        }
        CHECK(close(sum_to(x, kept), as_tensor(expected), 0));
    }
}

TEST_CASE("sum and mean shape their results, and stay accurate") {
    const Tensor x = reshape(arange(6), {2, 3});
    CHECK(same_bits(sum(x), full({}, 15, DType::Int64)));
    CHECK(same_bits(mean(x, {-1}), floats({1, 4}, {2})));
    CHECK(sum(x, {0}, true).shape() == Shape{1, 3});
    CHECK(has_values(sum(zeros({0, 2}), {0}), {0, 0}));
    CHECK(has_values(mean(zeros({0})), {NAN}));
    CHECK(has_values(sum(ones({5000}, DType::Float16)), {5000}));
    CHECK(has_values(mean(full({4'000'000}, 0.1)), {0.1}, 2e-7));
    CHECK(has_values(mean(full({2'000'000, 2}, 0.1), {0}), {0.1, 0.1}, 1e-6));
    CHECK_FAILS(sum(x, {2}), "sum", "axis 2", "rank 2");
    CHECK_FAILS(mean(x, {1, -1}), "mean", "twice");
}

TEST_CASE("views rearrange without copying where they can") {
    const Tensor x = reshape(arange(12, DType::Float32), {2, -1, 2});
    CHECK(has_values(permute(x, {2, 0, 1}), {0, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11}));
    CHECK(has_values(flatten(transpose(x)), {0, 2, 4, 1, 3, 5, 6, 8, 10, 7, 9, 11}));
    CHECK(has_values(slice(x, 1, -3, 100, 2), {0, 1, 4, 5, 6, 7, 10, 11}));
    CHECK(slice(x, 1, 2, 1).shape() == Shape{2, 0, 2});
    const Tensor odd = reshape(select(x, 2, 1), {3, 1, 2});
    CHECK(has_values(odd, {1, 3, 5, 7, 9, 11}));
    CHECK(odd.data<float>() == x.data<float>() + 1);
    CHECK(has_values(reshape(broadcast_to(arange(2), {2, 2}), {4}), {0, 1, 0, 1}));
    CHECK_FAILS(reshape(x, {5, -1}), "reshape", "12 elements", "(5, -1)");
    CHECK_FAILS(permute(x, {0, 1}), "permute", "(0, 1)");
    CHECK_FAILS(x[2], "index 2", "(2, 3, 2)");
    CHECK_FAILS(squeeze(x, 0), "squeeze", "length 2");
}

TEST_CASE("concat joins, promotes and keeps the layout") {
    CHECK(same_bits(concat({floats({1, 2}, {2, 1}), reshape(arange(4), {2, 2}), zeros({2, 0})}, -1),
                    floats({1, 0, 1, 2, 2, 3}, {2, 3})));
    const Tensor image = ones({1, 3, 2, 2}).to(Layout::ChannelsLast);
    CHECK(concat({image, image}, 1).is_contiguous(Layout::ChannelsLast));
    CHECK_FAILS(concat({ones({2, 3}), ones({3, 3})}, 1), "concat", "(3, 3)", "(2, 3)");
}

TEST_CASE("matmul and linear follow the definition at any size and layout") {
    const DeviceScope scope(Device({.tile_memory = 65536, .isolated = GENERATE(false, true)}));
    Generator generator;
    for (int round = 0; round < 60; ++round) {
        Shape sizes{generator.pick(1, 20), generator.pick(0, 40), generator.pick(1, 70)};
        if (round % 4 == 0) sizes[round % 3] = generator.pick(300, 700);
        if (round % 10 == 1)
            sizes = {round == 1 ? 1 : generator.pick(96, 250), generator.pick(250, 300), generator.pick(270, 300)};
        const std::int64_t rows = sizes[0], depth = sizes[1], columns = sizes[2];
        const std::int64_t batch = generator.pick(1, 2);
        const Tensor a = round % 5 == 0 ? transpose(generator.tensor({batch, depth, rows}))
                                        : generator.tensor({batch, rows, depth});
        const Tensor weight = generator.tensor({columns, depth});
        const Tensor bias = generator.tensor({columns});
        CAPTURE(a.shape(), a.strides(), weight.shape(), weight.strides());
        const auto as = a.to_vector<double>();
        const auto ws = weight.to_vector<double>();
        std::vector<double> expected(batch * rows * columns);
        for (std::int64_t i = 0; i < std::ssize(expected); ++i) {
            for (std::int64_t k = 0; k < depth; ++k)
                expected[i] += as[i / columns * depth + k] * ws[i % columns * depth + k];
        }
        CHECK(has_values(linear(a, weight, bias) - bias, expected));
        CHECK(has_values(matmul(a, unsqueeze(transpose(weight).contiguous(), 0)), expected));
    }
}

TEST_CASE("a product without elements takes no time, however long its other axes are") {
    constexpr std::int64_t huge = std::int64_t{1} << 44;
    CHECK(matmul(ones({0, huge}), ones({huge, 0})).shape() == Shape{0, 0});
    CHECK(matmul(ones({0, 0}), ones({0, huge})).shape() == Shape{0, huge});
}

TEST_CASE("matmul treats vectors as NumPy does") {
    const Tensor matrix = reshape(arange(6, DType::Float32), {2, 3});
    CHECK(same_bits(matmul(matrix, ones({3})), floats({3, 12}, {2})));
    CHECK(same_bits(matmul(ones({2}), matrix), floats({3, 5, 7}, {3})));
    CHECK(same_bits(matmul(ones({3}), ones({3})), full({}, 3)));
    CHECK(matmul(ones({4, 1, 2, 3}), ones({5, 3, 6})).shape() == Shape{4, 5, 2, 6});
    CHECK_FAILS(matmul(matrix, matrix), "matmul", "3 columns", "2 rows");
    CHECK_FAILS(linear(matrix, ones({4, 2})), "linear", "(2, 3)", "(4, 2)");
}
