#include <sstream>

#include "support/testing.hpp"
#include "support/warnings.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

struct ResidualBlock : nn::Module {
    TILEGRAD_CHILD(widen, nn::Linear(32, 128));
    TILEGRAD_CHILD(dropout, nn::Dropout(0.1));
    TILEGRAD_CHILD(narrow, nn::Linear(128, 32));
    TILEGRAD_CHILD(norm, nn::BatchNorm1d(32));

    Tensor forward(Tensor x) override { return norm(x + narrow(dropout(gelu(widen(x))))); }
};

struct Trainer {
    nn::Sequential model;
    std::optional<optim::Optimizer> optimizer;
    Tensor x;

    Trainer() {
        manual_seed(6);
        for (int block = 0; block < 16; ++block) model.push_back(ResidualBlock());
        optimizer = optim::Adam(model.parameters());
        x = randn({512, 32});
    }

    Tensor operator()(const Tensor& input) {
        Tape tape;
        const Tensor loss = mse_loss(model(input), input);
        tape.backward(loss);
        optimizer->step();
        optimizer->zero_grad();
        return loss;
    }
};

ProgramMemory usual_memory() {
    Trainer trainer;
    auto step = compile(std::ref(trainer));
    step(trainer.x);
    return step.program().memory();
}

}  // namespace

TEST_CASE("a program recomputes until it fits, says what that costs, and keeps its bits") {
    const bool is_isolated = GENERATE(false, true);
    DeviceOptions device{.tiles = 16, .tile_memory = 256 << 10, .isolated = is_isolated};
    const DeviceScope unlimited((Device(device)));
    Trainer eager;
    const Tensor losses[] = {eager(eager.x), eager(eager.x)};
    const ProgramMemory usual = usual_memory();
    const std::size_t limit = usual.total_bytes() - 2 * usual.arena_bytes / 3;
    // The limit is the device's in one case, and the program's in the other.
    device.memory = is_isolated ? limit : 0;
    const DeviceScope limited((Device(device)));

    const std::size_t idle = memory_stats().live_bytes;
    Trainer trainer;
    auto step = compile(std::ref(trainer), {{.memory = is_isolated ? 0 : limit}});
    Tensor first;
    CHECK_WARNS(first = step(trainer.x), "Program", "would need", "recomputes", "% to the work");
    CHECK(same_bits(first, losses[0]));
    reset_peak_memory();
    CHECK(same_bits(step(trainer.x), losses[1]));
    for (const auto& [name, x] : eager.model.state_dict()) CHECK(same_bits(trainer.model.state_dict().at(name), x));

    const ProgramMemory memory = step.program().memory();
    CHECK(memory.total_bytes() <= limit);
    CHECK(memory.limit_bytes == limit);
    CHECK(memory.unconstrained_bytes == usual.total_bytes());
    CHECK(memory.bytes_per_tile == (memory.total_bytes() + 15) / 16);
    CHECK((memory.extra_work > 0.05 && memory.extra_work < 0.6));
    // The allocator counts a header for each tensor too.
    CHECK(memory_stats().peak_bytes - idle <= limit + (64 << 10));
    CHECK(memory_stats().peak_bytes - idle >= memory.total_bytes());
    CHECK_THAT((std::ostringstream() << memory).str(), Catch::Matchers::EndsWith("% to the work."));
}

TEST_CASE("a program that fits is left as it is") {
    const ProgramMemory usual = usual_memory();
    Trainer trainer;
    auto step = compile(std::ref(trainer), {{.memory = usual.total_bytes()}});
    step(trainer.x);
    CHECK(step.program().memory().total_bytes() == usual.total_bytes());
    CHECK(step.program().memory().extra_work == 0);
}

TEST_CASE("a program that cannot fit lists its largest tensors by layer, and changes nothing") {
    Trainer trainer;
    const Tensor before = trainer.model.parameters()[0].clone();
    auto step = compile(std::ref(trainer), {{.memory = 1'000'000}});
    CHECK_FAILS(step(trainer.x), "Program: it needs ", "the memory has 1000000 (976.6 KiB)", "256.0 KiB  ",
                ".widen: float32 (512, 128), made by linear");
    CHECK(same_bits(trainer.model.parameters()[0], before));
    CHECK(!trainer.model.parameters()[0].grad().defined());
}

TEST_CASE("only the preset with a Mk2's memory refuses a model that is too large for it") {
    CHECK(ipu_mk2.memory == 0);
    CHECK(ipu_mk2_900mb.memory == std::size_t{1472} * 624 * 1024);
    // Tracing touches no tensor, so this takes no gigabyte.
    const Streams streams{{"x", {{1 << 28}}}};
    const auto total = [](const NamedTensors& in) { return NamedTensors{{"y", sum(in.at("x"))}}; };
    {
        const DeviceScope scope((Device(ipu_mk2)));
        CHECK(Program(streams, total).memory().total_bytes() > ipu_mk2_900mb.memory);
    }
    const DeviceScope scope((Device(ipu_mk2_900mb)));
    CHECK_FAILS(Program(streams, total), "the memory has 940572672", "1.0 GiB  float32 (268435456), an input");
}

TEST_CASE("eager code on a device with a limit refuses a kernel whose operands exceed it") {
    const Tensor x = ones({1 << 16});
    const DeviceScope scope(Device({.tiles = 4, .tile_memory = 64 << 10, .isolated = true, .memory = 256 << 10}));
    CHECK_FAILS(exp(x), "exp", "take 524288 bytes", "has 262144");
    CHECK(sum(slice(x, 0, 0, 100)).item<float>() == 100);
}

TEST_CASE("under a limit, an input that the program also writes as its state is refused") {
    const Tensor state = ones({2});
    auto step = compile([&](const Tensor& x) { state.copy_from(x + 1); }, {{.memory = 1 << 20}});
    CHECK_FAILS(step(state), "shares memory", "clone()");
    step(state.clone());
    CHECK(has_values(state, {2, 2}));
}
