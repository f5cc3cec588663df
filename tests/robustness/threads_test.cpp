// What users' threads may do side by side. The `threads` preset runs this under ThreadSanitizer.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <latch>
#include <thread>

#include "robustness/trainer.hpp"
#include "support/testing.hpp"
#ifdef TILEGRAD_TESTS_ONNX
#include "tilegrad/onnx.hpp"
#endif

using namespace tilegrad;
using namespace tilegrad::testing;

// A forked child starts workers, which ThreadSanitizer allows only if told so.
extern "C" const char* __tsan_default_options() { return "die_after_fork=0"; }

namespace {

constexpr int thread_count = 4;

/// Runs `job(0)` to `job(3)` at once, then one after the other, and wants the same bits from both. The threads come
/// first, so that they meet whatever the library sets up on first use.
void check_same_as_alone(const std::function<std::string(int thread)>& job) {
    std::latch start(thread_count);
    std::vector<std::future<std::string>> results;
    results.reserve(thread_count);
    for (int thread = 0; thread < thread_count; ++thread) {
        results.push_back(std::async(std::launch::async, [&, thread] {
            start.arrive_and_wait();
            return job(thread);
        }));
    }
    for (const auto& result : results) result.wait();
    for (int thread = 0; thread < thread_count; ++thread) {
        const std::string bits = results[thread].get();
        const bool is_same = !bits.empty() && bits == job(thread);
        CAPTURE(thread);
        CHECK(is_same);
    }
}

Device device_of(int thread) {
    return Device(thread == 3 ? DeviceOptions{.tiles = 8, .tile_memory = 64 << 10, .workers = 2, .isolated = true}
                              : DeviceOptions{.workers = thread + 1});
}

std::string trained(std::uint64_t seed) {
    Trainer trainer(seed, {4, 3, 20, 20});
    for (int step = 0; step < 3; ++step) trainer.step();
    return bits_of(trainer.state());
}

/// Whether `job` returns true in a forked process. One that hangs is ended by an alarm.
bool holds_in_fork(const std::function<bool()>& job) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(600);
        try {
            _exit(job() ? 0 : 1);
        } catch (...) {
            _exit(1);
        }
    }
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

TEST_CASE("threads that each train a model get the bits that they get alone") {
    check_same_as_alone([](int thread) {
        const DeviceScope scope(device_of(thread));
        return trained(thread);
    });
}

TEST_CASE("threads may each capture, profile and replay a step") {
    check_same_as_alone([](int thread) {
        const DeviceScope scope(device_of(thread));
        Trainer trainer(thread, {4, 3, 12, 12});
        const Profiler profiler;
        trainer.step();
        Program program = trainer.captured();
        for (int step = 0; step < 3; ++step) program.run(trainer.batch);
        std::int64_t kernels = 0;
        for (const OpProfile& op : profiler.ops()) kernels += op.kernels;
        return bits_of(trainer.state()) + std::to_string(kernels);
    });
}

TEST_CASE("threads may share a model for inference, eagerly or through programs of their own") {
    Trainer trainer(1);
    trainer.step();
    nn::TransformerEncoderLayer encoder(96, 4, {.feedforward = 96, .batch_first = true});
    trainer.model.eval();
    encoder.eval();
    const std::string before = bits_of(trainer.state());
    check_same_as_alone([&](int thread) {
        const DeviceScope scope(device_of(thread));
        manual_seed(thread);
        // The encoder's products are large enough to be packed.
        Tensors outputs{encoder(randn({1, 96, 96}))};
        for (std::int64_t side = 8; side < 16; ++side) outputs.push_back(trainer.model(randn({2, 3, side, side})));
        Program program({{"x", {{2, 3, 8, 8}}}},
                        [&](const NamedTensors& in) { return NamedTensors{{"y", trainer.model(in.at("x"))}}; });
        outputs.push_back(program.run({{"x", trainer.batch.at("x")}}).at("y"));
        return bits_of(outputs);
    });
    CHECK((bits_of(trainer.state()) == before));
}

#ifdef TILEGRAD_TESTS_ONNX
TEST_CASE("threads may share a model from an ONNX file") {
    onnx::Model model = onnx::load(TILEGRAD_TESTS_FOLDER "/onnx/files/pytorch.onnx");
    model.eval();
    const Tensor x = load_safetensors(TILEGRAD_TESTS_FOLDER "/onnx/files/pytorch.safetensors").at("x");
    check_same_as_alone([&](int thread) { return bits_of(Tensors{model(x * (thread + 1)), model(x)}); });
}
#endif

TEST_CASE("threads may take gradients for shared weights, each on its own tape") {
    Trainer trainer(1);
    trainer.model.norm.eval();
    const Tensors weights = trainer.model.parameters();
    check_same_as_alone([&](int thread) {
        const DeviceScope scope(device_of(thread));
        manual_seed(thread);
        Tape outer;
        Tape inner;
        const Tensor loss = cross_entropy(trainer.model(trainer.batch.at("x")), trainer.batch.at("y"));
        const Tensors first = inner.gradient(loss, weights);
        return bits_of(first) + bits_of(outer.gradient(sum(first[0] * first[0]), weights));
    });
}

TEST_CASE("threads may run every registered op and its rule on the same inputs") {
    std::vector<Sample> samples;
    for (const RegisteredOp& op : registered_ops()) {
        for (Sample& sample : op.samples()) samples.push_back(std::move(sample));
    }
    check_same_as_alone([&](int /*thread*/) {
        manual_seed(1);
        std::string bits;
        for (const Sample& sample : samples) {
            Tensors inputs;
            for (const Tensor& x : sample.inputs)
                inputs.push_back(x.detach().set_requires_grad(is_floating(x.dtype())));
            Tape tape;
            const Tensor y = sample.function(inputs);
            if (tape.recorded(y)) tape.backward(y, y.detach());
            for (Tensor& x : inputs) x = x.grad();
            bits += bits_of(Tensors{y}) + bits_of(inputs);
        }
        return bits;
    });
}

TEST_CASE("threads may crowd each other's tables out of the resize cache") {
    const Tensor x = randn({1, 2, 40});
    check_same_as_alone([&](int thread) {
        // One table serves both layouts, and keeps the lanes of the last.
        const Tensor input = x.to(thread % 2 == 0 ? Layout::ChannelsFirst : Layout::ChannelsLast);
        Tensors outputs;
        for (std::int64_t length = 8; length < 300; ++length) {
            outputs.push_back(interpolate(input, {.size = {length}, .mode = Interpolation::Linear}));
        }
        return bits_of(outputs);
    });
}

TEST_CASE("threads may each prefetch from one data set") {
    const Tensor photos = rand({12, 3, 10, 10});
    const auto data = std::make_shared<const FunctionDataset>(12, [&](std::int64_t index) {
        const Tensor larger =
            interpolate(unsqueeze(photos[index], 0), {.size = {12}, .mode = Interpolation::Cubic});
        return Example{dropout(larger[0], 0.1), randint(0, 5, {})};
    });
    check_same_as_alone([&](int thread) {
        Trainer trainer(thread);
        DataLoader loader(data, {.batch_size = 3, .shuffle = true, .workers = 1 + thread % 2});
        loader.begin();  // A loop that is left early stops its threads.
        for (const auto& [x, y] : loader) trainer.step(x, y);
        return bits_of(trainer.state());
    });
}

TEST_CASE("threads that never seed themselves draw different numbers") {
    manual_seed(1);
    const auto draw = [] { return bits_of(Tensors{rand({8})}); };
    auto first = std::async(std::launch::async, draw);
    auto second = std::async(std::launch::async, draw);
    CHECK((first.get() != second.get()));
    CHECK(random_state() == RandomState{.seed = 1});
}

TEST_CASE("tensors may be freed on any thread, and after the one that made them has ended") {
    const std::size_t live = memory_stats().live_bytes;
    const auto make = [] {
        const Tape tape;
        Tensors made;
        for (std::int64_t length = 1; length < 100'000; length *= 2)
            made.push_back(ones({length}).set_requires_grad() * 2);
        return made;
    };
    {
        Tensors made = std::async(std::launch::async, make).get();
        // Whichever thread is last frees them, while others use and empty the caches.
        std::vector<std::future<float>> totals;
        totals.reserve(thread_count);
        for (int thread = 0; thread < thread_count; ++thread) {
            totals.push_back(std::async(std::launch::async, [own = made]() mutable {
                float total = 0;
                for (Tensor& x : own) {
                    total += sum(relu(std::move(x))).item<float>();
                    if (memory_stats().cached_bytes > 100'000) release_cached_memory();
                }
                return total;
            }));
        }
        made.clear();
        for (auto& total : totals) CHECK(total.get() == 2 * 131071);
    }
    CHECK(memory_stats().live_bytes == live);
}

TEST_CASE("a tape refuses passes on another thread, but may end there") {
    const Tensor w = ones({2}).set_requires_grad();
    std::unique_ptr<Tape> tape;
    Tensor loss;
    const auto record = [&] {
        tape = std::make_unique<Tape>();
        loss = sum(w * w);
    };
    SECTION("after its own thread") {
        std::thread(record).join();
        CHECK_FAILS(tape->backward(loss), "another thread");
        tape.reset();
    }
    SECTION("while its own thread waits") {
        record();
        std::thread([&] { tape.reset(); }).join();
        CHECK(!is_tracked(w));
    }
    record();
    tape->backward(loss);
    CHECK(has_values(w.grad(), {2, 2}));
}

TEST_CASE("a forked process trains with workers of its own, and finishes its parent's epoch") {
    const DeviceScope scope(Device({.workers = 2}));
    const std::string expected = trained(1);
    DataLoader loader(TensorDataset(arange(100)), {.batch_size = 10});
    std::optional<DataLoader::Iterator> batch = loader.begin();
    const auto rest_of_epoch = [&] {
        std::int64_t total = 0;
        for (; *batch != DataLoader::end(); ++*batch) total += sum((*batch)->input).item<std::int64_t>();
        return total;
    };
    CHECK(holds_in_fork([&] { return trained(1) == expected && rest_of_epoch() == 4950; }));
    CHECK(rest_of_epoch() == 4950);
}

TEST_CASE("a fork never finds a cache locked by a thread that it lacks") {
    const auto use_caches = [](std::int64_t length) {
        const Tensor large = empty({100'000});
        return interpolate(ones({1, 1, 40}), {.size = {8 + length % 200}, .mode = Interpolation::Linear}).defined();
    };
    use_caches(0);
    const std::jthread busy([&](const std::stop_token& stop) {
        for (std::int64_t length = 0; !stop.stop_requested(); ++length) use_caches(length);
    });
    for (int round = 0; round < 40; ++round) REQUIRE(holds_in_fork([&] { return use_caches(round); }));
}

// What the docs forbid, to show that ThreadSanitizer sees into the library.
TEST_CASE("two threads write to one tensor", "[.race]") {
    const Tensor shared = zeros({4});
    const std::jthread other([&] { shared.fill(1); });
    shared.fill(2);
}
