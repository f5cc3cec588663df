#include "tilegrad/nn/module.hpp"

#include <cmath>

#include "support/testing.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

struct Net : nn::Module {
    Tensor& gain = add_parameter("gain", ones({}));
    Tensor& offset = add_buffer("offset", zeros({2}), nn::Persistence::None);
    TILEGRAD_CHILD(body, nn::Sequential(nn::Linear(3, 4), nn::BatchNorm1d(4), nn::ReLU(), nn::Dropout(0.5)));
    TILEGRAD_CHILD(head, nn::Linear(4, 2, {.bias = false}));

    Tensor forward(Tensor x) override { return head(body(x)) * gain + offset; }
};

struct Tied : nn::Module {
    TILEGRAD_CHILD(first, nn::Linear(2, 2, {.bias = false}));
    TILEGRAD_CHILD(second, nn::Linear(2, 2, {.bias = false}));

    Tied() { second.weight = first.weight; }
    Tensor forward(Tensor x) override { return second(first(x)); }
};

std::string keys_of(const NamedTensors& tensors) {
    std::string keys;
    for (const auto& [key, tensor] : tensors) keys += (keys.empty() ? "" : " ") + key;
    return keys;
}

void backward_through(nn::Module& model, const Tensor& x) {
    Tape tape;
    tape.backward(sum(square(model(x))));
}

double variance(const Tensor& x) { return var(x.detach()).item<double>(); }

}  // namespace

TEST_CASE("tensors are listed under their paths, and survive a move") {
    Net first;
    Net net = std::move(first);
    CHECK(keys_of(net.named_parameters()) ==
          "body.0.bias body.0.weight body.1.bias body.1.weight gain head.weight");
    CHECK(keys_of(net.named_buffers()) ==
          "body.1.num_batches_tracked body.1.running_mean body.1.running_var offset");
    CHECK(net.state_dict().size() == 9);
    CHECK(!net.state_dict().contains("offset"));
    CHECK(net.parameters().front().rank() == 0);
    CHECK(net.parameters().back().shape() == Shape{2, 4});
    backward_through(net, randn({5, 3}));
    for (const Tensor& parameter : net.parameters()) CHECK(parameter.grad().defined());
    net.zero_grad();
    for (const Tensor& parameter : net.parameters()) CHECK(!parameter.grad().defined());
}

TEST_CASE("a shared parameter is trained once, saved under both names, and stays shared in another dtype") {
    Tied tied;
    CHECK(tied.parameters().size() == 1);
    CHECK(keys_of(tied.state_dict()) == "first.weight second.weight");
    const Tensor held = tied.first.weight;
    tied.to(DType::Float64);
    CHECK(held.dtype() == DType::Float64);
    held.copy_from(floats({2, 0, 0, 3}, {2, 2}));
    CHECK(has_values(tied(ones({1, 2}, DType::Float64)), {4, 9}));
}

TEST_CASE("a state loads by name and converts its dtype") {
    Net source;
    Net target;
    source(randn({8, 3}));
    source.eval();
    target.eval();
    NamedTensors state = source.state_dict();
    state["gain"] = state["gain"].to(DType::Float16);
    state.erase("body.1.num_batches_tracked");
    CHECK(target.load_state_dict(state).empty());
    const Tensor x = randn({4, 3});
    CHECK(same_bits(target(x), source(x)));
}

TEST_CASE("a mismatch lists every key at fault and changes nothing") {
    Net net;
    const Tensor before = net.head.weight.clone();
    NamedTensors state = Net().state_dict();
    state.erase("gain");
    state.erase("body.0.bias");
    state["tail.weight"] = ones({1});
    CHECK_FAILS(net.load_state_dict(state), "missing: gain", "missing: body.0.bias", "extra: tail.weight");
    NamedTensors misshapen = state;
    misshapen["body.0.weight"] = ones({3, 4});
    CHECK_FAILS(net.load_state_dict(misshapen, {.strict = false}), "body.0.weight is (3, 4), expected (4, 3)");
    CHECK(same_bits(net.head.weight, before));

    const StateMismatch left_out = net.load_state_dict(state, {.strict = false});
    CHECK(left_out.missing == std::vector<std::string>{"body.0.bias", "gain"});
    CHECK(left_out.extra == std::vector<std::string>{"tail.weight"});
    CHECK(same_bits(net.head.weight, state["head.weight"]));
}

TEST_CASE("modes reach every layer") {
    manual_seed(1);
    Net net;
    const Tensor x = randn({16, 3});
    const Tensor count = net.named_buffers().at("body.1.num_batches_tracked");
    CHECK(!close(net(x), net(x)));
    net.eval();
    CHECK(same_bits(net(x), net(x)));
    CHECK(count.item<int>() == 2);
}

TEST_CASE("frozen parameters get no gradient and no update") {
    Net net;
    optim::AdamW optimizer(net.parameters(), {.lr = 0.1});
    const Tensor weight = net.body[0].parameters()[0];
    const Tensor before = weight.clone();
    net.body.freeze();
    CHECK(net.trainable_parameters().size() == 2);
    backward_through(net, randn({8, 3}));
    optimizer.step();
    CHECK(same_bits(weight, before));
    CHECK(net.gain.item<float>() != 1);
    net.unfreeze();
    backward_through(net, randn({8, 3}));
    optimizer.step();
    CHECK(!same_bits(weight, before));
}

TEST_CASE("the summary counts parameters, shows shapes and disturbs nothing") {
    Net net;
    net.body[3].eval();
    net.head.freeze();
    CHECK(nn::summary(net, randn({7, 3})) == R"(Layer                  Output  Parameters
Net                    (7, 2)          33
  body: Sequential     (7, 4)          24
    0: Linear(3, 4)    (7, 4)          16
    1: BatchNorm1d(4)  (7, 4)           8
    2: ReLU            (7, 4)           -
    3: Dropout(0.5)    (7, 4)           -
  head: Linear(4, 2)   (7, 2)           8
33 parameters: 25 trainable, 8 frozen
)");
    CHECK((net.is_training() && net.body[1].is_training() && !net.body[3].is_training()));
    CHECK(has_values(net.named_buffers().at("body.1.running_var"), {1, 1, 1, 1}));
    CHECK(nn::summary(nn::Linear(1000, 1234)).ends_with("1,235,234 parameters: 1,235,234 trainable, 0 frozen\n"));
}

TEST_CASE("Sequential takes functions and named layers") {
    nn::Sequential model([](const Tensor& x) { return x + 1; }, nn::Identity());
    model.push_back("last", nn::PReLU(1, 0.5));
    CHECK(has_values(model(floats({-3, 1}, {1, 2})), {-1, 2}));
    CHECK(keys_of(model.state_dict()) == "last.weight");
    CHECK(model[-1].describe() == "PReLU");
    CHECK_FAILS(model[3], "no child 3 among 3");
    CHECK_FAILS(model.push_back("last", nn::ReLU()), "'last' is already taken");

    const nn::ModuleList<nn::Linear> stack(2, 3, 3);
    CHECK(!close(stack[0].weight, stack[1].weight));
}

TEST_CASE("an error names the layer that it came from, and keeps a user's own type") {
    Net net;
    CHECK_FAILS(net(randn({2, 5})), "linear", "[in body.0: Linear(3, 4)]");
    struct Mine : Error {
        using Error::Error;
    };
    nn::Sequential throwing([](const Tensor&) -> Tensor { throw Mine("mine"); });
    CHECK_THROWS_AS(throwing(ones({})), Mine);
    struct Unfinished : nn::Module {};
    CHECK_FAILS(Unfinished()(ones({})), "Unfinished", "Tensor forward(Tensor x) override");
}

TEST_CASE("layers refuse what cannot work") {
    CHECK_FAILS(nn::Linear(0, 3), "Linear", "in is 0");
    CHECK_FAILS(nn::Conv2d(4, 6, 3, {.groups = 4}), "Conv2d", "4 groups do not divide");
    CHECK_FAILS(nn::Conv2d(4, 6, {3, 3, 3}), "Conv2d", "kernel");
    CHECK_FAILS(nn::Conv2d(3, 6, 3)(ones({3, 8, 8})), "(N, C, H, W)", "unsqueeze");
    CHECK_FAILS(nn::MaxPool2d(2)(ones({3, 8, 8})), "MaxPool2d", "unsqueeze");
    CHECK_FAILS(nn::BatchNorm2d(3)(ones({2, 8, 8, 3})), "expected 3 channels on axis 1");
    CHECK_FAILS(nn::GroupNorm(3, 8), "3 groups do not divide 8 channels");
    CHECK_FAILS(nn::Dropout(1.5), "1.5");
    CHECK_FAILS(nn::Embedding(4, 2, {.padding_index = 4}), "padding_index is 4");
    CHECK_FAILS(nn::MultiheadAttention(10, 4), "4 heads do not divide 10");
    const Tensor x = randn({5, 2, 8});
    CHECK_FAILS(nn::MultiheadAttention(8, 2)(x, x, x, {.key_padding = zeros({5, 2}, DType::Bool)}),
                "expected (2, 5)");
}

TEST_CASE("an average pooling layer divides by its divisor_override") {
    const Tensor x = from_vector<float>({1, 2, 3, 4}, {1, 1, 2, 2});
    CHECK(nn::AvgPool2d(2, {.divisor_override = 1})(x).item<float>() == 10);
    CHECK(nn::AvgPool2d(2, {.padding = 1, .divisor_override = 2})(x).to_vector<float>() ==
          std::vector<float>{0.5, 1, 1.5, 2});
    CHECK(nn::AvgPool2d(2, {.padding = 1})(x).to_vector<float>() == std::vector<float>{0.25, 0.5, 0.75, 1});
}

TEST_CASE("weights start with the spread of their formulas") {
    manual_seed(2);
    const auto near = [](double actual, double expected) { return std::abs(actual / expected - 1) < 0.05; };
    CHECK(near(variance(nn::Linear(200, 100).weight), 1.0 / (3 * 200)));
    CHECK(near(variance(nn::Conv2d(32, 64, 3, {.groups = 2}).weight), 1.0 / (3 * 16 * 9)));
    CHECK(near(variance(nn::ConvTranspose2d(64, 32, 3).weight), 1.0 / (3 * 32 * 9)));
    CHECK(has_values(nn::Embedding(3, 2, {.padding_index = -1}).weight[2], {0, 0}));

    const Tensor weight = empty({120, 40, 5});
    nn::init::xavier_uniform(weight, 2);
    CHECK(near(variance(weight), 4 * 2.0 / 800));
    nn::init::xavier_normal(weight);
    CHECK(near(variance(weight), 2.0 / 800));
    nn::init::kaiming_uniform(weight, 1);
    CHECK(near(variance(weight), 1.0 / 200));
    nn::init::kaiming_normal(weight, 0, nn::init::Fan::Out);
    CHECK(near(variance(weight), 2.0 / 600));
    nn::init::trunc_normal(weight, 0, 1, 0, 100);
    CHECK(min(weight).item<double>() >= 0);
    CHECK(near(mean(weight).item<double>(), std::sqrt(2 / M_PI)));
}

TEST_CASE("recomputing a block changes no gradient, statistic or random number") {
    const auto train = [](bool recomputed) {
        manual_seed(3);
        Net net;
        const Tensor x = randn({16, 3}).set_requires_grad();
        Tape tape;
        const Tensor doubled = x * 2;
        tape.backward(sum(square(dropout(recomputed ? nn::recompute(net, doubled) : net(doubled)))));
        NamedTensors results = net.named_buffers();
        for (const auto& [name, parameter] : net.named_parameters()) results[name] = parameter.grad();
        results["input"] = x.grad();
        results["next draw"] = rand({4});
        return results;
    };
    const NamedTensors plain = train(false);
    for (const auto& [name, result] : train(true)) {
        INFO(name);
        CHECK(same_bits(result, plain.at(name)));
    }
}

TEST_CASE("recomputing lowers the peak memory") {
    const auto peak = [](bool recomputed) {
        nn::Sequential block;
        for (int i = 0; i < 6; ++i) block.push_back(nn::Tanh());
        const Tensor start = randn({1 << 16}).set_requires_grad();
        const std::size_t before = memory_stats().live_bytes;
        reset_peak_memory();
        Tape tape;
        Tensor x = start;
        for (int i = 0; i < 8; ++i) x = recomputed ? nn::recompute(block, x) : block(x);
        tape.backward(sum(x));
        return memory_stats().peak_bytes - before;
    };
    CHECK(peak(true) < peak(false) / 2);
}

TEST_CASE("recompute counts a repeated input once, nests, and refuses to drop a gradient") {
    const Tensor x = floats({3}, {1}).set_requires_grad();
    const Tensor hidden = floats({5}, {1}).set_requires_grad();
    const Function product = [](const Tensors& in) { return in[0] * in[1]; };
    const Function nested = [&](const Tensors& in) { return nn::recompute(product, {in[0], in[0]}) * hidden; };
    Tape tape;
    const Tensors gradients = tape.gradient(nn::recompute(nested, {x}, {hidden}), {x, hidden});
    CHECK(has_values(gradients[0], {30}));
    CHECK(has_values(gradients[1], {9}));
    CHECK(has_values(tape.gradient(nn::recompute([](const Tensors& in) { return in[0]; }, {x}), {x})[0], {1}));
    CHECK_FAILS(nn::recompute(nested, {x}), "recompute", "list it in");
}

TEST_CASE("a captured step with recomputation, attention and clipping has the eager step's bits") {
    const auto train = [](bool captured) {
        manual_seed(4);
        nn::TransformerEncoderLayer model(8, 2, {.feedforward = 16, .dropout = 0.2});
        optim::RMSprop optimizer(model.parameters(), {.momentum = 0.5});
        optim::Schedule schedule(optimizer, optim::one_cycle(4));
        const auto step = [&](const NamedTensors& inputs) {
            Tape tape;
            tape.backward(l1_loss(dropout(nn::recompute(model, inputs.at("x"))), inputs.at("x")));
            const Tensor norm = optim::clip_grad_norm(model.parameters(), 0.01);
            optimizer.step();
            optimizer.zero_grad();
            schedule.step();
            return NamedTensors{{"norm", norm}};
        };
        Program program({{"x", {{5, 3, 8}}}}, step);
        for (int i = 0; i < 4; ++i) {
            const NamedTensors inputs{{"x", randn({5, 3, 8})}};
            CHECK((captured ? program.run(inputs) : step(inputs)).at("norm").item<double>() > 0.01);
        }
        return model.state_dict();
    };
    const NamedTensors eager = train(false);
    for (const auto& [name, tensor] : train(true)) CHECK(same_bits(tensor, eager.at(name)));
}

TEST_CASE("unpooling, whole-channel dropout and the losses pass their options on") {
    const auto [values, indices] = max_pool_with_indices(floats({1, 4, 3, 2, 0}, {1, 1, 5}), {.kernel = {2}});
    CHECK(has_values(nn::MaxUnpool1d(2)(values, indices, {5}), {0, 4, 3, 0, 0}));

    manual_seed(5);
    const Tensor x = ones({20, 20, 3});
    const Tensor channels = nn::ChannelDropout(0.5)(x);
    const Tensor samples = nn::DropPath(0.5)(x);
    CHECK(same_bits(amin(channels, {2}), amax(channels, {2})));
    CHECK(!same_bits(amin(channels, {1, 2}), amax(channels, {1, 2})));
    CHECK(same_bits(amin(samples, {1, 2}), amax(samples, {1, 2})));
    CHECK((min(samples).item<int>() == 0 && max(samples).item<int>() == 2));

    const Tensor input = floats({0, 3}, {2});
    CHECK(has_values(nn::MSELoss{Reduction::Sum}(input, zeros({2})), {9}));
    CHECK(has_values(nn::L1Loss()(input, zeros({2})), {1.5}));
    CHECK(has_values(nn::HuberLoss{.delta = 2}(input, zeros({2})), {2}));
    CHECK(has_values(nn::CrossEntropyLoss({.reduction = Reduction::Sum})(zeros({3, 2}), zeros({3}, DType::Int64)),
                     {3 * std::log(2)}, 1e-6));
    CHECK(
        has_values(nn::BCEWithLogitsLoss({.weight = full({}, 4)})(zeros({2}), ones({2})), {4 * std::log(2)}, 1e-6));
}
