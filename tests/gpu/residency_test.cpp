// When tensors move between the host and a GPU, and that every way to their values finds the present ones.
#include <thread>

#include "gpu/stand_in.hpp"
#include "reference_models.hpp"
#include "support/testing.hpp"
#include "support/warnings.hpp"
#include "tilegrad/extend.hpp"
#include "tilegrad/xtensor.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

StandIn& watched() {
    static StandIn& stand_in = StandIn::make();
    return stand_in;
}

Transfers transfers_of(const std::function<void()>& work) {
    const Transfers before = detail::thread_transfers;
    work();
    const Transfers& after = detail::thread_transfers;
    return {after.uploads - before.uploads, after.uploaded_bytes - before.uploaded_bytes,
            after.downloads - before.downloads, after.downloaded_bytes - before.downloaded_bytes};
}

template <class Make>
auto on_host(const Make& make) {
    const DeviceScope scope{Device()};
    return make();
}

}  // namespace

TEST_CASE("a tensor moves when it is needed, and stays") {
    const Tensor x = floats({1, 2, 3, 4}, {4});
    const DeviceScope scope(watched().device);
    Tensor y;
    CHECK(transfers_of([&] { y = concat({x + x, x * x}); }) == Transfers{1, 16, 0, 0});
    CHECK(transfers_of([&] { CHECK(y[7].item<float>() == 16); }) == Transfers{0, 0, 1, 32});
    CHECK(transfers_of([&] { CHECK(y.data<float>()[0] == 2); }) == Transfers{});
    CHECK(transfers_of([&] { y = y + y; }) == Transfers{});

    y.mutable_data<float>()[0] = 50;
    y[1].fill(7);
    CHECK(has_values(y, {50, 7, 12, 16, 2, 8, 18, 32}));
}

TEST_CASE("the CPU, a host kernel and another GPU all see what a GPU has written") {
    const Tensor x = floats({1, 2, 3, 4}, {4});
    const auto double_on = [&](const Device& device) {
        const DeviceScope scope(device);
        x.copy_from(x + x);
    };
    const Device opencl = Device::named("opencl");
    for (const Device& device : {watched().device, Device(), watched().device, opencl}) double_on(device);
    const DeviceScope scope(watched().device);
    launch({.name = "increment", .space = {{4}}, .operands = {updates(x)}}, [](const Block& block) {
        for (std::int64_t i = block.ranges[0].begin; i < block.ranges[0].end; ++i) ++block.views[0].at<float>(i);
    });
    CHECK(has_values(x + x, {34, 66, 98, 130}));
}

TEST_CASE("borrowed buffers and xtensor views stay the host's") {
    const DeviceScope scope(watched().device);
    std::vector<float> buffer{1, 2, 3, 4};
    const Tensor borrowed = from_buffer(buffer.data(), {4});
    borrowed.copy_from(borrowed + borrowed);
    CHECK(buffer == std::vector<float>{2, 4, 6, 8});
    buffer[0] = 10;
    CHECK(has_values(borrowed + borrowed, {20, 8, 12, 16}));

    const Tensor x = ones({4});
    const auto reader = as_xtensor<float>(x);
    x.fill(3);
    CHECK(reader(2) == 3);
    auto writer = as_mutable_xtensor<float>(x);
    CHECK(has_values(x + x, {6, 6, 6, 6}));
    writer(1) = 5;
    CHECK(has_values(x + x, {6, 10, 6, 6}));
}

TEST_CASE("a steady step uploads its batch and the optimizer's numbers, and neither waits nor allocates") {
    const bool captures = GENERATE(false, true);
    StandInDriver& driver = watched().driver;
    const DeviceScope scope(watched().device);
    benchmarks::Training training = benchmarks::reference_training("cnn-single");
    Program program = training.captured();
    const auto step = [&] {
        const Tensor x = on_host([&] { return rand(training.input.shape()); });
        const Tensor y = from_vector<std::int64_t>({3}, {1});
        return captures ? program.run({{"x", x}, {"y", y}}).at("loss") : training.step(x, y);
    };
    for (int i = 0; i < 6; ++i) step();

    const auto parameters = std::ssize(training.model->parameters());
    const std::pair before(driver.waits, driver.allocations);
    const int graph_runs = driver.graph_runs;
    Tensor loss;
    CHECK(transfers_of([&] { loss = step(); }) == Transfers{3, 28 * 28 * 4 + 8 + 64 * parameters, 0, 0});
    CHECK(driver.waits == before.first);
    CHECK(driver.allocations <= before.second + 1);  // The loss is kept.
    CHECK(driver.graph_runs - graph_runs == (captures ? 1 : 0));
    CHECK(transfers_of([&] { loss.item<float>(); }) == Transfers{0, 0, 1, 4});
}

TEST_CASE("a Program on a GPU follows host kernels, constants, and inputs that move") {
    const DeviceScope scope(watched().device);
    const auto function = [](const Tensor& x) {
        const Tensor counts = floats({1, 2, 3, 4}, {4});
        counts.copy_from(counts + x);
        const Tensor negated = empty({4});
        launch({.name = "negate", .space = {{4}}, .operands = {reads(counts), writes(negated)}},
               [](const Block& block) {
                   for (std::int64_t i = block.ranges[0].begin; i < block.ranges[0].end; ++i)
                       block.views[1].at<float>(i) = -block.views[0].at<float>(i);
               });
        return negated * x + counts;
    };
    Program program({{"x", {{4}}}},
                    [&](const NamedTensors& in) { return NamedTensors{{"y", function(in.at("x"))}}; });
    const Tensor all = arange(16).to(DType::Float32);
    const int graph_runs = watched().driver.graph_runs;
    for (int round = 0; round < 3; ++round) {
        for (const std::int64_t first : {0, 1, 4}) {
            const Tensor x = slice(all, 0, first, first + 4);
            CHECK(same_bits(program.run({{"x", x}}).at("y"), on_host([&] { return function(x); })));
        }
    }
    CHECK(watched().driver.graph_runs > graph_runs);
}

TEST_CASE("a compiled step on a GPU hoists, and recomputes to fit its memory, with the bits of eager code") {
    const DeviceScope scope(watched().device);
    const auto trained = [](std::optional<std::size_t> memory) {
        manual_seed(4);
        const Tensor frozen = randn({16, 16});
        const Tensor weight = (randn({16, 16}) / 4).set_requires_grad();
        const Tensor x = randn({256, 16});
        optim::SGD optimizer({weight}, {.lr = 0.1});
        const auto step = [&](const Tensor& input) {
            Tape tape;
            Tensor y = matmul(input, tanh(frozen));
            for (int layer = 0; layer < 12; ++layer) y = sin(matmul(y, weight));
            tape.backward(mean(y));
            optimizer.step();
            optimizer.zero_grad();
        };
        auto compiled = compile(step, {{.memory = memory.value_or(0)}});
        for (int i = 0; i < 3; ++i) {
            memory ? compiled(x) : step(x);
            if (i == 1) frozen.fill(0.1);
        }
        return std::pair(weight, memory ? compiled.program().listing() : "");
    };
    const Tensor expected = trained({}).first;
    const auto [weight, listing] = trained(0);
    CHECK(same_bits(weight, expected));
    CHECK(listing.find("hoisted") != std::string::npos);
    CHECK_WARNS([&] { CHECK(same_bits(trained(256 << 10).first, expected)); }(), "recomputes");
}

TEST_CASE("a hoisted result follows statistics that a GPU's kernel has written") {
    const DeviceScope scope(watched().device);
    nn::BatchNorm1d norm(4);
    const Tensor running_mean = norm.state_dict().at("running_mean");
    const auto function = [&](const Tensor& x) { return x + exp(running_mean); };
    auto compiled = compile(function);
    compiled(ones({4}));
    norm(randn({8, 4}) + 3);
    CHECK(same_bits(compiled(ones({4})), function(ones({4}))));
    CHECK(compiled.program().kernel_count() == 1);
}

TEST_CASE("a checkpoint moves from a GPU to the CPU, and back") {
    const TemporaryFolder folder;
    const auto train = [&](const std::vector<Device>& devices) {
        std::filesystem::remove(folder / "run");
        manual_seed(3);
        const auto [x, y] = std::pair(randn({32, 16}), randn({32, 1}));
        Tensors losses;
        for (const Device& device : devices) {
            const DeviceScope scope(device);
            benchmarks::Training training = benchmarks::reference_training("mlp");
            Checkpoint checkpoint(folder / "run");
            checkpoint.track("model", *training.model).track("optimizer", training.optimizer);
            if (checkpoint.exists()) checkpoint.load();
            for (int step = 0; step < 3; ++step) losses.push_back(training.step(x + rand({32, 16}), y).detach());
            checkpoint.save();
        }
        return stack(losses);
    };
    const Device gpu = Device::named("opencl");
    CHECK(close(train({gpu, Device(), gpu}), train({Device(), Device(), Device()}), 1e-5));
}

TEST_CASE("the profiler counts transfers, and shows the GPU's times") {
    const Tensor x = ones({64, 64});
    const DeviceScope scope(Device::named("opencl"));
    Profiler profiler;
    matmul(x, x)[0][0].item<float>();
    profiler.stop();
    (x + x).to_vector<float>();
    CHECK(profiler.transfers() == Transfers{1, 16384, 1, 16384});
    const OpProfile slowest = profiler.ops().at(0);
    CHECK(slowest.name == "matmul");
    CHECK(slowest.gpu_seconds > 0);
    for (const char* part : {"on the GPU", "opencl:0", "1 uploads of 16.0 KiB"})
        CHECK(profiler.table().find(part) != std::string::npos);
}

TEST_CASE("threads share a GPU, and the weights on it") {
    const Device gpu = Device::named("opencl");
    const Tensor weight = randn({16, 16});
    const Tensor expected = matmul(weight, weight);
    Tensors results(3);
    {
        std::vector<std::jthread> threads;
        threads.reserve(results.size());
        for (Tensor& result : results) {
            threads.emplace_back([&] {
                const DeviceScope scope(gpu);
                for (int i = 0; i < 20; ++i)
                    result = from_vector(matmul(weight, weight).to_vector<float>(), {16, 16});
            });
        }
    }
    for (const Tensor& result : results) CHECK(close(result, expected, 1e-5));
}
