// Ops that pick and move elements. References pick by multiplying with matrices of zeros and ones.
#include <algorithm>
#include <limits>
#include <numeric>

#include "ops/large_calls.hpp"

namespace tilegrad::testing {
namespace {

constexpr float nan = std::numeric_limits<float>::quiet_NaN();

/// `index` with a last axis added that is 1 at the index.
Tensor selector(const Tensor& index, std::int64_t length) {
    return (unsqueeze(index, -1) == arange(length)).to(DType::Float64);
}

/// The `positions` of the last axis.
Tensor pick(const Tensor& x, const std::vector<std::int64_t>& positions) {
    return matmul(x, transpose(selector(from_vector(positions, {std::ssize(positions)}), x.size(-1))));
}

TEST_CASE("tables and picks that are larger than a tile") {
    manual_seed(1);
    check_large_call([](const Tensors& v) { return embedding(v[1], v[0]); },
                     [](const Tensors& v) { return matmul(selector(v[1], 700), v[0]); },
                     {randn({700, 70}), randint(0, 700, {2, 300})});
    check_large_call([](const Tensors& v) { return index_select(v[0], 2, v[1]); },
                     [](const Tensors& v) { return matmul(v[0], transpose(selector(v[1], 9000))); },
                     {randn({2, 2, 9000}), randint(0, 9000, {50})});

    const auto spread = [](const Tensor& index) { return selector(index, 20); };  // (2, 30, 150, 20)
    const Tensors x = {randn({2, 20, 150}), randint(0, 20, {2, 30, 150}), randn({2, 30, 150})};
    check_large_call([](const Tensors& v) { return gather(v[0], 1, v[1]); },
                     [&](const Tensors& v) { return sum(spread(v[1]) * unsqueeze(transpose(v[0]), 1), {3}); },
                     {x[0], x[1]});
    check_large_call(
        [](const Tensors& v) { return scatter_add(v[0], 1, v[1], v[2]); },
        [&](const Tensors& v) { return v[0] + transpose(sum(spread(v[1]) * unsqueeze(v[2], 3), {1})); }, x);
}

TEST_CASE("of repeats in scatter, the last stays and alone gets the gradient") {
    Tensor source = floats({1, 2, 3}, {3}).set_requires_grad();
    Tape tape;
    const Tensor y = scatter(zeros({3}), 0, from_vector({2, 0, 2}, {3}), source);
    CHECK(has_values(y, {2, 0, 3}));
    CHECK(has_values(tape.gradient(sum(y), {source})[0], {0, 1, 1}));
}

TEST_CASE("flip, pad and cumsum over many blocks") {
    manual_seed(2);
    const Tensors x = {randn({3, 70, 200})};
    std::vector<std::int64_t> positions(200);
    std::iota(positions.rbegin(), positions.rend(), 0);
    check_large_call([](const Tensors& v) { return flip(v[0], {2}); },
                     [&](const Tensors& v) { return pick(v[0], positions); }, x);

    positions.clear();
    for (int i = -150; i < 320; ++i) positions.push_back(i < 200 ? std::abs(i) : 398 - i);
    check_large_call([](const Tensors& v) { return pad(v[0], {150, 120}, PadMode::Reflect); },
                     [&](const Tensors& v) { return pick(v[0], positions); }, x);
    check_large_call([](const Tensors& v) { return cumsum(v[0], 2); },
                     [](const Tensors& v) {
                         return matmul(v[0], (unsqueeze(arange(200), 1) <= arange(200)).to(DType::Float64));
                     },
                     x);

    const DeviceScope small_tiles{Device({.tile_memory = 65536, .isolated = true})};
    CHECK(same_bits(cumsum(ones({50000}, DType::Bool), 0), arange(50000) + 1));
    CHECK(same_bits(flip(arange(50000), {0}), 49999 - arange(50000)));
}

TEST_CASE("the first extreme wins, however a line is cut") {
    manual_seed(3);
    const DeviceScope scope{Device({.tile_memory = 65536, .isolated = GENERATE(false, true)})};
    for (const DType dtype : {DType::Float32, DType::Float64, DType::Int32}) {
        const Tensor x = randint(0, 9000, {3, 40003}).to(dtype);
        std::vector<double> largest;
        std::vector<double> smallest;
        for (int row = 0; row < 3; ++row) {
            const auto values = x[row].to_vector<double>();
            largest.push_back(static_cast<double>(std::ranges::max_element(values) - values.begin()));
            smallest.push_back(static_cast<double>(std::ranges::min_element(values) - values.begin()));
        }
        CHECK(has_values(argmax(x, 1), largest));
        CHECK(has_values(argmin(x, 1), smallest));
        CHECK(has_values(argmax(transpose(x).contiguous(), 0), largest));
        CHECK(max(x).item<int>() == std::ranges::max(x.to_vector<int>()));
    }
    const Tensor spoiled = randn({40003});
    for (const int position : {39000, 20011, 20004}) spoiled[position].fill(nan);
    CHECK(has_values(argmax(spoiled), {20004}));
    CHECK(has_values(argmin(spoiled), {20004}));
    CHECK(has_values(min(spoiled), {nan}));
    CHECK(has_values(sort(floats({2, nan, 1, 2}, {4})).indices, {2, 0, 3, 1}));
}

TEST_CASE("topk is the start of a stable sort") {
    manual_seed(4);
    const Tensor draws = randint(-150, 150, {700});
    const std::int64_t k = GENERATE(0, 1, 16, 17, 200, 700);
    const bool largest = GENERATE(false, true);
    const auto values = draws.to_vector<double>();
    std::vector<double> order = arange(700).to_vector<double>();
    std::ranges::stable_sort(order, {}, [&](double i) { return values[static_cast<int>(i)] * (largest ? -1 : 1); });
    order.resize(k);
    for (const DType dtype : {DType::Float32, DType::Float64, DType::Int64})
        CHECK(has_values(topk(draws.to(dtype), k, 0, largest).indices, order));
    CHECK(has_values(sort(floats({0.0F, -0.0F, -nan, 0.0F, -1}, {5})).indices, {4, 0, 1, 3, 2}));
}

TEST_CASE("eye is the identity in any dtype") {
    CHECK(same_bits(eye(2, DType::Int64), from_vector<std::int64_t>({1, 0, 0, 1}, {2, 2})));
    CHECK(has_values(eye(3), {1, 0, 0, 0, 1, 0, 0, 0, 1}));
    CHECK(eye(0).shape() == Shape{0, 0});
}

TEST_CASE("empty tensors give empty results") {
    const Tensor x = zeros({0, 3});
    const Tensor none = zeros({0}, DType::Int64);
    CHECK(argmax(x, 1).shape() == Shape{0});
    CHECK(topk(x, 2).values.shape() == Shape{0, 2});
    CHECK(sort(x, 0).indices.shape() == Shape{0, 3});
    CHECK(cumsum(x, 0).shape() == Shape{0, 3});
    CHECK(flip(x, {0, 1}).shape() == Shape{0, 3});
    CHECK(pad(x, {1, 1}, PadMode::Reflect).shape() == Shape{0, 5});
    CHECK(embedding(none, ones({4, 3})).shape() == Shape{0, 3});
    CHECK(one_hot(none, 3).shape() == Shape{0, 3});
    CHECK(softmax(x, 0).shape() == Shape{0, 3});
    CHECK(has_values(prod(x, {0}), {1, 1, 1}));
    CHECK(has_values(all(x), {1}));
}

TEST_CASE("rearranging and indexing explain what they refuse") {
    const Tensor x = ones({2, 3});
    CHECK_FAILS(embedding(from_vector({1, 2}, {2}), x), "embedding", "2", "[0, 2)");
    CHECK_FAILS(index_select(x, 1, from_vector({-1}, {1})), "index_select", "-1", "[0, 3)");
    CHECK_FAILS(index_select(x, 1, ones({1})), "index_select", "float32", "Int64");
    CHECK_FAILS(gather(x, 1, zeros({3, 1}, DType::Int64)), "gather", "(3, 1)", "(2, 3)");
    CHECK_FAILS(scatter(x, 1, zeros({2, 4}, DType::Int64), x), "scatter", "source");
    CHECK_FAILS(one_hot(arange(4), 3), "one_hot", "[0, 3)");
    CHECK_FAILS(stack({x, transpose(x)}), "stack", "(3, 2)", "(2, 3)");
    CHECK_FAILS(split(x, {1, 1}, 1), "split", "(1, 1)", "3");
    CHECK_FAILS(pad(x, {1}), "pad", "pair");
    CHECK_FAILS(pad(x, {3, 0}, PadMode::Reflect), "pad", "reflect", "at most 2");
    CHECK_FAILS(pad(x, {-2, -2}), "pad", "crops");
    CHECK_FAILS(tile(x, {std::int64_t{1} << 40, std::int64_t{1} << 40}), "tile");
    CHECK_FAILS(max(zeros({0, 3})), "max", "empty");
    CHECK_FAILS(topk(x, 4), "topk", "4", "3");
}

TEST_CASE("a mask or a list of rows indexes a tensor") {
    const Tensor x = reshape(arange(6, DType::Float32), {3, 2}).set_requires_grad();
    const Tensor rows = from_vector<bool>({true, false, true}, {3});
    CHECK(close(x[rows], floats({0, 1, 4, 5}, {2, 2})));
    CHECK(close(x[from_vector({-1, 0}, {2})], floats({4, 5, 0, 1}, {2, 2})));
    CHECK(close(transpose(x)[transpose(x) > 2], floats({4, 3, 5}, {3})));
    CHECK(x[x > 9].shape() == Shape{0});
    Tape tape;
    CHECK(has_values(tape.gradient(sum(x[x > 2] * 2), {x})[0], {0, 0, 0, 2, 2, 2}));
    CHECK_FAILS(index_select(x, 0, rows), "index_select", "bool", "x[mask]");
    CHECK_FAILS(x[rows] += 1, "+=", "temporary", "where");
    CHECK_FAILS(x[slice(rows, 0, 0, 2)], "mask has shape (2)", "(3, 2)");
    CHECK_FAILS(x[rows.to(DType::UInt8)], "uint8");
    CHECK_FAILS(x[from_vector({3}, {1})], "3");
}

}  // namespace
}  // namespace tilegrad::testing
