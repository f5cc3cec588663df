// Changing, copying and watching a model that has been built.
#include "support/testing.hpp"
#include "support/warnings.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tilegrad::testing {
namespace {

struct Net : nn::Module {
    explicit Net(std::int64_t features = 3) : width(features) {}

    std::int64_t width;
    TILEGRAD_CHILD(body, nn::Sequential(nn::Linear(2, width), nn::BatchNorm1d(width), nn::ReLU()));
    TILEGRAD_CHILD(fc, nn::Linear(width, 4));

    Tensor forward(Tensor x) override { return fc(body(std::move(x))); }
};

struct Outer : nn::Module {
    TILEGRAD_CHILD(net, Net());
    Tensor forward(Tensor x) override { return net(std::move(x)); }
};

TEST_CASE("a child is replaced under its name") {
    Outer model;
    const Tensor x = randn({5, 2});
    model.net.fc = nn::Linear(3, 7, {.bias = false});
    CHECK(model(x).shape() == Shape{5, 7});
    CHECK(model.state_dict().at("net.fc.weight").shape() == Shape{7, 3});
    CHECK_FALSE(model.state_dict().contains("net.fc.bias"));
    nn::replace(model.net, Net(6));
    CHECK(model.net.width == 6);
    model.net.body = nn::Sequential(nn::Linear(9, 6));
    CHECK_FAILS(model(x), "[in net.body.0");
    CHECK_FAILS(nn::replace(model.net.body[0], nn::Module()), "replace", "Linear(9, 6)", "derived");
}

TEST_CASE("a Program and an optimizer notice that a child was replaced") {
    Net model;
    optim::SGD optimizer(model.parameters());
    Program program({{"x", {{5, 2}}}},
                    [&](const NamedTensors& in) { return NamedTensors{{"y", model(in.at("x"))}}; });
    model.fc = nn::Linear(3, 4);
    {
        const Warnings warnings;
        program.run({{"x", randn({5, 2})}});
        REQUIRE_FALSE(warnings.messages.empty());
        CHECK(warnings.messages[0].find("has been replaced") != std::string::npos);
    }

    nn::ReLU layer;
    Program plain({{"x", {{2}}}}, [&](const NamedTensors& in) { return NamedTensors{{"y", layer(in.at("x"))}}; });
    layer.register_forward_pre_hook([](nn::Module& /*layer*/, const Tensor& input) { return -input; });
    CHECK_WARNS(plain.run({{"x", randn({2})}}), "Program", "hooks have changed");

    Net other;
    optim::SGD stale(other.parameters());
    other.fc = nn::Linear(3, 4);
    Tape tape;
    tape.backward(other(randn({5, 2})).sum());
    CHECK_WARNS(stale.step(), "SGD", "nothing else holds");
}

TEST_CASE("a clone has the source's state, and data of its own") {
    Net source(4);
    source.fc = nn::Linear(4, 2);
    source.to(DType::Float64);
    const Tensor x = randn({5, 2}, DType::Float64);
    source(x);
    source.body.eval();
    source.body.freeze();
    const RandomState before = random_state();
    Net copy = nn::clone(source, 4);
    CHECK(random_state() == before);
    CHECK(same_bits(copy(x), source(x)));
    CHECK(copy.trainable_parameters().size() == 2);
    CHECK((copy.is_training() && !copy.body[1].is_training()));
    copy.fc.bias.detach() += 1;
    CHECK(close(copy(x), source(x) + 1));

    const auto pair = [] { return nn::ModuleList<nn::Linear>(2, 3, 3); };
    nn::ModuleList<nn::Linear> tied = pair();
    tied[1].weight = tied[0].weight;
    CHECK(nn::clone(tied, pair()).parameters().size() == 3);
    CHECK_FAILS(nn::clone(tied, 1, 3, 3), "clone", "1.bias");
}

TEST_CASE("hooks see and change what passes through a layer") {
    nn::Sequential model{nn::ReLU(), nn::Identity()};
    Tensor seen;
    const nn::HookHandle watching = model[0].register_forward_hook(
        [&](nn::Module& /*layer*/, const Tensor& input, const Tensor& /*output*/) { seen = input; });
    model[0].register_forward_pre_hook([](nn::Module& /*layer*/, const Tensor& input) { return -input; });
    model[1].register_forward_hook(
        [](nn::Module& /*layer*/, const Tensor& /*input*/, const Tensor& output) { return output * 2; });
    CHECK(has_values(model(floats({1, -3}, {2})), {0, 6}));
    CHECK(has_values(seen, {-1, 3}));
    watching.remove();
    model(zeros({2}));
    CHECK(has_values(seen, {-1, 3}));

    nn::GRU gru(2, 2);
    gru.register_forward_hook(
        [](nn::Module& /*layer*/, const Tensor& /*input*/, const Tensor& output) { return output.sum(); });
    CHECK(gru(ones({3, 1, 2})).output.rank() == 0);
}

TEST_CASE("a ModuleDict names its children, and layers take a dtype") {
    nn::ModuleDict<> layers;
    layers.insert("norm", nn::BatchNorm1d(2, {.dtype = DType::BFloat16}));
    layers.insert("encoder", nn::TransformerEncoderLayer(2, 1, {.dtype = DType::BFloat16}));
    layers.insert("lstm", nn::LSTMCell(2, 1, {.dtype = DType::BFloat16}));
    layers.insert("up", paddle::Upsample({.scale_factor = {2}, .mode = Interpolation::Linear, .align_mode = 1}));
    for (const Tensor& parameter : layers.parameters()) CHECK(parameter.dtype() == DType::BFloat16);
    CHECK(layers.state_dict().at("norm.running_var").dtype() == DType::BFloat16);
    CHECK(has_values(layers["up"](floats({0, 2}, {1, 1, 2})), {0, 1, 2, 2}));
    CHECK((layers.contains("up") && !layers.contains("down")));
    CHECK_FAILS(layers["down"], "ModuleDict", "'down'", "norm, encoder");
}

TEST_CASE("a moving average follows a 16-bit model in float32") {
    nn::BatchNorm1d model(1, {.dtype = DType::BFloat16});
    nn::ExponentialMovingAverage average(model, 0.999);
    model.weight.fill(2);
    model.num_batches_tracked.fill(7);
    average.update();
    average.update();
    CHECK(has_values(average.state_dict().at("weight"), {2 - 0.999 * 0.999}, 1e-6));
    CHECK(has_values(average.state_dict().at("num_batches_tracked"), {7}));
    static_assert(Stateful<nn::ExponentialMovingAverage>);
}

TEST_CASE("orthogonal weights, and a spectral norm of 1") {
    manual_seed(1);
    const Tensor weight = empty({3, 2, 4});
    nn::init::orthogonal(weight, 2);
    CHECK(close(weight.flatten(1).matmul(weight.flatten(1).t()), 4 * eye(3), 1e-5));

    nn::Sequential model(nn::spectral_norm(nn::Linear(4, 3, {.bias = false}), {.n_power_iterations = 200}));
    CHECK(has_values(linalg::svd(model(eye(4))).s[0], {1}, 1e-4));
    CHECK(model.parameters().size() == 1);
    optim::SGD optimizer(model.parameters(), {.lr = 0.1});
    Program step({{"x", {{2, 4}}}}, [&](const NamedTensors& in) {
        Tape tape;
        tape.backward(model(in.at("x")).sum());
        optimizer.step();
        optimizer.zero_grad();
        return NamedTensors();
    });
    const Tensor before = model.parameters()[0].clone();
    step.run({{"x", randn({2, 4})}});
    CHECK_FALSE(close(model.parameters()[0], before));
}

TEST_CASE("a child that is moved leaves its name behind, and cannot be called") {
    Net a;
    Net b;
    const Tensor weight = b.fc.weight;
    std::swap(a.fc, b.fc);
    CHECK(same_bits(a.state_dict().at("fc.weight"), weight));
    a.body = nn::Sequential(std::move(a.body), nn::Linear(3, 3));
    CHECK(a.state_dict().contains("body.0.0.weight"));
    CHECK(a(ones({2, 2})).shape() == Shape{2, 4});

    a.fc = std::move(b.fc);
    b.eval();
    CHECK(a.fc.is_training());
    CHECK_FAILS(b(ones({2, 2})), "fc", "moved out");
    nn::Module& first = a.body[0];
    a.body = nn::Sequential(nn::Linear(2, 3));
    CHECK_FAILS(first(ones({2, 2})), "replaced");
}

TEST_CASE("a derived layer is not cut down to its base, and a clone has the source's layers") {
    Net model;
    CHECK_FAILS(model.fc = nn::spectral_norm(nn::Linear(3, 4)), "replace", "SpectralNorm", "derived");
    model.body = nn::Sequential(nn::Linear(2, 3), nn::BatchNorm1d(3), nn::Tanh());
    CHECK_FAILS(nn::clone(model), "clone", "'body.2'", "Tanh", "ReLU");

    struct Table : nn::Module {
        explicit Table(const Tensor& given) : values(add_buffer("values", given)) {}
        Tensor& values;
    };
    const Tensor mask = floats({0, 1}, {2}).log();
    const Table source(mask);
    nn::clone(source, mask).values.fill(5);
    nn::ExponentialMovingAverage average(source);
    average.update();
    CHECK(same_bits(average.state_dict().at("values"), floats({0, 1}, {2}).log()));

    nn::Linear frozen(2, 2);
    frozen.freeze();
    const auto normalized = nn::spectral_norm(std::move(frozen));
    CHECK(normalized.trainable_parameters().empty());
}

}  // namespace
}  // namespace tilegrad::testing
