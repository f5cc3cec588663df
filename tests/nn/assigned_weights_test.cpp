// Assigning tensors to a layer's parameters, sharing them, and loading such models.
#include "support/warnings.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

struct Pair : nn::Module {
    TILEGRAD_CHILD(a, nn::Linear(2, 2, {.bias = false}));
    TILEGRAD_CHILD(b, nn::Linear(2, 2, {.bias = false}));

    Tensor forward(Tensor x) override { return b(a(x)); }
};

void backward(nn::Module& model) {
    Tape tape;
    tape.backward(sum(model(ones({1, 2}))));
}

struct Outer : nn::Module {
    struct Inner : nn::Module {
        TILEGRAD_CHILD(layer, nn::Linear(2, 2));

        Inner() {}  // NOLINT(modernize-use-equals-default): a defaulted one is not known until Outer ends
        Tensor forward(Tensor x) override { return layer(x); }
    };
    TILEGRAD_CHILD(inner, Inner());
};

}  // namespace

TEST_CASE("a plain tensor that is assigned to a parameter trains") {
    nn::Linear layer(2, 1, {.bias = false});
    layer.weight = GENERATE(false, true) ? broadcast_to(ones({}), {1, 2}) : ones({1, 2});
    SECTION("with an optimizer") {
        optim::SGD optimizer(layer.trainable_parameters(), {.lr = 0.25});
        backward(layer);
        optimizer.step();
        CHECK(has_values(layer.weight, {0.75, 0.75}));
    }
    SECTION("without") {
        backward(layer);
        CHECK(has_values(layer.weight.grad(), {1, 1}));
    }
}

TEST_CASE("a frozen layer stays so, and a weight that a tape has computed passes its gradient on") {
    Pair model;
    model.a.freeze();
    model.a.weight = ones({2, 2});
    const Tensor code = ones({2, 2}).set_requires_grad();
    Tape tape;
    model.b.weight = code * 3;
    tape.backward(sum(model(ones({1, 2}))));
    CHECK(model.trainable_parameters().empty());
    CHECK(has_values(code.grad(), {6, 6, 6, 6}));
}

TEST_CASE("a weight that is a view of another does not lose its gradient in silence") {
    Pair model;
    model.b.weight = transpose(model.a.weight);
    CHECK(model(ones({1, 2})).defined());
    CHECK_FAILS(backward(model), "'weight' is a view of another weight", "inside forward()", "[in b");
    model.b.weight.set_requires_grad();
    CHECK_WARNS(optim::SGD(model.parameters()), "SGD", "shares memory");
    model.b.weight = model.a.weight.detach();
    CHECK_WARNS(backward(model), "detached data", "freeze()");
    model.b.freeze();
    backward(model);
    CHECK_FALSE(model.b.weight.grad().defined());
}

TEST_CASE("so it does not when the layers are called by their forward") {
    struct Direct : Pair {
        Tensor forward(Tensor x) override { return b.forward(a.forward(x)); }
    } model;
    model.b.weight = transpose(model.a.weight);
    CHECK_FAILS(backward(model), "'weight' is a view of another weight");
    CHECK_WARNS(optim::SGD(model.parameters()), "SGD", "shares memory");
}

TEST_CASE("a view that is taken in each forward pass, or of a plain tensor, trains") {
    struct Tied : Pair {
        Tensor forward(Tensor x) override {
            b.weight = transpose(a.weight);
            return b(a(x));
        }
    } tied;
    tied.a.weight.fill(1);
    tied(ones({1, 2}));
    backward(tied);
    CHECK(has_values(tied.a.weight.grad(), {4, 4, 4, 4}));

    Pair split;
    const Tensor fused = ones({4, 2});
    split.a.weight = slice(fused, 0, 0, 2);
    split.b.weight = slice(fused, 0, 2, 4);
    optim::SGD optimizer(split.parameters(), {.lr = 0.25});
    backward(split);
    optimizer.step();
    CHECK(has_values(fused, std::vector(8, 0.5)));
}

TEST_CASE("recompute loses no gradient in silence") {
    const Tensor w = floats({1, 2}, {2}).set_requires_grad();
    Tensor other = ones({2});
    const auto times_other = [&](const Tensors& x) { return x[0] * other; };
    Tape tape;
    SECTION("a buffer that holds tracked values") {
        other[0].copy_from(w[0]);
        CHECK_FAILS(nn::recompute(times_other, {w}), "recompute", "needs a gradient");
    }
    SECTION("a captured tensor that changes") {
        const Tensor loss = sum(nn::recompute(times_other, {w}));
        other.fill(0);
        CHECK_FAILS(tape.backward(loss), "recompute", "written since");
    }
    SECTION("a result that leaves on the side") {
        const bool writes = GENERATE(false, true);
        const auto block = [&](const Tensors& x) {
            if (!nn::is_recomputing()) writes ? other.copy_from(x[0] * x[0]) : other = x[0] * x[0];
            return x[0] * 2;
        };
        const Tensor y = nn::recompute(block, {w});
        CHECK_WARNS(tape.backward(sum(y + other)), "backward", "inside recompute()");
    }
}

TEST_CASE("an optimizer warns of a parameter that its layer has dropped") {
    Pair model;
    optim::SGD optimizer(model.parameters());
    model.a.weight = ones({2, 2});
    backward(model);
    CHECK_WARNS(optimizer.step(), "SGD", "parameter 0", "make the optimizer after");
}

TEST_CASE("a model loads its own tensors in swapped places") {
    Pair model;
    model.a.weight.fill(1);
    model.b.weight.fill(2);
    NamedTensors state = model.state_dict();
    std::swap(state.at("a.weight"), state.at("b.weight"));
    model.load_state_dict(state);
    CHECK(has_values(model.a.weight, {2, 2, 2, 2}));
    CHECK(has_values(model.b.weight, {1, 1, 1, 1}));
}

TEST_CASE("a shared weight loads from any one of its keys, and warns if they differ") {
    Pair model;
    model.b.weight = model.a.weight;
    const std::string key = GENERATE("a.weight", "b.weight");
    CHECK(model.load_state_dict({{key, full({2, 2}, 3)}}).empty());
    CHECK(has_values(model.b.weight, {3, 3, 3, 3}));
    CHECK_FAILS(model.load_state_dict({}), "missing: a.weight", "missing: b.weight");
    const Tensor with_nan = floats({1, 2, 3, NAN}, {2, 2});
    model.load_state_dict({{"a.weight", with_nan}, {"b.weight", with_nan.clone()}});
    CHECK_WARNS(model.load_state_dict({{"a.weight", with_nan}, {"b.weight", floats({1, 2, 3, 4}, {2, 2})}}),
                "'a.weight' and 'b.weight'", "different values");
    CHECK(has_values(model.a.weight, {1, 2, 3, 4}));
}

TEST_CASE("a recomputed block may add to its input") {
    struct Residual : nn::Module {
        TILEGRAD_CHILD(layer, nn::Linear(2, 2));

        Tensor forward(Tensor x) override { return x += tanh(layer(x)); }
    } block;
    const Tensor x = randn({3, 2}).set_requires_grad();
    Tape tape({.keep = true});
    CHECK(same_bits(tape.gradient(sum(nn::recompute(block, x * 1)), {x})[0],
                    tape.gradient(sum(block(x * 1)), {x})[0]));
    const auto doubles = [](const Tensors& inputs) { return inputs[0].copy_from(inputs[0] * 2); };
    CHECK_FAILS(nn::recompute(doubles, {x * 1}), "recompute", "overwrites input 0");
}

TEST_CASE("a nested module with a constructor of its own can be a child") {
    CHECK(Outer().state_dict().contains("inner.layer.weight"));
}
