#include <cmath>
#include <limits>

#include "ops/large_calls.hpp"

namespace tilegrad::testing {
namespace {

constexpr float inf = std::numeric_limits<float>::infinity();
constexpr float nan = std::numeric_limits<float>::quiet_NaN();

/// Values of every size and both signs, the special ones, and many of ordinary size.
template <class T>
std::vector<T> probes() {
    using Limits = std::numeric_limits<T>;
    std::vector<T> values = {
        0, 0.5, 1, 1.5, 2.5, 8, 1000, 88.5, 103, 709, 744, Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
    for (int exponent = Limits::min_exponent - Limits::digits; exponent < Limits::max_exponent; exponent += 3) {
        values.push_back(std::ldexp(static_cast<T>(1.3), exponent));
    }
    for (int i = 1; i < 3000; ++i) values.push_back(static_cast<T>(i * i * 1e-5));
    for (std::size_t i = values.size(); i > 0; --i) values.push_back(-values[i - 1]);
    return values;
}

/// Whether `got` is within `ulps` units in the last place of `exact`.
template <class T>
bool is_near(T got, long double exact, double ulps) {
    using Limits = std::numeric_limits<T>;
    const auto rounded = static_cast<T>(exact);
    if (!std::isfinite(rounded)) return got == rounded || (std::isnan(got) && std::isnan(rounded));
    const long double unit = std::max<long double>(std::abs(exact) * Limits::epsilon(), Limits::denorm_min());
    return std::abs(got - exact) <= ulps * unit;
}

struct Elementary {
    const char* name;
    Tensor (*ours)(const Tensor&);
    long double (*exact)(long double);
    double ulps;
};

#define AS_IN_LIBM(name, ulps) {#name, name, [](long double x) { return std::name(x); }, ulps}

TEMPLATE_TEST_CASE("elementary functions agree with libm over the whole range", "", float, double) {
    const Elementary functions[] = {
        AS_IN_LIBM(abs, 0),
        AS_IN_LIBM(floor, 0),
        AS_IN_LIBM(ceil, 0),
        AS_IN_LIBM(trunc, 0),
        AS_IN_LIBM(sqrt, 0.5),
        AS_IN_LIBM(exp, 3),
        AS_IN_LIBM(expm1, 3),
        AS_IN_LIBM(log, 3),
        AS_IN_LIBM(log1p, 3),
        AS_IN_LIBM(tanh, 3),
        AS_IN_LIBM(log2, 4),
        AS_IN_LIBM(log10, 4),
        AS_IN_LIBM(sin, 4),
        AS_IN_LIBM(cos, 4),
        AS_IN_LIBM(tan, 4),
        AS_IN_LIBM(asin, 4),
        AS_IN_LIBM(acos, 4),
        AS_IN_LIBM(atan, 4),
        AS_IN_LIBM(erf, 4),
        {"round", round, [](long double x) { return std::nearbyint(x); }, 0},
        {"sigmoid", sigmoid, [](long double x) { return 1 / (1 + std::exp(-x)); }, 4},
        {"log_sigmoid", log_sigmoid,
         [](long double x) { return std::min(x, 0.0L) - std::log1p(std::exp(-std::abs(x))); }, 4},
    };
    const std::vector<TestType> x = probes<TestType>();
    for (const Elementary& function : functions) {
        const auto y = function.ours(from_vector(x, {std::ssize(x)})).template to_vector<TestType>();
        std::size_t i = 0;
        while (i + 1 < x.size() && is_near(y[i], function.exact(x[i]), function.ulps)) ++i;
        INFO(function.name << "(" << x[i] << ") is off by " << y[i] - function.exact(x[i]));
        CHECK(is_near(y[i], function.exact(x[i]), function.ulps));
    }
}

TEST_CASE("pow agrees with libm on every kind of base and exponent") {
    const std::vector<float> values = {0,    -0.0F, 1,      -1,    2,     -2,  3,    -3, 0.5,
                                       -0.5, 10,    1e-40F, 3e38F, -7.3F, inf, -inf, nan};
    const Tensor column = floats(values, {std::ssize(values), 1});
    const auto powers = pow(column, transpose(column)).to_vector<float>();
    for (std::size_t i = 0; i < powers.size(); ++i) {
        const long double base = values[i / values.size()];
        const long double exponent = values[i % values.size()];
        CAPTURE(base, exponent, powers[i]);
        CHECK(is_near(powers[i], std::pow(base, exponent), 0.51));
    }
    CHECK(has_values(pow(2, arange(4)), {1, 2, 4, 8}));
    CHECK(has_values(pow(from_vector({-1, 1, 2}, {3}), -3), {-1, 1, 0}));
    CHECK(pow(from_vector<std::int64_t>({3}, {}), 39).item<std::int64_t>() == 4052555153018976267);
}

TEST_CASE("activations and their gradients stay finite far from zero") {
    const Tensor x = floats({-1e4, -100, 100, 1e4}, {4});
    const auto check = [&](const Function& function, const std::vector<double>& values,
                           const std::vector<double>& slopes) {
        Tensor leaf = x.clone().set_requires_grad();
        Tape outer;
        Tape inner;
        const Tensor y = function({leaf});
        const Tensor slope = inner.gradient(sum(y), {leaf})[0];
        CHECK(has_values(y, values, 1e-6));
        CHECK(has_values(slope, slopes, 1e-6));
        CHECK(has_values(outer.gradient(sum(slope), {leaf})[0], {0, 0, 0, 0}, 1e-6));
    };
    const std::vector<double> ramp = {0, 0, 100, 1e4};
    check([](const Tensors& v) { return softplus(v[0]); }, ramp, {0, 0, 1, 1});
    check([](const Tensors& v) { return gelu(v[0]); }, ramp, {0, 0, 1, 1});
    check([](const Tensors& v) { return gelu(v[0], GeluApproximation::Tanh); }, ramp, {0, 0, 1, 1});
    check([](const Tensors& v) { return silu(v[0]); }, ramp, {0, 0, 1, 1});
    check([](const Tensors& v) { return mish(v[0]); }, ramp, {0, 0, 1, 1});
    check([](const Tensors& v) { return elu(v[0]); }, {-1, -1, 100, 1e4}, {0, 0, 1, 1});
}

TEST_CASE("NaN passes through bounds and activations") {
    const Tensor x = floats({nan, 1}, {2});
    CHECK(has_values(maximum(x, flip(x, {0})), {nan, nan}));
    CHECK(has_values(minimum(x, flip(x, {0})), {nan, nan}));
    CHECK(has_values(clamp(x, 2, 3), {nan, 2}));
    CHECK(has_values(relu6(x), {nan, 1}));
    CHECK(has_values(hardswish(x), {nan, 2.0 / 3}, 1e-7));
    CHECK(has_values(x == x, {0, 1}));
}

TEST_CASE("integers keep every bit, and numbers are not squeezed into a narrow dtype") {
    constexpr std::int64_t big = (std::int64_t{1} << 62) + 1;
    const Tensor x = from_vector({big, -big}, {2});
    CHECK(has_values(x == big - 1, {0, 0}));
    CHECK(clamp(x, 2 - big).to_vector<std::int64_t>() == std::vector{big, 2 - big});
    CHECK(where(x > 0, x, 3).to_vector<std::int64_t>() == std::vector<std::int64_t>{big, 3});
    CHECK(floor_divide(x, -1).to_vector<std::int64_t>() == std::vector{-big, big});

    const Tensor bytes = from_vector<std::uint8_t>({44, 255}, {2});
    CHECK(has_values(bytes == 300, {0, 0}));
    CHECK(has_values(bytes > -1, {1, 1}));
    CHECK(has_values(full({1}, 0.1, DType::Float16) == 0.1, {1}));
    CHECK(pow(full({}, 2, DType::Float16), 0.3).dtype() == DType::Float16);
    CHECK(sqrt(bytes).dtype() == DType::Float32);
}

TEST_CASE("dropout drops the stated share, and its gradient follows the same mask") {
    manual_seed(1);
    Tensor x = ones({40, 50, 5, 5}).set_requires_grad();
    Tape tape;
    const Tensor y = dropout(x, 0.2);
    CHECK(same_bits(tape.gradient(sum(y), {x})[0], y));
    CHECK(all(logical_or(y == 0, y == 1.25)).item<bool>());
    CHECK(std::abs(mean(y == 0).item<double>() - 0.2) < 0.01);  // 5.6 standard deviations
    CHECK_FALSE(same_bits(dropout(x, 0.2), y));
    manual_seed(1);
    CHECK(same_bits(dropout(x.to(Layout::ChannelsLast), 0.2), y));

    CHECK(same_bits(dropout(x, 0.9, false), x));
    CHECK(same_bits(dropout(x, 1), zeros_like(x)));
    const Tensor channels = channel_dropout(x);
    CHECK(same_bits(amax(channels, {2, 3}), amin(channels, {2, 3})));
    CHECK_FALSE(same_bits(amax(channels, {1}), amin(channels, {1})));
    const Tensor samples = drop_path(x, 0.5);
    CHECK(same_bits(amax(samples, {1, 2, 3}), amin(samples, {1, 2, 3})));
    CHECK(has_values(stack({min(samples), max(samples)}), {0, 2}));
}

TEST_CASE("multinomial draws in proportion to the weights") {
    manual_seed(2);
    const Tensor weights = floats({0, 1, 3, 0, 4, 0}, {6});
    const std::vector<double> shares = {0, 0.125, 0.375, 0, 0.5, 0};
    CHECK(has_values(mean(one_hot(multinomial(weights, 20000, true), 6), {0}), shares, 0.015));
    const Tensor draws = multinomial(tile(weights, {20000, 1}), 3);
    CHECK(has_values(mean(one_hot(select(draws, 1, 0), 6), {0}), shares, 0.015));
    CHECK(all(sort(draws).values == from_vector({1, 2, 4}, {3})).item<bool>());
    CHECK_FAILS(multinomial(weights, 4), "multinomial", "too few");
    CHECK_FAILS(multinomial(weights - 1), "multinomial", "negative", "softmax");
}

TEST_CASE("elementwise ops explain what they refuse") {
    const Tensor x = ones({2, 3});
    CHECK_FAILS(remainder(arange(3), 0), "remainder", "divided by 0");
    CHECK_FAILS(floor_divide(arange(3), arange(3)), "floor_divide", "divided by 0");
    CHECK_FAILS(where(x, x, x), "where", "float32", "bool");
    CHECK_FAILS(masked_fill(x, ones({2}) > 0, 1), "masked_fill", "(2, 3)", "(2)");
    CHECK_FAILS(clamp(x, std::nullopt), "clamp", "neither");
    CHECK_FAILS(prelu(x, ones({2})), "prelu", "(2)", "3");
    CHECK_FAILS(glu(x), "glu", "even");
    CHECK_FAILS(dropout(x, 1.5), "dropout", "1.5");
}

}  // namespace
}  // namespace tilegrad::testing
