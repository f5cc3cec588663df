// What ops submit, how it is recorded, and which calls skip the planner.
#include <optional>
#include <set>

#include "support/calls.hpp"
#include "support/testing.hpp"
#include "tilegrad/framework/record/call_queue.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
using detail::CallRecorder;
using detail::RecordedCall;
namespace primitive = detail::primitive;

namespace {

/// Notes whether the CPU takes each call for small work.
struct SmallWorkCount final : detail::Backend {
    bool supports(const detail::Call& call) const override {
        ++(detail::cpu_backend.is_small(call) ? small : planned);
        return false;
    }
    void run(const detail::Call& /*call*/) const override { FAIL("it supports nothing"); }

    mutable int small = 0;
    mutable int planned = 0;
};

}  // namespace

TEST_CASE("a convolution is one call each way, whatever the back end makes of it") {
    const Tensor x = randn({4, 8, 16, 16}).to(Layout::ChannelsLast).set_requires_grad();
    const Tensor weight = randn({12, 8, 3, 3}).set_requires_grad();
    const auto calls = submitted<primitive::Conv>([&] {
        Tape tape;
        tape.backward(sum(conv(x, weight, {}, {.padding = {1}})));
    });
    using Pass = primitive::Conv::Pass;
    REQUIRE(calls.size() == 3);
    const auto conv_at = [&](int i) { return std::get<primitive::Conv>(calls[i].primitive); };
    CHECK(conv_at(0).pass == Pass::Forward);
    CHECK(conv_at(0).geometry.window[1].pad_begin == 1);
    CHECK(calls[0].shapes == std::vector<Shape>{x.shape(), weight.shape(), {}, {4, 12, 16, 16}});
    // Winograd's method: it packs the weights, transforms them, and convolves.
    CHECK(calls[0].launches == 3);
    CHECK(conv_at(1).pass == Pass::WeightGradient);
    CHECK(conv_at(2).pass == Pass::InputGradient);
}

TEST_CASE("each family of ops submits its primitive") {
    const Tensor x = randn({2, 4, 6, 6});
    const Tensor index = arange(2);
    CHECK(submitted<primitive::Map>([&] { gelu(x); }).size() == 1);
    CHECK(submitted<primitive::Copy>([&] { flip(pixel_shuffle(x, 2), {1}); }).size() == 2);
    CHECK(submitted<primitive::Fill>([&] { rand({3}); }).size() == 1);
    CHECK(submitted<primitive::Reduce>([&] { sum(x); }).size() == 1);
    CHECK(submitted<primitive::Lines>([&] { cumsum(softmax(x, 1), 2); }).size() == 2);
    CHECK(submitted<primitive::Normalize>([&] { group_norm(x, 2); }).size() == 1);
    CHECK(submitted<primitive::Index>([&] { index_select(x, 1, index); }).size() == 1);
    CHECK(submitted<primitive::Matmul>([&] { matmul(x, x); }).size() == 1);
    CHECK(submitted<primitive::Attention>([&] { scaled_dot_product_attention(x, x, x); }).size() == 1);
    CHECK(submitted<primitive::Pool>([&] { max_pool(x, {.kernel = {2}}); }).size() == 1);
    CHECK(submitted<primitive::Resample>([&] { interpolate(x, {.size = {9, 5}}); }).size() == 1);
    CHECK(submitted<primitive::Check>([&] { floor_divide(index, ones_like(index)); }).size() == 1);
    CHECK(submitted<primitive::Host>([&] { launch({.name = "mine"}, [](const Block&) {}); }).size() == 1);
}

TEST_CASE(
    "no op's own call is a closure, but for Eigen's work, the check of pooling indices and the random state") {
    struct Names : CallRecorder {
        Names() : CallRecorder(Mode::Watch) {}
        void record(RecordedCall& call) override {
            if (std::holds_alternative<primitive::Host>(call.primitive)) found.insert(call.name);
        }
        std::set<std::string> found;
    } names;
    for (const RegisteredOp& op : registered_ops()) {
        for (const Sample& sample : op.samples()) sample.function(sample.inputs);
    }
    CHECK(names.found == std::set<std::string>{"cholesky", "eigh", "inv", "qr", "rfft", "slogdet", "solve",
                                               "solve_triangular", "svd", "max_unpool", "random_key"});
}

TEST_CASE("small work skips the planner, and has the bits that the planner gives") {
    const Tensor a = randn({5, 7});
    const Tensor b = randn({7, 3});
    const auto small_work = [&] {
        return sum(matmul(tanh(a), b).to(DType::Float64) + ones({5, 3}, DType::Float64), {0});
    };
    const auto counts_for = [](const DeviceOptions& options, const std::function<void()>& action) {
        const SmallWorkCount count;
        const DeviceScope scope(Device(options, count));
        action();
        return std::pair(count.small, count.planned);
    };
    CHECK(counts_for({}, small_work) == std::pair(6, 0));
    CHECK(counts_for({.isolated = true}, small_work).first == 0);
    CHECK(counts_for({}, [] { relu(zeros({1 << 16})); }).first == 0);

    const Tensor at_once = small_work();
    Watcher planned;
    CHECK(same_bits(small_work(), at_once));
    CHECK(planned.calls.size() == 6);
}

TEST_CASE("a queue runs its calls only when told, and in their order") {
    const std::int64_t length = GENERATE(3, 100'000);
    const bool is_watched = GENERATE(false, true);
    const Tensor x = zeros({length});
    const Tensor y = zeros({length});
    std::optional<Watcher> watcher;
    if (is_watched) watcher.emplace();
    {
        detail::CallQueue dropped(1);
        x.fill(9);
    }
    detail::CallQueue queue(3);
    x.fill(1);
    y.copy_from(x);
    x.fill(2);
    CHECK(x[0].item<float>() == 0);
    CHECK((!is_watched || watcher->calls.empty()));
    queue.run();
    CHECK((!is_watched || watcher->calls.size() == 3));
    CHECK(same_bits(x, full({length}, 2)));
    CHECK(same_bits(y, ones({length})));
}

TEST_CASE("what a kernel submits is a call of its own, under a recorder too") {
    const Tensor weight = ones({2}).set_requires_grad();
    optim::SGD optimizer({weight}, {.lr = 0.5});
    weight.set_grad(ones({2}));
    const auto updates = submitted<primitive::Update>(
        [&] { launch({.name = "outer"}, [&](const Block& /*block*/) { optimizer.step(); }); });
    CHECK(updates.size() == 1);
    CHECK(has_values(weight, {0.5, 0.5}));
}

TEST_CASE("in a program, the temporaries of one call share memory") {
    // Each of the 16 phases of the stride packs its own sixteenth of the weight.
    const Tensor weight = randn({128, 128, 4, 4});
    const auto function = [&](const NamedTensors& inputs) {
        return NamedTensors{{"y", conv_transpose(inputs.at("x"), weight, {}, {.stride = {4}})}};
    };
    const Program program({{"x", {{1, 128, 2, 2}}}}, function, {.passes = {.hoist = false}});
    CHECK(program.kernel_count() >= 32);
    CHECK(program.arena_bytes() < weight.numel() * sizeof(float) / 4);
}

TEST_CASE("the gradients of many slices of one tensor are added where they belong") {
    const Tensor x = zeros({3, 20}).set_requires_grad();
    Tape tape;
    Tensor total = sum(slice(x, 1, 0, 20, 2));
    for (int i = 0; i < 20; ++i) total = total + sum(select(x, 1, i)) * i;
    const auto fills = submitted<primitive::Fill>([&] { tape.backward(total); });
    CHECK(std::ranges::count(fills, x.shape(), [](const auto& call) { return call.shapes.back(); }) == 1);
    CHECK(close(x.grad(), broadcast_to(arange(20) + 1 - remainder(arange(20), 2), {3, 20}), 0));
}

TEST_CASE("an in-place ReLU6 writes over a temporary, and over nothing else") {
    nn::ReLU6 layer(/*inplace=*/true);
    const Tensor x = floats({-1, 0, 2, 6, 7}, {5}).set_requires_grad();
    const Tensor held = x.detach().clone();
    CHECK(has_values(layer(held), {0, 0, 2, 6, 6}));
    CHECK(same_bits(held, x));
    Tape tape;
    Tensor temporary = x * 1;
    const void* memory = temporary.body().data;
    const Tensor y = layer(std::move(temporary));
    CHECK(y.body().data == memory);
    tape.backward(sum(y));
    CHECK(has_values(x.grad(), {0, 0, 1, 0, 0}));
}
