#include "support/testing.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

struct Net : nn::Module {
    TILEGRAD_CHILD(up_proj, nn::Linear(6, 6));
    TILEGRAD_CHILD(proj, nn::Linear(6, 6));

    Tensor forward(Tensor x) override { return proj(tanh(up_proj(x))); }
};

}  // namespace

TEST_CASE("an adapter adds its scaled product, and merging keeps the outputs") {
    Net model;
    const Tensor x = randn({5, 6});
    auto compiled = compile(std::ref(model));
    const Tensor before = compiled(x);
    nn::Lora lora(model, {.targets = {"proj"}, .rank = 2, .alpha = 6});
    CHECK(same_bits(model(x), before));
    CHECK(model.trainable_parameters().size() == 2);

    const Tensor a = randn({2, 6});
    const Tensor b = randn({6, 2});
    lora.load_state_dict({{"proj.lora.a", a}, {"proj.lora.b", b}});
    const Tensor expected = linear(tanh(model.up_proj(x)), model.proj.weight + 3 * matmul(b, a), model.proj.bias);
    CHECK(close(compiled(x), expected, 1e-5));
    CHECK(model.state_dict().contains("proj.lora.b"));

    lora.merge();
    CHECK(close(model(x), expected, 1e-5));
    CHECK(same_bits(compiled(x), model(x)));
    CHECK(model.state_dict().size() == 4);
    CHECK(lora.parameters().empty());
}

TEST_CASE("only the adapters learn, in float32 beside 16-bit weights, and a resumed run has the same bits") {
    const TemporaryFolder folder;
    const auto trained = [&](int steps, bool resumes) {
        manual_seed(2);
        Net model;
        model.to(DType::BFloat16);
        const Tensor weight = model.proj.weight.detach().clone();
        const Tensor x = randn({16, 6}, DType::BFloat16);
        nn::Lora lora(model, {.dropout = 0.1});
        optim::Adam optimizer(lora.parameters(), {.lr = 0.01});
        Checkpoint checkpoint(folder / "run");
        checkpoint.track("lora", lora).track("optimizer", optimizer);
        if (resumes) checkpoint.load();
        auto step = compile([&] {
            Tape tape;
            tape.backward(mse_loss(model(x), x));
            optimizer.step();
            optimizer.zero_grad();
        });
        for (int i = 0; i < steps; ++i) step();
        checkpoint.save();
        CHECK(same_bits(model.proj.weight, weight));
        CHECK(lora.parameters()[0].dtype() == DType::Float32);
        model.eval();
        return mse_loss(model(x), x);
    };
    const Tensor whole = trained(40, false);
    CHECK(whole.item<float>() < 0.5 * trained(0, false).item<float>());
    trained(15, false);
    CHECK(same_bits(trained(25, true), whole));
}

TEST_CASE("a Lora refuses what it cannot do, and then changes nothing") {
    Net model;
    CHECK_FAILS(nn::Lora(model, {.targets = {"proj", "q_proj"}}), "Lora", "'q_proj'", "up_proj, proj");
    CHECK_FAILS(nn::Lora(model, {.rank = 0}), "Lora", "rank is 0");
    CHECK(model.trainable_parameters().size() == 4);
    model.proj.weight = model.up_proj.weight;
    nn::Lora lora(model, {.targets = {"proj"}});
    CHECK_FAILS(nn::Lora(model), "'proj' has an adapter");
    CHECK_FAILS(lora.load_state_dict({{"proj.lora.a", zeros({1, 6})}}), "Lora", "proj.lora.b");
    CHECK_FAILS(lora.merge(), "'proj' is shared");
}
