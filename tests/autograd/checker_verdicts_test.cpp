// Wrong rules must fail and right ones pass, with the defaults. TILEGRAD_SEEDS=200 repeats it all for that many
// seeds.
#include <cstdlib>
#include <memory>
#include <numbers>

#include "autograd/host_ops.hpp"
#include "support/testing.hpp"
#include "tilegrad/catch2.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

constexpr DType f64 = DType::Float64;
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

struct Case {
    std::string name;
    Function function;
    Tensors inputs;
    GradFault fault = GradFault::WrongValue;
    int order = 1;
};
using Cases = std::vector<Case>;

void for_each_seed(const std::function<void(std::uint64_t seed)>& test) {
    const char* count = std::getenv("TILEGRAD_SEEDS");
    for (int seed = 0; seed < (count == nullptr ? 1 : std::stoi(count)); ++seed) {
        INFO("seed " << seed);
        manual_seed(seed);
        test(seed);
    }
}

/// `forward` with a rule that sees the upstream gradient and the first input.
Function with_rule(const Function& forward, const std::function<Tensor(const Tensor& dy, const Tensor& x)>& rule) {
    return custom_op("planted", forward,
                     [=](const Tensor& dy, const Tensors& x, const Tensor&) { return Tensors{rule(dy, x[0])}; });
}

/// The square, with a right gradient that `spoil` then works on.
Function spoilt_square(const std::function<void(Doubles& dx, DType dtype)>& spoil) {
    return with_rule([](const Tensors& x) { return x[0] * x[0]; },
                     [=](const Tensor& dy, const Tensor& x) {
                         Doubles dx = doubles(dy * x * 2);
                         spoil(dx, x.dtype());
                         return like(x, dx);
                     });
}

/// The identity, with a rule that applies `change` to each upstream value.
Function bent_identity(const Scalar& change) {
    return with_rule([](const Tensors& x) { return x[0] * 1; },
                     [=](const Tensor& dy, const Tensor&) { return elementwise(change, change)({dy}); });
}

/// The sine in float32 only: either it refuses float64, or it rounds to float32 in secret.
Function sine32(double factor, bool refuses) {
    return [=](const Tensors& x) {
        if (refuses) x[0].data<float>();
        return elementwise(
            [](double v) { return std::sin(static_cast<float>(v)); },
            [=](double v) { return static_cast<float>(factor) * std::cos(static_cast<float>(v)); })(x);
    };
}

Function logarithm(const Scalar& slope) {
    return elementwise([](double x) { return std::log(x); }, slope);
}
Function exponential(double factor) {
    return elementwise([](double x) { return std::exp(x); }, [=](double x) { return factor * std::exp(x); });
}
Function line(double slope, double offset, double rule) {
    return elementwise([=](double x) { return slope * x + offset; }, [=](double) { return rule; });
}
Function rectifier(double left_slope) {
    return elementwise([](double x) { return std::max(x, 0.0); }, [=](double x) { return x > 0 ? 1 : left_slope; });
}
Function gelu_with(double density_factor) {
    const auto share = [](double x) { return (1 + std::erf(x / std::numbers::sqrt2)) / 2; };
    return elementwise([=](double x) { return x * share(x); },
                       [=](double x) { return share(x) + x * density_factor * std::exp(-x * x / 2); });
}
Function summed(const Function& f) {
    return [=](const Tensors& x) { return mean(f(x)); };
}
Tensor shuffle(const Tensors& x) {
    const std::int64_t side = x[0].size(2);
    return reshape(permute(reshape(x[0], {4, 2, 2, side, side}), {0, 3, 1, 4, 2}), {1, 4, 2 * side, 2 * side});
}

Tensor network(const Tensors& x) { return mean(tanh(linear(relu(linear(x[0], x[1])), x[2]))); }
Tensor centred(const Tensors& x) { return x[0] + x[1] - mean(x[0] + x[1], {0}, true); }

Cases wrong_values() {
    const auto reshaped = [](const Tensor& dy, const Tensor& x) { return reshape(dy, x.shape()); };
    const auto transposed = [](const Tensors& x) { return transpose(x[0]).contiguous(); };
    const auto one_off = [](double factor) {
        const auto at = randint(0, 100'000, {}).item<std::int64_t>();
        return spoilt_square([=](Doubles& dx, DType) { dx[at] *= factor; });
    };
    const auto product = custom_op(
        "planted", [](const Tensors& x) { return x[0] * x[1]; },
        [](const Tensor& dy, const Tensors& x, const Tensor&) { return Tensors{dy * x[1], dy * x[1]}; });
    const auto tail = [](Doubles& dx, DType) { std::fill(dx.end() - std::ssize(dx) % 8, dx.end(), 0); };
    return {
        {"twice too large", sine(2), {randn({5})}},
        {"0.1% off", sine(1.001), {randn({3, 4})}},
        {"0.1% off, large", sine(0.999), {randn({20'000})}},
        {"0.1% off, behind a mean", summed(sine(1.001)), {randn({20'000})}},
        {"a flipped sign in one number", sine(-1), {randn({})}},
        {"all zeros, behind a mean", summed(sine(0)), {randn({5000})}},
        {"one of 100,000 zero", one_off(0), {randn({100'000})}},
        {"one of 100,000 off by 0.1%", one_off(1.001), {randn({100'000})}},
        {"one of 100,000 off by 1%, behind a mean", summed(one_off(1.01)), {rand({100'000}) + 1}},
        {"no tail after the vectors", spoilt_square(tail), {randn({4099})}},
        {"two swapped", spoilt_square([](Doubles& dx, DType) { std::swap(dx[70], dx[71]); }), {randn({3000})}},
        {"shifted",
         spoilt_square([](Doubles& dx, DType) { std::ranges::rotate(dx, dx.begin() + 1); }),
         {randn({40})}},
        {"a shuffle that only reshapes back", with_rule(shuffle, reshaped), {randn({1, 16, 8, 8})}},
        {"the same, large", with_rule(shuffle, reshaped), {randn({1, 16, 40, 40})}},
        {"a transpose that is not undone", with_rule(transposed, reshaped), {randn({6, 6})}},
        {"the other input's rule", product, {randn({7}), randn({7})}},
        {"no gate", rectifier(1), {randn({2000})}},
        {"a leak, all on the kink", rectifier(0.01), {zeros({1})}},
        {"the loser of a tie", window_max(2, 1), {ones({2})}},
        {"the loser of many ties", window_max(4, 1), {ones({4000})}},
        {"straight through a floor",
         elementwise([](double x) { return std::floor(x); }, [](double) { return 1; }),
         {randn({9})}},
        {"a constant with three digits", gelu_with(0.399), {randn({50})}},
        {"a detached factor", [](const Tensors& x) { return x[0] * x[0].detach(); }, {randn({4})}},
        {"a slope of 1e-9", line(1e-9, 0, 1.001e-9), {randn({6})}},
        {"a slope of 1e-9 on top of 1e6", line(1e-9, 1e6, 0), {randn({6})}},
        {"a slope of 1e6", line(1e6, 0, 1.001e6), {randn({3000})}},
        {"values of 1e-9", exponential(1.001), {randn({6}) * 1e-9}},
        {"values of 1e-9, large", exponential(1.001), {randn({3000}) * 1e-9}},
        {"values of 1e6", sine(1.001), {randn({6}) * 1e6}},
        {"values of 1e6, large", sine(1.001), {randn({3000}) * 1e6}},
        {"an epsilon that hurts small values",
         logarithm([](double x) { return 1 / (x + 1e-10); }),
         {spread(1e-9, 1e6, 3000)}},
        {"wrong for large values only",
         logarithm([](double x) { return x > 1e5 ? 0 : 1 / x; }),
         {spread(1e-9, 1e6, 3000)}},
        {"0.1% off in an op that refuses float64", sine32(1.001, true), {randn({20})}},
        {"0.1% off in an op that rounds in secret", sine32(1.001, false), {randn({3000})}},
        {"a rule that is not recorded", sine(), {randn({5})}, GradFault::WrongValue, 2},
    };
}

/// The ELU, whose rule gives `at_zero` there. The right slope is 1.
Function elu_with(double at_zero) {
    return elementwise([](double x) { return x > 0 ? x : std::expm1(x); },
                       [=](double x) { return x == 0 ? at_zero : std::exp(std::min(x, 0.0)); });
}
Function abs_with(double at_zero) {
    return elementwise([](double x) { return std::abs(x); },
                       [=](double x) { return x == 0 ? at_zero : std::copysign(1, x); });
}
Function beside_relu(const Function& f) {
    return [=](const Tensors& x) { return concat({f(x), relu(x[0])}); };
}
/// The largest element. A sole winner gets the gradient, and tied ones get it times their `shares`.
Function max_with(const Doubles& shares) {
    return with_rule([](const Tensors& x) { return max(x[0]); },
                     [=](const Tensor& dy, const Tensor& x) {
                         const Tensor winners = (x == max(x)).to(x.dtype());
                         return dy * winners * (sum(winners).item<double>() > 1 ? like(x, shares) : winners);
                     });
}
Tensor one_zero_among(std::int64_t count) { return concat({randn({count / 3}), zeros({1}), randn({count})}); }

Cases wrong_on_kinks() {
    const Tensor around_zero = floats({-1, 0, 1}, {3});
    const auto in_chain = [](const Tensors& x) { return tanh(max_with({1, 1, 1, 1})({x[0] / 4})); };
    return {
        {"a smooth output beside a kink", beside_relu(elu_with(0)), {around_zero}},
        {"the same, 1% off", beside_relu(elu_with(0.99)), {around_zero}},
        {"the same, large", beside_relu(elu_with(0)), {one_zero_among(3000)}},
        {"a smooth element beside a kink",
         [](const Tensors& x) { return elu_with(0)(x) + relu(x[0] - 1); },
         {around_zero}},
        {"a smooth input beside a kink in one output",
         [](const Tensors& x) { return sum(elu_with(0)(x) + relu(x[0] - 1)); },
         {around_zero}},
        {"a smooth term in the output of a kink",
         [](const Tensors& x) { return elu_with(-1)(x) + relu(x[0]); },
         {around_zero}},
        {"all of four ties", max_with({1, 1, 1, 1}), {ones({4})}},
        {"none of four ties", max_with({0, 0, 0, 0}), {ones({4})}},
        {"shares that add up to 1.1", max_with({0.5, 0.2, 0.2, 0.2}), {ones({4})}},
        {"a negative share", max_with({1, 0.5, -0.5, 0}), {ones({4})}},
        {"all ties, between other ops", in_chain, {ones({4})}},
        {"steeper than either side", abs_with(2), {around_zero}},
        {"the same, large", abs_with(-1.5), {one_zero_among(3000)}},
        {"the same, behind a mean", summed(abs_with(2)), {one_zero_among(30)}},
    };
}

Cases right_on_kinks() {
    const Tensor around_zero = floats({-1, 0, 1}, {3});
    const auto middle_of_three = [](const Tensors& x) { return sum(x[0]) - max(x[0]) - min(x[0]); };
    return {
        {"a smooth output beside a kink", beside_relu(elu_with(1)), {around_zero}},
        {"the same, large", beside_relu(elu_with(1)), {one_zero_among(3000)}},
        {"even shares", max_with({0.25, 0.25, 0.25, 0.25}), {ones({4})}},
        {"uneven shares", max_with({0.7, 0, 0.2, 0.1}), {ones({4})}},
        {"a slope between the sides", abs_with(0.3), {around_zero}},
        {"the slope of one side", abs_with(-1), {around_zero}},
        {"a median of ties", middle_of_three, {ones({3})}},
        {"a kink in a kink", [](const Tensors& x) { return relu(-relu(x[0]) + x[0] * 2); }, {around_zero}},
        {"a length of zero", [](const Tensors& x) { return norm(x[0]); }, {zeros({5})}},
        {"a network at zero", network, {zeros({4, 3}), randn({5, 3}), randn({2, 5})}},
    };
}

Cases wrong_conduct() {
    const auto in_dtype = [](DType only, const std::function<void(Doubles&)>& spoil) {
        return spoilt_square([=](Doubles& dx, DType dtype) { dtype == only ? spoil(dx) : void(); });
    };
    const auto scale_by = [](double factor) {
        return [=](Doubles& dx) { std::ranges::for_each(dx, [=](double& value) { value *= factor; }); };
    };
    const auto identity = [](const Tensors& x) { return x[0] * 1; };
    const auto calls = std::make_shared<int>(0);
    const auto scribble = [](const Tensor& x) { *x.mutable_data<double>() += 1; };
    const auto root = elementwise([](double x) { return std::abs(x); }, [](double x) { return x / std::abs(x); });
    using enum GradFault;
    return {
        {"0.1% off in float32 alone", in_dtype(DType::Float32, scale_by(1.001)), {randn({500})}, WrongInDType},
        {"one element in float32 alone",
         in_dtype(DType::Float32, [](Doubles& dx) { dx[777] = 0; }),
         {rand({50'000}) + 1},
         WrongInDType},
        {"5% off in float16 alone",
         in_dtype(DType::Float16, scale_by(1.05)),
         {randn({50}, DType::Float16)},
         WrongInDType},
        {"20% off in bfloat16 alone",
         in_dtype(DType::BFloat16, scale_by(1.2)),
         {randn({50}, DType::BFloat16)},
         WrongInDType},
        {"0.1% off in float64 alone", in_dtype(f64, scale_by(1.001)), {randn({50})}, WrongValue},
        {"a NaN", spoilt_square([](Doubles& dx, DType) { dx[1234] = nan; }), {randn({5000})}, NotFinite},
        {"a NaN in float32 alone",
         in_dtype(DType::Float32, [](Doubles& dx) { dx[3] = nan; }),
         {randn({8})},
         NotFinite},
        {"zero over zero on the kink", root, {floats({1, 0}, {2})}, NotFinite},
        {"outside the domain", logarithm([](double x) { return 1 / x; }), {floats({1, -1}, {2})}, NotFinite},
        {"a last bit that varies",
         spoilt_square([=](Doubles& dx, DType) { dx[0] *= 1 + 1e-15 * (++*calls % 3); }),
         {randn({5}, f64)},
         NotRepeatable},
        {"noise",
         with_rule(identity, [](const Tensor& dy, const Tensor&) { return dy + randn(dy.shape(), f64) * 1e-9; }),
         {randn({5}, f64)},
         NotRepeatable},
        {"a forward pass that varies",
         [=](const Tensors& x) { return x[0] + ++*calls; },
         {randn({5})},
         NotRepeatable},
        {"the upstream gradient ignored", bent_identity([](double) { return 1; }), {randn({})}, NotLinear},
        {"its size alone", bent_identity([](double dy) { return std::abs(dy); }), {randn({9})}, NotLinear},
        {"clipped at 100",
         bent_identity([](double dy) { return std::clamp(dy, -100.0, 100.0); }),
         {randn({9})},
         NotLinear},
        {"small ones dropped",
         bent_identity([](double dy) { return std::abs(dy) < 1e-4 ? 0 : dy; }),
         {randn({9})},
         NotLinear},
        {"the forward pass writes its input",
         with_rule([=](const Tensors& x) { return scribble(x[0]), x[0] * 1; },
                   [](const Tensor& dy, const Tensor&) { return dy; }),
         {randn({5}, f64)},
         ChangedInput},
        {"the rule writes its input",
         with_rule(identity, [=](const Tensor& dy, const Tensor& x) { return scribble(x), dy; }),
         {randn({5}, f64)},
         ChangedInput},
        {"the rule writes its upstream gradient",
         with_rule([](const Tensors& x) { return x[0] * 2; },
                   [](const Tensor& dy, const Tensor&) { return dy.copy_from(dy * 2); }),
         {randn({5})},
         ChangedInput},
        {"the wrong shape",
         with_rule(identity, [](const Tensor& dy, const Tensor&) { return sum(dy); }),
         {randn({5})},
         BackwardFailed},
        {"no rule", custom_op("planted", identity, nullptr), {randn({5})}, BackwardFailed},
        {"nothing but noise",
         elementwise([](double x) { return std::sin(1e30 * x); }, [](double) { return 0; }),
         {randn({9})},
         Unverified},
    };
}

Cases right_rules() {
    const auto first = [](const Tensors& x) { return x[0]; };
    const auto squash = [](const Tensors& x) { return tanh(x[0]); };
    const auto cube = [](const Tensors& x) { return x[0] * x[0] * x[0]; };
    const auto log = logarithm([](double x) { return 1 / x; });
    const auto floor = elementwise([](double x) { return std::floor(x); }, [](double) { return 0; });
    const auto versine =
        elementwise([](double x) { return 1 - std::cos(x); }, [](double x) { return std::sin(x); });
    const auto power =
        elementwise([](double x) { return x * std::sqrt(x); }, [](double x) { return 1.5 * std::sqrt(x); });
    const auto layers = [](DType dtype) {
        return Tensors{randn({64, 30}, dtype), randn({80, 30}, dtype) / 5, randn({3, 80}, dtype) / 9};
    };
    const double inf = std::numeric_limits<double>::infinity();
    return {
        {"the identity", first, {floats({3, 100}, {2})}},
        {"a constant", [](const Tensors&) { return ones({3}); }, {randn({4})}},
        {"an unused input", first, {randn({3}), randn({3000})}},
        {"a tie", window_max(2), {floats({2, 2}, {2})}},
        {"almost a tie", window_max(2), {from_vector({2.0, 2 - 5e-7}, {2})}},
        {"many ties", window_max(4), {randint(0, 3, {8000}, DType::Float32)}},
        {"many ties, behind a mean", summed(window_max(4)), {randint(0, 3, {8000}, DType::Float32)}},
        {"all on the kink", rectifier(0), {zeros({30})}},
        {"kinks at 1e-9", rectifier(0), {randn({3000}) * 1e-9}},
        {"many kinks, behind a mean", summed(rectifier(0)), {randn({50'000})}},
        {"on jumps", floor, {floats({0, 1, -3, 2.5}, {4})}},
        {"jumps at 1e6", floor, {randn({20}, f64) * 1e6}},
        {"a sawtooth at 1e6", [=](const Tensors& x) { return x[0] - floor(x); }, {randn({20}, f64) * 1e6}},
        {"the edge of the domain", power, {floats({0, 0, 0, 0, 1}, {5})}},
        {"values of 1e-9", exponential(1), {randn({3000}) * 1e-9}},
        {"a cube at 1e-9", cube, {randn({20}) * 1e-9}},
        {"a cube at 1e6", cube, {randn({3000}) * 1e6}},
        {"waves at 1e6", sine(), {randn({20}) * 1e6}},
        {"many waves at 1e6", sine(), {randn({3000}) * 1e6}},
        {"short waves", [](const Tensors& x) { return sine()({x[0] * 1e6}); }, {randn({20}, f64)}},
        {"all scales at once", log, {spread(1e-9, 1e6, 30, DType::Float32)}},
        {"all scales at once, large", log, {spread(1e-9, 1e6, 5000)}},
        {"all scales at once, behind a mean", summed(log), {spread(1e-9, 1e6, 5000)}},
        {"slopes of all scales", exponential(1), {randn({3000}) * 8}},
        {"a slope of 1e-9 on top of 1e6", line(1e-9, 1e6, 1e-9), {randn({6})}},
        {"an offset that comes and goes", [](const Tensors& x) { return x[0] + 1e6 - 1e6; }, {randn({40})}},
        {"cancellation", versine, {spread(1e-9, 1, 40)}},
        {"saturation", squash, {randn({100}) * 30}},
        {"saturation everywhere", squash, {rand({3000}) * 3 + 5}},
        {"a tail that rounds to zero", gelu_with(0.3989422804014327), {randn({100}, f64) * 5}},
        {"a constant with float32's digits", gelu_with(0.39894228F), {randn({30'000})}},
        {"a gradient that cancels", centred, {randn({9, 4}), randn({4})}},
        {"a gradient that cancels, large", centred, {randn({9, 900}), randn({900})}},
        {"nothing but cancellation", [](const Tensors& x) { return sum(centred(x)); }, {randn({9, 4}), randn({4})}},
        {"an op that refuses float64", sine32(1, true), {randn({40})}},
        {"an op that rounds in secret", sine32(1, false), {randn({3000})}},
        {"the same, beside an exact path",
         [](const Tensors& x) { return sine32(1, false)(x) + x[0] * x[0]; },
         {randn({60})}},
        {"a detour through float16", [](const Tensors& x) { return tanh(x[0].to(DType::Float16)); }, {randn({20})}},
        {"infinite inputs", exponential(1), {from_vector({-inf, 0.5, 1.0}, {3})}},
        {"random numbers", [](const Tensors& x) { return x[0] * rand(x[0].shape(), x[0].dtype()); }, {randn({9})}},
        {"a network", network, layers(DType::Float32), {}, 2},
        {"a network in float16", network, layers(DType::Float16)},
        {"a network in bfloat16", network, layers(DType::BFloat16)},
    };
}

}  // namespace

TEST_CASE("every wrong rule fails, for its own fault") {
    for_each_seed([](std::uint64_t seed) {
        for (const Cases& cases : {wrong_values(), wrong_on_kinks(), wrong_conduct()}) {
            for (const Case& c : cases) {
                INFO(c.name);
                CHECK_THAT(check_grad(c.function, c.inputs, {.order = c.order, .survey = 4, .seed = seed}),
                           FailsWith(c.fault));
            }
        }
    });
}

TEST_CASE("right rules pass, however awkward") {
    for_each_seed([](std::uint64_t seed) {
        for (const Cases& cases : {right_rules(), right_on_kinks()}) {
            for (const Case& c : cases) {
                INFO(c.name);
                CHECK_THAT(check_grad(c.function, c.inputs, {.order = c.order, .seed = seed}), Passes());
            }
        }
    });
}
