// What check_grad reports, and what it leaves alone.
#include <fstream>
#include <sstream>

#include "autograd/host_ops.hpp"
#include "support/testing.hpp"
#include "tilegrad/catch2.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

bool says(const GradReport& report, const std::string& part) {
    return to_string(report).find(part) != std::string::npos;
}

/// Three times the input, with a right gradient that `spoil` then works on.
Function spoilt(const std::function<void(Doubles&)>& spoil) {
    return custom_op(
        "spoilt", [](const Tensors& x) { return x[0] * 3; },
        [=](const Tensor& dy, const Tensors& x, const Tensor&) {
            Doubles dx = doubles(dy * 3);
            spoil(dx);
            return Tensors{like(x[0], dx)};
        });
}

/// Wrong in the first and last column of rows of `width`.
Function wrong_at_sides(std::size_t width) {
    return spoilt([=](Doubles& dx) {
        for (std::size_t row = 0; row < dx.size(); row += width) {
            dx[row] += dx[row + 1];
            dx[row + width - 1] += dx[row + width - 2];
        }
    });
}

struct Net : nn::Module {
    TILEGRAD_CHILD(hidden, nn::Linear(3, 4));
    TILEGRAD_CHILD(norm, nn::BatchNorm1d(4));
    TILEGRAD_CHILD(drop, nn::Dropout(0.3));
    TILEGRAD_CHILD(head, nn::Linear(4, 2));
    Function activation = [](const Tensors& x) { return tanh(x[0]); };

    Tensor forward(Tensor x) override { return head(drop(activation({norm(hidden(x))}))); }
};

}  // namespace

TEST_CASE("the report names the worst element, with both values") {
    manual_seed(0);
    const std::int64_t rows = GENERATE(2, 2000);
    const auto report =
        check_grad(spoilt([](Doubles& dx) { dx[57] *= 0.5; }), {randn({rows, 50})}, {.names = {"image"}});
    INFO(report);
    const InputReport& input = report.inputs.at(0);
    CHECK_FALSE(report.passed());
    CHECK(input.full_jacobian == (rows == 2));
    CHECK(input.worst->index == Ints{1, 7});
    CHECK(input.worst->output_index == Ints{1, 7});
    CHECK(input.worst->backward == 1.5);
    CHECK(std::abs(input.worst->expected - 3) < 1e-9);
    CHECK(input.wrong == 1);
    CHECK(input.patterns.empty());
    CHECK(says(report, "image, float32"));
    CHECK(says(report, "worst element [1, 7], for output 0 at [1, 7]: backward 1.5, expected 3 "));
}

TEST_CASE("the report gives the likely cause") {
    manual_seed(0);
    const std::int64_t side = GENERATE(8, 100);
    const Tensor x = randn({2, side, side});
    const auto patterns = [&](const Function& function) { return check_grad(function, {x}).inputs[0].patterns; };
    using enum GradPattern;
    CHECK(patterns(sine(-1)) == std::vector{FlippedSign});
    const InputReport flipped = check_grad(sine(-1), {x}).inputs[0];
    CHECK((flipped.shows(FlippedSign) && !flipped.shows(Zeros)));
    CHECK(patterns(sine(0)) == std::vector{Zeros});
    CHECK(patterns(spoilt([](Doubles& dx) { std::ranges::reverse(dx); })) == std::vector{WrongPlaces});
    CHECK(patterns(wrong_at_sides(side)) == std::vector{OnlyAtBorders});
    CHECK(patterns(elementwise([](double v) { return std::sin(v); }, [](double v) { return v; })).empty());

    const auto scaled = check_grad(sine(0.25), {x});
    CHECK(scaled.inputs[0].patterns == std::vector{ConstantFactor});
    CHECK(says(scaled, "0.25 times"));
}

TEST_CASE("the report names the first op whose rule is wrong") {
    const auto chain = [](const Tensors& x) {
        return sum(sine(3, "later")({tanh(sine(2, "earlier")({sine(1, "innocent")(x) * x[0]}))}));
    };
    CHECK(check_grad(chain, {randn({6})}).wrong_op == "earlier");

    const auto second =
        check_grad([](const Tensors& x) { return sine()({tanh(x[0])}); }, {randn({3})}, {.order = 2});
    CHECK(second.wrong_op == "sine");
    CHECK(second.inputs.at(0).passed);
    CHECK(says(second, "at order 2"));

    const auto hidden = check_grad([](const Tensors& x) { return x[0] * tanh(x[0]).detach(); }, {randn({3})});
    CHECK(hidden.wrong_op.empty());
    CHECK(says(hidden, "detach()"));
}

TEST_CASE("a tie passes, and is reported") {
    const auto pool = [](const Tensors& x) { return max_pool(x[0], {.kernel = {2}}); };
    const double gap = GENERATE(0.0, 5e-7);
    const DType dtype = GENERATE(DType::Float32, DType::Float64);
    const auto report = check_grad(pool, {from_vector({2.0, 2 - gap}, {1, 1, 2}).to(dtype)});
    CHECK_THAT(report, Passes());
    CHECK(report.kink);
    CHECK(says(report, "kink"));
    CHECK_FALSE(check_grad(pool, {floats({2, 1}, {1, 1, 2})}).kink);
}

TEST_CASE("a rule that gives every tie the whole gradient is named as no subgradient") {
    const Function greedy = custom_op(
        "greedy_max", [](const Tensors& x) { return max(x[0]); },
        [](const Tensor& dy, const Tensors& x, const Tensor& y) {
            return Tensors{dy * (x[0] == y).to(y.dtype())};
        });
    const auto report = check_grad(greedy, {ones({4})});
    INFO(report);
    CHECK(report.wrong_op == "greedy_max");
    CHECK(says(report, "no subgradient: when all elements rise together, it gives a slope of 4"));
}

TEST_CASE("kinks that cancel are named, and detach is not blamed") {
    const auto softplus = [](const Tensors& x) { return relu(x[0]) + log1p(exp(-abs(x[0]))); };
    const auto report = check_grad(softplus, {GENERATE(zeros({1}), floats({-1, 0, 1}, {3}))});
    INFO(report);
    CHECK_THAT(report, FailsWith(GradFault::WrongValue));
    CHECK((says(report, "the kinks of relu and abs cancel") || says(report, "the kinks of abs and relu cancel")));
    CHECK_FALSE(says(report, "detach"));

    const auto hidden = check_grad([](const Tensors& x) { return relu(x[0]) + x[0].detach(); }, {zeros({1})});
    CHECK(says(hidden, "detach()"));
}

TEST_CASE("an op that exists only in float32 is checked at that precision") {
    const auto narrow = [](const Tensors& x) {
        x[0].data<float>();
        return tanh(x[0]);
    };
    const auto report = check_grad(narrow, {randn({10})});
    CHECK_THAT(report, Passes());
    CHECK(report.precision == DType::Float32);
    CHECK(says(report, "differences in float32"));
    CHECK(check_grad([](const Tensors& x) { return tanh(x[0]); }, {randn({10})}, {.order = 2}).precision ==
          DType::Float64);
}

TEST_CASE("several outputs, integer inputs, undefined tensors and skipped inputs") {
    const auto function = [](double factor) {
        return [=](const Tensors& x) { return Tensors{x[1], x[0] * x[1] + x[3].detach(), sine(factor)({x[0]})}; };
    };
    const Tensors inputs = {randn({4}), arange(4), Tensor(), randn({4})};
    const auto right = check_grad(function(1), inputs, {.skip = {3}});
    CHECK_THAT(right, Passes());
    CHECK(right.inputs.size() == 1);
    CHECK_FALSE(check_grad(function(1), inputs).inputs.at(1).passed);
    CHECK(check_grad(function(2), inputs, {.skip = {3}}).inputs[0].worst->output == 2);
}

TEST_CASE("the function sees the inputs' strides") {
    const auto careless = custom_op(
        "careless", [](const Tensors& x) { return x[0] * x[0]; },
        [](const Tensor& dy, const Tensors& x, const Tensor&) {
            const Tensor as_if_contiguous = from_buffer(x[0].body().data, x[0].shape(), x[0].dtype());
            return Tensors{dy * as_if_contiguous * 2};
        });
    const Tensor x = randn({2, 3, 4});
    CHECK_THAT(check_grad(careless, {x}), Passes());
    CHECK_FALSE(check_grad(careless, {x.to(Layout::ChannelsLast)}));
    CHECK_FALSE(check_grad(careless, {strided_copy(x)}));
}

TEST_CASE("a module's parameters are checked, and everything is left as it was") {
    manual_seed(3);
    Net net;
    Tensor x = randn({5, 3}).set_requires_grad();
    NamedTensors before = net.state_dict();
    for (auto& [name, tensor] : before) tensor = tensor.detach().clone();
    net.head.weight.set_grad(ones({2, 4}));
    Tape tape;
    const Tensor loss = sum(x * net.hidden.weight[0]);
    const RandomState random = random_state();
    const std::size_t recorded = tape.size();

    const auto report = check_grad(net, x, {.order = 2});
    CHECK_THAT(report, Passes());
    CHECK(std::ranges::count(report.inputs, 1, &InputReport::order) == 7);
    CHECK(says(report, "hidden.weight"));
    net.activation = sine(1.01, "activation");
    const auto wrong = check_grad(net, x);
    CHECK(wrong.wrong_op == "activation");
    for (const InputReport& input : wrong.inputs) {
        if (input.name.ends_with("weight")) CHECK(input.passed == input.name.starts_with("head"));
    }

    CHECK(random_state() == random);
    for (const auto& [name, tensor] : net.state_dict()) CHECK(same_bits(tensor, before.at(name)));
    CHECK(same_bits(net.head.weight.grad(), ones({2, 4})));
    CHECK_FALSE(x.grad().defined());
    CHECK(tape.size() == recorded);
    tape.backward(loss);
    CHECK(close(net.hidden.weight.grad()[0], sum(x, {0})));
}

TEST_CASE("it does not pass for lack of something to check") {
    const auto first = [](const Tensors& x) { return x[0]; };
    CHECK_THAT(check_grad(first, {arange(3)}), FailsWith(GradFault::Unverified));
    CHECK_THAT(check_grad([](const Tensors& x) { return x[0].to(DType::Int64); }, {randn({3})}),
               FailsWith(GradFault::Unverified));
    CHECK_THAT(check_grad([](const Tensors& x) { return x[0] / 0.0; }, {ones({3})}),
               FailsWith(GradFault::NotFinite));
    CHECK(says(check_grad(first, {zeros({0, 3})}), "no elements"));
}

TEST_CASE("the options loosen what they name") {
    const Tensors x = {randn({8}, DType::Float64)};
    CHECK_THAT(check_grad(sine(1.001), x, {.tolerance = 0.002}), Passes());
    CHECK_THAT(check_grad(sine(), x, {.step = 1e-3}), Passes());
    CHECK_THAT(check_grad(sine(1.001), x, {.step = 1e-3}), FailsWith(GradFault::WrongValue));
    int calls = 0;
    const Function jittery = spoilt([&](Doubles& dx) { dx[0] *= 1 + 1e-12 * (++calls % 2); });
    CHECK_THAT(check_grad(jittery, x), FailsWith(GradFault::NotRepeatable));
    CHECK_THAT(check_grad(jittery, x, {.repeat_tolerance = 1e-10}), Passes());
}

TEST_CASE("bad calls are errors") {
    const Tensors x = {randn({2})};
    CHECK_FAILS(check_grad(Function(), x), "check_grad", "empty");
    CHECK_FAILS(check_grad(sine(), x, {.order = 0}), "order is 0");
    CHECK_FAILS(check_grad(sine(), x, {.skip = {1}}), "skip names input 1");
    CHECK_FAILS(check_grad(sine(), x, {.names = {"a", "b"}}), "2 names for 1");
    CHECK_FAILS(check_grad(sine(), x, {.tolerance = -1}), "tolerance");
    CHECK_FAILS(check_grad([](const Tensors& in) { return reshape(in[0], {3}); }, x), "reshape");
}

TEST_CASE("the picture has a red cell for each wrong element") {
    const TemporaryFolder folder;
    const auto report = check_grad(wrong_at_sides(5), {randn({2, 3, 5})}, {.names = {"<x>"}});
    report.write_picture(folder / "errors.svg");
    std::stringstream file;
    file << std::ifstream(folder / "errors.svg").rdbuf();
    const std::string svg = file.str();
    int red_cells = 0;
    for (auto at = svg.find("hsl("); at != std::string::npos; at = svg.find("hsl(", at + 1)) ++red_cells;
    CHECK(red_cells == 12);
    CHECK(svg.find("&lt;x&gt;") != std::string::npos);
    CHECK_FAILS(report.write_picture(folder / "missing" / "errors.svg"), "cannot write");
}
