// What someone who comes from PyTorch gets wrong. Each message must say what came, and what to change.
#include <fstream>

#include "support/testing.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

struct Classifier : nn::Module {
    TILEGRAD_CHILD(features, nn::Conv2d(3, 4, 3));
    TILEGRAD_CHILD(head, nn::Linear(4 * 6 * 6, 10));

    Tensor forward(Tensor x) override { return head(flatten(relu(features(std::move(x))), 1)); }
};

/// PyTorch would register `hidden` by itself.
struct HalfRegistered : nn::Module {
    nn::Linear hidden{2, 2};
    TILEGRAD_CHILD(head, nn::Linear(2, 1));

    Tensor forward(Tensor x) override { return head(hidden(std::move(x))); }
};

struct WithPlainDropout : nn::Module {
    nn::Dropout drop;

    Tensor forward(Tensor x) override { return drop(std::move(x)); }
};

struct Unregistered : nn::Module {
    nn::Linear layer{2, 2};
};

Tensor images() { return rand({5, 3, 8, 8}); }
Tensor labels() { return from_vector<std::int64_t>({0, 1, 2, 3, 9}, {5}); }

}  // namespace

TEST_CASE("mistakes with the tape") {
    Classifier model;
    optim::SGD optimizer(model.parameters());
    const Tensor early_loss = cross_entropy(model(images()), labels());

    SECTION("no tape") {
        CHECK_FAILS(optimizer.step(), "no parameter has a gradient", "Tape", "backward(loss)");
        CHECK_FAILS(model.head.weight.grad().shape(), "undefined", "grad()", "Tape::backward");
        CHECK_FAILS(model.head.weight - 0.1 * model.head.weight.grad(), "undefined", "grad()", "Tape::backward");
    }
    SECTION("the tape comes after the forward pass") {
        Tape tape;
        CHECK_FAILS(tape.backward(early_loss), "did not record", "Make the Tape before the forward pass");
    }
    SECTION("nothing requires a gradient") {
        Tape tape;
        const Tensor x = randn({3});
        CHECK_FAILS(tape.backward(sum(x * x)), "set_requires_grad()");
        CHECK_FAILS(tape.gradient(sum(model(images())), {x}), "input 0", "set_requires_grad()");
        CHECK_FAILS(labels().set_requires_grad(), "int64", "to(DType::Float32)");
    }
    SECTION("the loss has no gradient") {
        Tape tape;
        CHECK_FAILS(tape.backward(mean(argmax(model(images()), 1) == labels())),
                    "No gradient passes through argmax");
    }
    SECTION("backward twice") {
        Tape tape;
        const Tensor loss = sum(model(images()));
        tape.backward(loss);
        CHECK_FAILS(tape.backward(loss), "earlier pass", "Tape({.keep = true})");
    }
    SECTION("backward of many losses") {
        Tape tape;
        const Tensor losses = cross_entropy(model(images()), labels(), {.reduction = Reduction::None});
        CHECK_FAILS(tape.backward(losses), "(5)", "sum() or mean()");
    }
    SECTION("zero_grad between backward and step") {
        Tape tape;
        tape.backward(sum(model(images())));
        optimizer.zero_grad();
        CHECK_FAILS(optimizer.step(), "no parameter has a gradient", "zero_grad()");
    }
    SECTION("a write to what the backward pass needs") {
        Tape tape;
        const Tensor x = images();
        const Tensor loss = sum(model(x));
        x.fill(0);
        CHECK_FAILS(tape.backward(loss), "(5, 3, 8, 8)", "written since", "clone()");
    }
    SECTION("an update by hand under the tape") {
        Tape tape;
        tape.backward(sum(model(images())));
        CHECK_FAILS(model.head.bias -= 0.1 * model.head.bias.grad(), "leaf", "NoGrad");
    }
}

TEST_CASE("mistakes with inputs") {
    Classifier model;
    CHECK_FAILS(model(Tensor()), "undefined", "default-constructed");
    CHECK_FAILS(model(images().to(DType::UInt8)), "uint8", "to(DType::Float32) / 255", "[in features");
    CHECK_FAILS(model(rand({5, 8, 8, 3})), "(5, 8, 8, 3)", "permute(x, {0, 3, 1, 2})");
    CHECK_FAILS(nn::BatchNorm2d(3)(rand({5, 8, 8, 3})), "(5, 8, 8, 3)", "permute(x, {0, 3, 1, 2})");
    CHECK_FAILS(model(rand({3, 8, 8})), "(N, C, H, W)", "unsqueeze(x, 0)");
    CHECK_FAILS(nn::Conv2d(1, 4, 3)(rand({5, 28, 28})), "(5, 28, 28)", "unsqueeze(x, 1)");
    CHECK_FAILS(model(rand({5, 1, 8, 8})), "1 channels", "expects 3", "Make the layer with 1 input channels");
    CHECK_FAILS(model(rand({5, 3, 9, 9})), "(5, 196)", "144", "Make the layer with 196 input features", "[in head");
    CHECK_FAILS(model.head(model.features(images())), "(5, 4, 6, 6)", "flatten(x, 1)");
    CHECK_FAILS(model.head(flatten(model.features(images()))), "(720)", "flatten(x, 1)");
    CHECK_FAILS(nn::Linear(1, 2)(rand({5})), "(5)", "unsqueeze(x, 1)");
    CHECK_FAILS(nn::Embedding(10, 4)(rand({5})), "float32", "to(DType::Int64)");
    CHECK_FAILS(nn::Embedding(9, 4)(labels()), "9", "[0, 9)");
    CHECK_FAILS(nn::BatchNorm1d(4)(rand({1, 4})), "(1, 4)", "eval()", "drop_last");
}

TEST_CASE("mistakes with targets") {
    const Tensor logits = randn({5, 10});
    CHECK_FAILS(cross_entropy(logits, labels() + 1), "a label is 10", "[0, 10)", "count from 0");
    CHECK_FAILS(cross_entropy(logits, labels().to(DType::Float32)), "float32", "target.to(DType::Int64)");
    CHECK_FAILS(cross_entropy(logits, unsqueeze(labels(), 1)), "(5, 1)", "squeeze(target, 1)");
    CHECK_FAILS(cross_entropy(logits, one_hot(labels(), 10)), "int64", "one-hot", "argmax(target, 1)");
    CHECK_FAILS(cross_entropy(labels(), logits), "int64", "the scores come first");
    CHECK_FAILS(cross_entropy(randn({2, 5, 10}), randint(0, 10, {2, 5})), "(2, 5, 10)", "transpose(input, 1, 2)");
    CHECK_FAILS(mse_loss(randn({5, 1}), randn({5})), "(5, 1)", "(5)", "reshape(target, input.shape())");
    CHECK_FAILS(binary_cross_entropy(full({5}, 2), ones({5})), "binary_cross_entropy_with_logits");
}

TEST_CASE("mistakes with tensors and options") {
    CHECK_FAILS(randn({5}).item<float>(), "(5)", "to_vector()");
    CHECK_FAILS(labels().data<float>(), "int64", "to()");
    CHECK_FAILS(matmul(randn({5, 3}), randn({4, 3})), "(5, 3)", "(4, 3)", "transpose(b)");
    CHECK_FAILS(where(ones({3}), 1, 2), "float32", "!= 0");
    CHECK_FAILS(interpolate(images(), {.size = {16}, .scale_factor = {2}}), "either size or scale_factor");
    CHECK_FAILS(interpolate(images(), {.size = {16}, .align_corners = true}), "align_corners", "mode");
    CHECK_FAILS(resize(images(), {.sizes = {16, 16}}), "2 sizes", ".axes = {2, 3}");
    CHECK_FAILS(max_pool(images(), {}), "kernel");
}

TEST_CASE("mistakes with modules") {
    CHECK_FAILS(optim::Adam(Unregistered().parameters()), "no parameters", "TILEGRAD_CHILD");
    CHECK_FAILS(Unregistered()(ones({1, 2})), "Tensor forward(Tensor x) override");

    WithPlainDropout noisy;
    noisy.eval();
    CHECK_FAILS(noisy(ones({1, 2})), "Dropout(0.5)", "eval() has not reached it", "TILEGRAD_CHILD");

    Classifier model;
    model.freeze();
    CHECK_FAILS(optim::Adam(model.trainable_parameters()), "no parameters", "frozen");
}

TEST_CASE("a layer that is a plain member is noticed when it would go untrained") {
    HalfRegistered model;
    CHECK(model(ones({1, 2})).shape() == Shape{1, 1});

    Tape tape;
    CHECK_FAILS(model(ones({1, 2})), "Linear(2, 2)", "HalfRegistered", "TILEGRAD_CHILD", "freeze()", "forward(x)");
    // The failed call leaves no trace, and both ways out work.
    CHECK(is_tracked(model.hidden(ones({1, 2}))));
    CHECK(is_tracked(nn::Lambda([&](const Tensor& x) { return model.hidden.forward(x); })(ones({1, 2}))));
    model.hidden.freeze();
    CHECK(is_tracked(model(ones({1, 2}))));
}

TEST_CASE("mistakes with saved weights") {
    Classifier model;
    NamedTensors state = model.state_dict();

    SECTION("saved from a wrapped model") {
        NamedTensors wrapped;
        for (const auto& [key, value] : state) wrapped["module." + key] = value;
        CHECK_FAILS(model.load_state_dict(wrapped), "missing: head.bias", "remove \"module.\"");
    }
    SECTION("another head") {
        state["head.bias"] = zeros({1000});
        CHECK_FAILS(model.load_state_dict(state), "head.bias is (1000), expected (10)", "erase", ".strict = false");
    }
    SECTION("another name") {
        state["fc.bias"] = state.extract("head.bias").mapped();
        CHECK_FAILS(model.load_state_dict(state), "missing: head.bias", "extra: fc.bias", ".strict = false");
    }
    SECTION("what torch.save writes") {
        const TemporaryFolder folder;
        const std::string zip = std::string("PK\3\4\0\0\10\10", 8) + std::string(22, '\0') + "model/data.pkl";
        std::ofstream(folder / "model.pt", std::ios::binary) << zip;
        CHECK_FAILS(load_safetensors(folder / "model.pt"), "model.pt", "torch.save", "safetensors.torch.save_file");
        CHECK_FAILS(Checkpoint(folder / "model.pt").load(), "model.pt", "safetensors.torch.save_file");
    }
}
