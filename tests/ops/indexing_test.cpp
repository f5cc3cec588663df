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

TEST_CASE("scatter_reduce on tables that are larger than a tile") {
    manual_seed(4);
    const Tensors x = {randn({2, 20, 150}), randint(0, 20, {2, 30, 150}), randn({2, 30, 150})};
    // (2, 150, 20, 31): what meets in each place, filled up with `neutral`.
    const auto meeting = [](const Tensors& v, double neutral) {
        const Tensor arriving = where(selector(v[1], 20) != 0, unsqueeze(v[2], 3), neutral);
        return concat(arriving.permute({0, 2, 3, 1}), v[0].transpose().unsqueeze(3), 3);
    };
    const auto reduced = [](ScatterReduce way) {
        return [way](const Tensors& v) { return scatter_reduce(v[0], 1, v[1], v[2], way); };
    };
    using enum ScatterReduce;
    check_large_call(reduced(Amax), [&](const Tensors& v) { return meeting(v, -99).amax(3).transpose(); }, x);
    check_large_call(reduced(Amin), [&](const Tensors& v) { return meeting(v, 99).amin(3).transpose(); }, x);
    check_large_call(reduced(Prod), [&](const Tensors& v) { return meeting(v, 1).prod(3).transpose(); }, x);
}

TEST_CASE("a NaN wins in scatter_reduce, wherever it comes") {
    const Tensor index = from_vector({0, 0, 1, 1, 2}, {5});
    const Tensor source = floats({nan, 0, 2, nan, 3}, {5});
    for (const auto way : {ScatterReduce::Amax, ScatterReduce::Amin, ScatterReduce::Prod})
        CHECK(has_values(isnan(scatter_reduce(floats({1, 1, 1, 1}, {4}), 0, index, source, way)), {1, 1, 0, 0}));
}

TEST_CASE("searchsorted agrees with the standard library on long lines") {
    manual_seed(5);
    const Tensor ascending = sort(randint(-900, 900, {3000})).values;
    const Tensor values = randint(-1000, 1000, {20'000});
    const auto line = ascending.to_vector<double>();
    std::vector<double> before;
    std::vector<double> after;
    for (const double value : values.to_vector<double>()) {
        before.push_back(static_cast<double>(std::ranges::lower_bound(line, value) - line.begin()));
        after.push_back(static_cast<double>(std::ranges::upper_bound(line, value) - line.begin()));
    }
    CHECK(has_values(searchsorted(ascending, values), before));
    CHECK(has_values(searchsorted(ascending.to(DType::Float32), values, true), after));
    CHECK(has_values(searchsorted(floats({-0.0F, 1, nan}, {3}), floats({0, 5, nan}, {3})), {0, 2, 2}));
}

TEST_CASE("bad input to the ops that search and combine is named") {
    const Tensor x = ones({2, 3});
    const Tensor two = arange(2);
    CHECK_FAILS(masked_select(x, x), "masked_select", "float32", "bool");
    CHECK_FAILS(masked_select(x, two > 0), "masked_select", "(2, 3)", "(2)");
    CHECK_FAILS(bincount(two - 1), "bincount", "-1");
    CHECK_FAILS(bincount(two, x), "bincount", "(2, 3)", "(2)");
    CHECK_FAILS(searchsorted(x, ones({3, 3})), "searchsorted", "(2, 3)", "(3, 3)");
    CHECK_FAILS(index_add(x, 1, two, x), "index_add", "(2, 3)", "(2, 2)");
    CHECK_FAILS(index_put(x, {}, x), "index_put", "no indices");
    CHECK_FAILS(scatter_reduce(x, 1, two, x, ScatterReduce::Sum), "scatter_reduce", "(2)");
    CHECK_FAILS(repeat_interleave(x, two, 1), "repeat_interleave", "(2)", "3");
    CHECK_FAILS(repeat_interleave(x, two - 1, 0), "repeat_interleave", "negative");
    CHECK_FAILS(repeat_interleave(x, two, 0, 5), "repeat_interleave", "output_size");
    CHECK_FAILS(unfold(x, 1, 4, 1), "unfold", "size 4", "(2, 3)");
    CHECK_FAILS(fold(ones({1, 4, 5}), {3, 3}, {.kernel = {2}}), "fold", "(1, 4, 5)", "(N, C * 4, 4)");
}

TEST_CASE("a Program refuses a shape that depends on values, and says what to write") {
    const auto trace = [](const Function& function) {
        const Program program({{"x", {{4}}}},
                              [&](const NamedTensors& in) { return NamedTensors{{"y", function({in.at("x")})}}; });
    };
    const auto counts = [](const Tensors& x) { return x[0].to(DType::Int64); };
    CHECK_FAILS(trace([](const Tensors& x) { return nonzero(x[0]); }), "nonzero", "Program", "where(");
    CHECK_FAILS(trace([](const Tensors& x) { return masked_select(x[0], x[0] > 0); }), "masked_select", "where(");
    CHECK_FAILS(trace([](const Tensors& x) { return x[0][x[0] > 0]; }), "operator[]", "where(");
    CHECK_FAILS(trace([](const Tensors& x) { return unique(x[0]); }), "unique", "index_add");
    CHECK_FAILS(trace([&](const Tensors& x) { return bincount(counts(x)); }), "bincount", "index_add");
    CHECK_FAILS(trace([&](const Tensors& x) { return repeat_interleave(x[0], counts(x)); }), "output_size");
}

}  // namespace
}  // namespace tilegrad::testing
