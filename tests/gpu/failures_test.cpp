// Choosing a GPU, and what goes wrong on one.
#include <thread>

#include "gpu/stand_in.hpp"
#include "reference_models.hpp"
#include "support/warnings.hpp"
#include "tilegrad/extend.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

TEST_CASE("a device is found by its name, and a wrong name lists what there is") {
    CHECK_FALSE(Device::named("cpu").is_gpu());
    CHECK(Device::named("opencl:0").is_gpu());
    CHECK(Device::named("opencl:0").name().starts_with("opencl:0 ("));
    for (const char* name : {"tpu", "", "CUDA", "cuda:", "cuda:-1", "cuda:1x", "gpu:0", "cpu:0"})
        CHECK_FAILS(Device::named(name), "Device", "is unknown", "opencl:0 (", "cuda");
    CHECK_FAILS(Device::named("opencl:99"), "no device 'opencl:99'", "opencl:0 (");
    CHECK_FAILS(Device::named("cuda:99"), "no device 'cuda:99'", "opencl:0 (");
}

TEST_CASE("bad input that a kernel finds is an error at the next read, once") {
    const DeviceScope scope(Device::named("opencl"));
    const Tensor x = ones({3, 4});
    const Tensor bad = from_vector<std::int64_t>({0, 7, 1}, {3});
    CHECK_FAILS(sum(index_select(x, 0, bad)).item<float>(), "index_select", "an index is 7, but must be in [0, 3)");
    CHECK_FAILS(scatter_add(x, 1, unsqueeze(-bad * (bad > 1), 1), x).to_vector<float>(), "scatter_add", "is -7");
    CHECK_FAILS(cross_entropy(x, bad).item<float>(), "cross_entropy", "a label is 7, but must be in [0, 4)");
    CHECK_FAILS(floor_divide(bad, bad).to_vector<int>(), "floor_divide", "divided by 0");
    binary_cross_entropy(x * 2, x);
    CHECK_FAILS(current_device().wait(), "binary_cross_entropy");
    CHECK(sum(x).item<float>() == 12);
}

TEST_CASE("no step is taken between a bad label and its error") {
    const DeviceScope scope(Device::named("opencl"));
    const Tensor logits = zeros({2, 3}).set_requires_grad();
    optim::SGD optimizer({logits}, {.lr = 6});
    for (const std::int64_t label : {0, 9, 1}) {
        Tape tape;
        tape.backward(cross_entropy(logits, full({2}, label, DType::Int64)));
        optimizer.step();
        optimizer.zero_grad();
    }
    CHECK_FAILS(logits.to_vector<float>(), "a label is 9");
    CHECK(has_values(logits, {2, -1, -1, 2, -1, -1}, 1e-6));
}

TEST_CASE("a fault goes to the thread that caused it, or to one that reads its results") {
    const Device gpu = Device::named("opencl");
    const DeviceScope scope(gpu);
    const Tensor x = ones({3});
    const Tensor bad = index_select(x, 0, full({1}, 5, DType::Int64));
    float total = 0;
    Tensor from_thread;
    std::jthread([&] {
        const DeviceScope own_scope(gpu);
        total = sum(x + x).item<float>();
        from_thread = index_select(x, 0, full({1}, 6, DType::Int64));
    }).join();
    CHECK(total == 6);
    CHECK_FAILS(bad.item<float>(), "an index is 5");
    CHECK_FAILS(from_thread.item<float>(), "an index is 6");
}

TEST_CASE("a Program's fault is not lost to a download in the middle of its run") {
    const DeviceScope scope(Device::named("opencl"));
    Program program({{"x", {{3}}}, {"other", {{1}}}}, [](const NamedTensors& in) {
        const Tensor y = index_select(in.at("x"), 0, full({1}, 99, DType::Int64));
        launch({.name = "look", .space = {{1}}, .operands = {reads(in.at("other"))}}, [](const Block&) {});
        return NamedTensors{{"y", y}};
    });
    CHECK_FAILS(program.run({{"x", ones({3})}, {"other", ones({1})}}).at("y").item<float>(), "an index is 99");
}

TEST_CASE("a GPU that is out of memory names the op, and goes on afterwards") {
    StandIn& stand_in = StandIn::make();
    const DeviceScope scope(stand_in.device);
    stand_in.driver.room = 1 << 20;
    const Tensor x = ones({100'000});
    CHECK_FAILS(exp(broadcast_to(x, {2, 100'000})), "exp", "stand-in", "out of memory", "800000 bytes");
    // Each of these fits only once the cache has given up the one before.
    for (const std::int64_t length : {130'000, 110'000, 140'000})
        CHECK(sum(ones({length})).item<float>() == length);
}

TEST_CASE("an optimizer's step that runs out of memory on the GPU changes nothing") {
    const Tensors weights{ones({8}).set_requires_grad(), ones({100'000}).set_requires_grad()};
    optim::Adam optimizer(weights);
    for (const Tensor& weight : weights) weight.set_grad(ones_like(weight));
    StandIn& stand_in = StandIn::make();
    stand_in.driver.room = 1 << 20;
    const DeviceScope scope(stand_in.device);
    CHECK_FAILS(optimizer.step(), "Adam", "out of memory");
    CHECK(has_values(weights[0], std::vector<double>(8, 1)));
    CHECK(has_values(optimizer.state_dict().at("0.steps"), {0, 0}));
}

TEST_CASE("neither a lost device nor a bad index spoils the last checkpoint") {
    const bool is_lost = GENERATE(false, true);
    const TemporaryFolder folder;
    StandIn& stand_in = StandIn::make();
    Tensor saved;
    {
        const DeviceScope scope(stand_in.device);
        benchmarks::Training training = benchmarks::reference_training("mlp");
        training.step();
        Checkpoint checkpoint(folder / "run");
        checkpoint.track("model", *training.model).save();
        saved = from_vector(training.model->parameters()[0].to_vector<float>(), {64, 16});
        training.step(index_select(training.input, 0, arange(32) + (is_lost ? 0 : 1)), training.target);
        stand_in.driver.is_lost = is_lost;
        CHECK_FAILS(checkpoint.save(), is_lost ? "the device is lost" : "an index is 32");
        if (is_lost) CHECK_FAILS(tanh(training.input), "tanh", "stand-in", "the device is lost");
    }
    const benchmarks::Training training = benchmarks::reference_training("mlp");
    Checkpoint(folder / "run").track("model", *training.model).load();
    CHECK(same_bits(training.model->parameters()[0], saved));
    CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("a GPU without float64 leaves those calls to the host, with a warning") {
    const Tensor x = randn({5, 40});
    const Tensor wide = x.to(DType::Float64);
    const Tensor expected = layer_norm(sigmoid(x), {40});
    const DeviceScope scope(StandIn::make(false).device);
    CHECK(close(layer_norm(sigmoid(x), {40}), expected, 1e-5));
    Tensor y;
    CHECK_WARNS(y = exp(wide), "exp", "stand-in", "float64", "runs on the host");
    CHECK(close(y, exp(x), 1e-6));
}
