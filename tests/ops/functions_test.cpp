// Special functions, scans, quantiles and products of many operands, where PyTorch's answers in tests/parity do not
// reach: at the ends of the range, at poles, on long lines and on bad input.
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/large_calls.hpp"

namespace tilegrad::testing {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity();

Tensor gradient_of(const Function& function, const Tensor& x) {
    const Tensor leaf = x.detach().set_requires_grad();
    Tape tape;
    return tape.gradient(sum(function({leaf})), {leaf})[0];
}

/// `floor` is the size below which an error counts as absolute.
template <class T>
void check_against(Tensor (*function)(const Tensor&), long double (*reference)(long double), double floor = 0) {
    std::vector<T> points{0, 1, 2, 89, 710, INFINITY, NAN};
    // NOLINTNEXTLINE(bugprone-float-loop-counter): the points are a geometric series.
    for (double x = std::numeric_limits<T>::min() * 9; x < std::numeric_limits<T>::max() / 2; x *= 1.37)
        points.push_back(static_cast<T>(x));
    for (int i = 1; i < 400; ++i) points.push_back(static_cast<T>(i / 19.0));
    for (const std::vector<T> positive = points; const T x : positive) points.push_back(-x);
    const auto ours = function(from_vector(points, {std::ssize(points)})).template to_vector<T>();
    for (std::size_t i = 0; i < points.size(); ++i) {
        const auto expected = static_cast<T>(reference(points[i]));
        const double allowed = 32 * std::numeric_limits<T>::epsilon() * std::max<double>(std::abs(expected), floor);
        if (std::isfinite(expected) ? std::abs(ours[i] - expected) <= allowed
                                    : ours[i] == expected || (std::isnan(ours[i]) && std::isnan(expected)))
            continue;
        FAIL_CHECK("at " << points[i] << ", " << ours[i] << " is not " << expected);
    }
}

TEMPLATE_TEST_CASE("hyperbolic functions and lgamma agree with the C library over the whole range", "", float,
                   double) {
    check_against<TestType>(sinh, sinhl);
    check_against<TestType>(cosh, coshl);
    check_against<TestType>(asinh, asinhl);
    check_against<TestType>(acosh, acoshl);
    check_against<TestType>(atanh, atanhl);
    check_against<TestType>(lgamma, lgammal, 2);
}

TEST_CASE("digamma has its known values and poles") {
    constexpr double euler = std::numbers::egamma;
    constexpr double at_half = -euler - 2 * std::numbers::ln2;
    const Tensor y = digamma(from_vector<double>({1, 0.5, -0.5, 0, -3}, {5}));
    CHECK(has_values(y[Slice(0, 3)], {-euler, at_half, at_half + 2}, 1e-14));
    CHECK(y[3].item<double>() == -inf);
    CHECK(std::isnan(y[4].item<double>()));
}

TEST_CASE("gradients stay finite where a step on the way would not") {
    const Tensor large = floats({3e30F, 0}, {2});
    CHECK(
        has_values(gradient_of([&](const Tensors& x) { return atan2(x[0], large); }, large) * 6e30, {1, 0}, 1e-6));
    const Tensor scores = from_vector<double>({-inf, -inf, 800, 800}, {4});
    CHECK(has_values(gradient_of([&](const Tensors& x) { return logaddexp(x[0], scores); }, scores),
                     {0.5, 0.5, 0.5, 0.5}));
    CHECK(has_values(gradient_of([](const Tensors& x) { return logcumsumexp(x[0], 0)[3]; }, scores),
                     {0, 0, 0.5, 0.5}));
    CHECK(has_values(gradient_of([](const Tensors& x) { return cumprod(x[0], 0); }, floats({2, 0, 3, 0}, {4})),
                     {1, 8, 0, 0}));
    CHECK(has_values(cumprod(floats({0x1p100F, 0x1p100F, 0x1p-120F}, {3}), 0)[2], {0x1p80}));
}

TEST_CASE("scans along lines that are longer than a tile") {
    manual_seed(2);
    for (const Shape& shape : {Shape{2, 30'000, 1}, Shape{2, 900, 40}}) {
        check_large_call([](const Tensors& x) { return cumprod(x[0], 1); },
                         [](const Tensors& x) { return x[0].log().cumsum(1).exp(); }, {1 + randn(shape) / 200});
        check_large_call([](const Tensors& x) { return logcumsumexp(x[0], 1); },
                         [](const Tensors& x) { return x[0].exp().cumsum(1).log(); }, {randn(shape)});
    }
}

TEST_CASE("a NaN is the median and every quantile") {
    const Tensor x = floats({1, NAN, 3, 4, 6, 5}, {2, 3});
    CHECK(isnan(median(x)).item<bool>());
    CHECK(has_values(median(x, 1).indices, {1, 2}));
    CHECK(has_values(nan_to_num(quantile(x, 0.25, 1), -1), {-1, 4.5}));
    CHECK(has_values(quantile(floats({1, 2, INFINITY}, {3}), 0.5), {2}));
}

TEST_CASE("cdist of many points keeps the small distances, far from the origin") {
    manual_seed(3);
    const Tensor points = randn({300, 3}) + 1000;
    const Tensor wide = points.to(DType::Float64);
    const Tensor distances = cdist(points, points);
    CHECK(close(distances, (wide.unsqueeze(1) - wide).norm(2, -1).to(DType::Float32), 1e-6));
    CHECK(distances.diagonal().abs().max().item<float>() == 0);
    CHECK(isfinite(gradient_of([](const Tensors& x) { return cdist(x[0], x[0]); }, points)).all().item<bool>());
}

TEST_CASE("einsum multiplies the cheapest pair first") {
    const Tensor tall = ones({3000, 2});
    reset_peak_memory();
    const auto before = memory_stats().peak_bytes;
    CHECK(einsum("ij,kj,k", {tall, tall, ones({3000})})[0].item<float>() == 6000);
    CHECK(memory_stats().peak_bytes - before < 1'000'000);
}

TEST_CASE("einsum takes 64 operands of 64 axes, and refuses more") {
    const Tensor two = full({}, 2, DType::Float64);
    CHECK(has_values(einsum(std::string(63, ','), Tensors(64, two)), {0x1p64}));
    CHECK_FAILS(einsum(std::string(64, ','), Tensors(65, two)), "einsum", "65 operands", "limit is 64");
    CHECK(einsum("...", {ones(Shape(64, 1))}).rank() == 64);
    CHECK_FAILS(einsum("...", {ones(Shape(65, 1))}), "einsum", "65 axes", "limit is 64");
}

TEST_CASE("bad input to products and quantiles is named") {
    const Tensor x = ones({2, 3});
    CHECK_FAILS(einsum("ij,jk", {x}), "einsum", "ij,jk", "2 operands", "1");
    CHECK_FAILS(einsum("ij,jk", {x, x}), "einsum", "'j'", "length 2", "3");
    CHECK_FAILS(einsum("ijk", {x}), "einsum", "ijk", "(2, 3)");
    CHECK_FAILS(einsum("i1", {x}), "einsum", "letters");
    CHECK_FAILS(einsum("ij->k", {x}), "einsum", "'k'");
    CHECK_FAILS(einsum("ij->ii", {x}), "einsum", "'i'");
    CHECK_FAILS(einsum("ii", {x}), "einsum", "'i'");
    CHECK_FAILS(einsum("", {}), "einsum", "0");
    CHECK_FAILS(outer(x, x), "outer", "(2, 3)");
    CHECK_FAILS(cdist(x, x.t()), "cdist", "(2, 3)", "(3, 2)");
    CHECK_FAILS(diag(x.unsqueeze(0)), "diag", "(1, 2, 3)");
    CHECK_FAILS(meshgrid({x}), "meshgrid", "(2, 3)");
    CHECK_FAILS(quantile(x, 95), "quantile", "95", "100");
    CHECK_FAILS(quantile(x, full({1}, 95)), "quantile", "100");
    CHECK_FAILS(median(ones({0, 3}), 0), "median", "empty");
    CHECK_FAILS(lerp(x, x.t(), 0.5), "lerp", "(2, 3)", "(3, 2)");
}

TEST_CASE("far padding leaves the distances among the other points alone") {
    manual_seed(1);
    const Tensor points = rand({200, 3});
    const Tensor padded = points.clone();
    padded[Slice(100)] = 1e8;
    const Tensor expected = (points.unsqueeze(1) - points[Slice(0, 100)]).square().sum(2).sqrt();
    CHECK(close(cdist(points, padded).slice(1, 0, 100), expected, 1e-6));
}

}  // namespace
}  // namespace tilegrad::testing
