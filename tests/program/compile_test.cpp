#include "support/testing.hpp"
#include "support/warnings.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

struct Trainer {
    nn::Sequential model = (manual_seed(8), nn::Sequential(nn::Linear(6, 16), nn::BatchNorm1d(16),
                                                           nn::Dropout(0.25), nn::Linear(16, 3)));
    optim::AdamW optimizer{model.parameters(), {.lr = 0.05}};

    Tensor operator()(const Tensor& x, const Tensor& labels) {
        Tape tape;
        const Tensor loss = cross_entropy(model(x), labels);
        tape.backward(loss);
        optimizer.step();
        optimizer.zero_grad();
        return loss;
    }
};

using Step = std::function<Tensor(const Tensor&, const Tensor&)>;

/// Runs `script` on an eager step and on a compiled twin, and returns how many programs that took.
std::size_t captures_for(const std::function<Tensors(Trainer&, const Step&)>& script, std::size_t most = 8) {
    Trainer eager;
    const Tensors expected = script(eager, std::ref(eager));
    Trainer trainer;
    auto step = compile(std::ref(trainer), {.most_programs = most});
    const Tensors actual = script(trainer, std::ref(step));
    for (std::size_t i = 0; i < expected.size(); ++i) CHECK(same_bits(actual[i], expected[i]));
    for (const auto& [name, x] : eager.model.state_dict()) CHECK(same_bits(trainer.model.state_dict().at(name), x));
    return step.capture_count();
}

Tensor on_batch(const Step& step, std::int64_t size, DType dtype = DType::Float32) {
    const Tensor x = randn({size, 6}, dtype);
    return step(x, randint(0, 3, {size}));
}

}  // namespace

TEST_CASE("a short last batch gets a program of its own, and the oldest is dropped") {
    const auto epochs = [](Trainer& /*trainer*/, const Step& step) {
        Tensors losses;
        for (const std::int64_t size : {8, 8, 3, 8, 8, 3, 40, 8, 3}) losses.push_back(on_batch(step, size));
        return losses;
    };
    CHECK(captures_for(epochs) == 3);
    CHECK(captures_for(epochs, 2) == 5);
    CHECK_FAILS(compile([] {}, {.most_programs = 0}), "compile", "most_programs is 0");
}

TEST_CASE("a change of mode, frozen parameters, hooks, dtype or scope is followed") {
    const auto script = [](Trainer& trainer, const Step& step) {
        Tensors losses{on_batch(step, 8)};
        for (int round = 0; round < 2; ++round) {
            trainer.model.eval();
            losses.push_back(on_batch(step, 8));
            trainer.model.train();
            losses.push_back(on_batch(step, 8));
        }
        trainer.model.parameters()[0].set_requires_grad(false);
        losses.push_back(on_batch(step, 8));
        trainer.model.register_forward_hook([](nn::Module&, const Tensor&, const Tensor& y) { return y * 2; });
        losses.push_back(on_batch(step, 8));
        {
            const Autocast narrow(DType::BFloat16);
            losses.push_back(on_batch(step, 8));
        }
        const DeviceScope scope(Device({.tile_memory = 64 << 10, .isolated = true}));
        losses.push_back(on_batch(step, 8));
        return losses;
    };
    CHECK(captures_for(script) == 6);

    nn::Linear layer(2, 2);
    auto forward = compile([&](const Tensor& x) { return layer(x.to(layer.weight.dtype())); });
    forward(ones({1, 2}));
    layer.to(DType::Float64);
    CHECK(same_bits(forward(ones({1, 2})), layer(ones({1, 2}, DType::Float64))));
}

TEST_CASE("the programs of one function share an arena") {
    auto function = compile([](const Tensor& x) { return sum(softmax(matmul(x, transpose(x, 0, 1)), 0)); });
    const Tensor x = randn({1000, 4});
    function(slice(x, 0, 0, 10));
    const Tensor expected = function(x);
    const std::size_t live = memory_stats().live_bytes;
    for (const std::int64_t rows : {999, 10, 998})
        CHECK(close(function(slice(x, 0, 0, rows)), full({}, rows), 1e-4));
    CHECK(memory_stats().live_bytes < live + function.program().arena_bytes() / 10);
    CHECK(same_bits(function(x), expected));
}

TEST_CASE("a function may return nothing, or tensors in any container") {
    const Tensor x = floats({1, 2}, {2});
    const Tensor total = zeros({2});
    auto add = compile([&](const Tensor& y) { total.copy_from(total + y); });
    add(x);
    add(x);
    CHECK(has_values(total, {2, 4}));
    CHECK(has_values(compile([&] { return total * 2; })(), {4, 8}));
    const auto [twice, same] = compile([](const Tensor& y) { return std::pair(y * 2, y); })(x);
    CHECK(has_values(twice, {2, 4}));
    CHECK(has_values(same, {1, 2}));
    CHECK(has_values(compile([](const Tensor& y) { return NamedTensors{{"a", y + 1}}; })(x).at("a"), {2, 3}));
    const Tensors many = compile([](const Tensor& y) { return unbind(y * 2, 0); })(arange(12));
    for (int i = 0; i < 12; ++i) CHECK(many.at(i).item<int>() == 2 * i);
    auto maybe = compile([](const Tensor& y, const Tensor& mask) { return mask.defined() ? y * mask : -y; });
    CHECK(has_values(maybe(x, Tensor()), {-1, -2}));
    CHECK(has_values(maybe(x, x[1]), {2, 4}));
}

TEST_CASE("an input is read in its own layout, with the bits that this gives") {
    const Tensor weight = randn({300, 2});
    const auto function = [&](const Tensor& x) { return sum(matmul(x, weight), {0}) + sum(x); };
    auto compiled = compile(function);
    const Tensor x = randn({300, 300});
    for (const Tensor& input : {x, transpose(x, 0, 1)}) CHECK(same_bits(compiled(input), function(input)));
    CHECK(compiled.capture_count() == 2);
    CHECK(close(compiled(strided_copy(x)), function(x), 1e-4));
}

TEST_CASE("gradients reach a leaf that is an argument, and pass through under a tape") {
    auto differentiate = compile([](const Tensor& x) {
        Tape tape;
        tape.backward(sum(x * x));
    });
    const Tensor first = floats({1, 2}, {2}).set_requires_grad();
    const Tensor second = floats({3, 4}, {2}).set_requires_grad();
    for (const Tensor& leaf : {first, second, first}) differentiate(leaf);
    CHECK(has_values(first.grad(), {4, 8}));
    CHECK(has_values(second.grad(), {6, 8}));
    CHECK(differentiate.capture_count() == 2);

    auto cube = compile([](const Tensor& x) { return x * x * x; });
    Tape tape;
    CHECK(has_values(tape.gradient(sum(cube(first + 0)), {first})[0], {3, 12}));
    CHECK(cube.capture_count() == 0);
    CHECK_FAILS(cube.program(), "compile", "no program yet");
}

TEST_CASE("a compiled function inside another becomes part of it") {
    auto inner = compile([](const Tensor& x) { return x + 1; });
    auto outer = compile([&](const Tensor& x) { return inner(x) * 2; });
    CHECK(has_values(outer(ones({2})), {4, 4}));
    CHECK(outer.program().kernel_count() == 1);
}

TEST_CASE("several steps run over stacked inputs") {
    const Tensor x = randn({5, 8, 6});
    const Tensor labels = randint(0, 3, {5, 8});
    Trainer eager;
    Tensors expected;
    for (int i = 0; i < 5; ++i) expected.push_back(eager(x[i], labels[i]));

    Trainer trainer;
    auto step = compile(std::ref(trainer));
    CHECK(same_bits(step.run_steps(x, labels), stack(expected)));
    CHECK(step.capture_count() == 1);
    CHECK_FAILS(step.run_steps(x, slice(labels, 0, 0, 4)), "run_steps", "(4, 8)", "5 steps");
    CHECK_FAILS(step.run_steps(x, full({}, 1)), "run_steps", "has shape ()");

    Trainer third;
    Program program({{"x", {{8, 6}}}, {"y", {{8}, DType::Int64}}},
                    [&](const NamedTensors& in) { return NamedTensors{{"loss", third(in.at("x"), in.at("y"))}}; });
    CHECK(same_bits(program.run_steps({{"x", x}, {"y", labels}}).at("loss"), stack(expected)));
    CHECK_FAILS(program.run_steps({}), "run_steps", "no input");
}

TEST_CASE("layers, weights and optimizers that are replaced between calls are followed") {
    const Tensor x = randn({3, 4});
    nn::Sequential layers(nn::Linear(4, 4, {.bias = false}));
    auto last = std::make_unique<nn::Linear>(4, 4);
    Tensor mask = ones({4});
    const auto function = [&](const Tensor& input) { return last->forward(layers(input)) * mask; };
    auto compiled = compile(function);
    auto& first = static_cast<nn::Linear&>(layers[0]);
    const std::function<void()> changes[] = {
        [] {},
        [&] { layers.push_back(nn::Tanh()); },
        [&] { first.bias = ones({4}); },
        [&] { first.weight = transpose(first.weight.detach(), 0, 1); },
        [&] { last = std::make_unique<nn::Linear>(4, 4); },
        [&] { last->weight = randn({4, 4}); },
        [&] { mask = rand({4}); },
    };
    for (const auto& change : changes) {
        change();
        for (int call = 0; call < 2; ++call) CHECK(same_bits(compiled(x), function(x)));
    }
    CHECK(compiled.capture_count() == std::size(changes));

    nn::Linear model(4, 1);
    Tensor offset = zeros({1});
    std::optional<optim::SGD> optimizer(std::in_place, model.parameters(), optim::SGDOptions{.lr = 0.1});
    auto step = compile([&](const Tensor& input) {
        Tape tape;
        tape.backward(sum(model(input) + offset));
        optimizer->step();
        optimizer->zero_grad();
    });
    step(x);
    optimizer.emplace(model.parameters(), optim::SGDOptions{.lr = 0});
    const Tensor before = model.weight.detach().clone();
    step(x);
    CHECK(same_bits(model.weight, before));
    offset.set_requires_grad();
    step(x);
    CHECK(has_values(offset.grad(), {3}));
    model.weight = model.weight.detach().set_requires_grad();
    const Warnings of_the_old_weight;
    step(x);
    CHECK(model.weight.grad().defined());
}

TEST_CASE("what watches ops sees those of a compiled function") {
    auto root = compile([](const Tensor& x) { return sqrt(x); });
    root(ones({2}));
    const StopAtNan stops;
    CHECK_FAILS(root(-ones({2})), "sqrt", "NaN");
}

TEST_CASE("arguments may be parts of one tensor, and making a leaf of one is noticed") {
    const Tensor x = ones({2, 8});
    auto add = compile([](const Tensor& a, const Tensor& b) { a.copy_from(a + b); }, {{.memory = 1 << 20}});
    add(slice(x, 1, 0, 4), slice(x, 1, 4, 8));
    CHECK(sum(x).item<float>() == 24);
    CHECK_WARNS(compile([](Tensor a) { return a.set_requires_grad() * 2; })(ones({2})), "compile",
                "leaf of its argument 0");
}
