// Every allocation of an action fails in turn.
#include <future>
#include <optional>

#include "robustness/trainer.hpp"
#include "robustness/watched_heap.hpp"
#include "support/testing.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

/// Runs an action under one shortage. False if that made it throw.
using Attempt = std::function<bool(const std::function<void()>& action)>;

/// Calls `trial` with the first allocation of its attempt failing, then the second, until none is left to fail.
///
/// Each trial has a new thread, so it makes its tape's memory and its workers anew, and all must be gone after it.
void fail_each_allocation(Shortage shortage, const std::function<Verdict(const Attempt&)>& trial) {
    std::int64_t throws = 0;
    const auto run = [&](std::int64_t allowed) {
        const Attempt attempt = [&](const std::function<void()>& action) {
            release_cached_memory();
            try {
                const FailingAllocations failing(allowed, shortage);
                action();
                return true;
            } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): counted below
            } catch (const Error& error) {
                if (std::string_view(error.what()).find("out of memory") == std::string_view::npos) throw;
            }
            ++throws;
            return false;
        };
        return std::async(std::launch::async, trial, attempt).get();
    };
    REQUIRE(run(INT64_MAX));
    const std::int64_t blocks = settled_heap_blocks();
    std::int64_t allowed = 0;
    do {
        if (const Verdict verdict = run(allowed); !verdict)
            FAIL("after " << allowed << " allocations: " << verdict);
        release_cached_memory();
        const std::int64_t leaked = heap_blocks() == blocks ? 0 : settled_heap_blocks() - blocks;
        if (leaked != 0) FAIL("after " << allowed << " allocations: " << leaked << " blocks leaked");
        ++allowed;
    } while (FailingAllocations::have_struck());
    // A few failures do no harm: there is then one worker less, or one block less in a cache.
    CHECK(throws > 0);
    CHECK(throws >= allowed - 12);
}

/// A trainer that each trial finds in the same state, and the bits that a step from there gives.
struct Rewindable : Trainer {
    Rewindable() : Trainer(1) {
        step();
        for (const auto& [name, x] : live) start[name] = x.clone();
        weights_before = bits_of(live_weights);
        rewind();
        step();
        after = bits_of(live);
    }

    void rewind() {
        for (const auto& [name, x] : live) x.copy_from(start.at(name));
        manual_seed(2);
    }

    /// Tries `take_step`. After a failure the weights must be as before, and a second step must be right.
    Verdict survives(const Attempt& attempt, const std::function<void()>& take_step) {
        rewind();
        if (!attempt(take_step)) {
            if (bits_of(live_weights) != weights_before) return {"the failed step changed the weights"};
            optimizer.zero_grad();
            rewind();
            take_step();
        }
        return {bits_of(live) == after ? "" : "the step gave other bits"};
    }

    NamedTensors live = state();
    NamedTensors live_weights = weights();
    NamedTensors start;
    std::string weights_before;
    std::string after;
};

constexpr DeviceOptions alone{.workers = 1};
constexpr DeviceOptions with_workers{.workers = 3};
constexpr DeviceOptions isolated{.tiles = 4, .tile_memory = 64 << 10, .workers = 2, .isolated = true};

}  // namespace

TEST_CASE("a training step survives the failure of each allocation") {
    const auto [options, shortage] =
        GENERATE(std::pair(alone, Shortage::Brief), std::pair(with_workers, Shortage::Lasting),
                 std::pair(isolated, Shortage::Lasting));
    CAPTURE(options.workers, options.isolated);
    const Device device(options);
    const DeviceScope here(device);
    Rewindable trainer;
    fail_each_allocation(shortage, [&](const Attempt& attempt) {
        const DeviceScope scope(device);
        return trainer.survives(attempt, [&] { trainer.step(); });
    });
}

TEST_CASE("capturing a step survives the failure of each allocation") {
    nn::Sequential model(nn::Linear(3, 4), nn::Dropout(0.5));
    optim::SGD optimizer(model.parameters(), {.momentum = 0.9});
    const Streams streams{{"x", {{2, 3}}}};
    const NamedTensors inputs{{"x", randn({2, 3})}};
    const Program::Body step = [&](const NamedTensors& in) -> NamedTensors {
        Tape tape;
        const Tensor loss = sum(model(in.at("x")) * from_vector({1.0F, 2.0F, 3.0F, 4.0F}, {4}));
        tape.backward(loss);
        const Tensor gradient = model.parameters()[0].grad();
        optimizer.step();
        optimizer.zero_grad();
        return {{"gradient", gradient}};
    };
    manual_seed(1);
    const std::string expected = bits_of(step(inputs));
    fail_each_allocation(GENERATE(Shortage::Brief, Shortage::Lasting), [&](const Attempt& attempt) -> Verdict {
        std::optional<Program> program;
        if (!attempt([&] { program.emplace(streams, step); })) program.emplace(streams, step);
        manual_seed(1);
        return {bits_of(program->run(inputs)) == expected ? "" : "the program gave other bits"};
    });
}

TEST_CASE("a captured step survives the failure of each allocation") {
    const DeviceScope here(Device(GENERATE(with_workers, isolated)));
    Rewindable trainer;
    Program program = trainer.captured();
    fail_each_allocation(GENERATE(Shortage::Brief, Shortage::Lasting), [&](const Attempt& attempt) {
        // An input that lies otherwise is copied, and an output that is still held is made anew.
        const NamedTensors inputs{{"x", strided_copy(trainer.batch.at("x"))}, {"y", trainer.batch.at("y")}};
        const NamedTensors held = program.run(inputs);
        return trainer.survives(attempt, [&] { program.run(inputs); });
    });
}

TEST_CASE("every registered op and its rule survive the failure of each allocation") {
    for (const RegisteredOp& op : registered_ops()) {
        CAPTURE(op.name);
        const Sample sample = op.samples().front();
        const auto differentiate = [&](Tensors& results) {
            manual_seed(1);
            Tensors inputs;
            for (const Tensor& x : sample.inputs)
                inputs.push_back(x.detach().set_requires_grad(is_floating(x.dtype())));
            Tape tape;
            results.assign(1, sample.function(inputs));
            if (tape.recorded(results[0])) tape.backward(results[0], results[0].detach());
            for (const Tensor& x : inputs) results.push_back(x.grad());
        };
        Tensors expected;
        differentiate(expected);
        fail_each_allocation(Shortage::Lasting, [&](const Attempt& attempt) -> Verdict {
            Tensors results;
            if (!attempt([&] { differentiate(results); })) differentiate(results);
            return {bits_of(results) == bits_of(expected) ? "" : "the op gave other bits"};
        });
    }
}

TEST_CASE("a tape goes on after a failed allocation, and a failed pass changes no gradient") {
    // Shapes of more than six axes are on the heap.
    const Shape shape = GENERATE(Shape{2, 3}, Shape{2, 1, 1, 1, 1, 1, 1, 3});
    const bool keep = GENERATE(false, true);
    fail_each_allocation(Shortage::Lasting, [&](const Attempt& attempt) -> Verdict {
        const Tensor a = full(shape, 2).set_requires_grad();
        const Tensor b = full(shape, 3).set_requires_grad();
        a.set_grad(full(shape, 100));
        const Tensor held = a.grad();
        Tape tape({.keep = keep});
        on_gradient(b, [](const Tensor& gradient) { return gradient * 2; });
        const auto pass = [&] {
            const Tensor y = a * a * b;
            Tape inner;
            tape.backward(sum(y + inner.gradient(sum(a * a), {a})[0]));
        };
        if (!attempt(pass)) {
            if (!same_bits(a.grad(), full(shape, 100)) || b.grad().defined()) return {"a gradient changed"};
            pass();
        }
        // The sum is of a^2 b + 2a.
        const Verdict for_a = same_bits(a.grad(), full(shape, 114));
        return for_a ? same_bits(b.grad(), full(shape, 8)) : for_a;
    });
}

TEST_CASE("a loader survives the failure of each allocation, on any of its threads") {
    const Tensor values = reshape(arange(12, DType::Float32), {6, 2});
    fail_each_allocation(GENERATE(Shortage::Brief, Shortage::Lasting), [&](const Attempt& attempt) -> Verdict {
        DataLoader loader(TensorDataset(values, values), {.batch_size = 2, .workers = 2});
        float total = 0;
        const auto epoch = [&] {
            total = 0;
            for (const Batch& batch : loader) total += sum(batch.input).item<float>();
        };
        if (!attempt(epoch)) epoch();
        return {total == 66 ? "" : "the epoch missed examples"};
    });
}

TEST_CASE("a profiler survives the failure of each allocation") {
    const Tensor x = randn({3, 4}).set_requires_grad();
    fail_each_allocation(Shortage::Brief, [&](const Attempt& attempt) -> Verdict {
        const Profiler profiler;
        const auto pass = [&] {
            Tape tape;
            tape.gradient(sum(tanh(x)), {x});
        };
        attempt(pass);
        pass();
        return {profiler.table().find("tanh") != std::string::npos ? "" : "the profile lacks an op"};
    });
}

TEST_CASE("a borrowed buffer stays the caller's if there is no memory for its tensor") {
    fail_each_allocation(Shortage::Lasting, [](const Attempt& attempt) -> Verdict {
        float value = 1;
        int releases = 0;
        const bool made = attempt([&] { from_buffer(&value, Shape(8, 1), {.on_release = [&] { ++releases; }}); });
        return {releases == (made ? 1 : 0) ? "" : "on_release was called wrongly"};
    });
}

TEST_CASE("files are saved and loaded again after there was no memory for a tensor") {
    const TemporaryFolder folder;
    const Tensor image = (rand({3, 4, 5}) * 255).to(DType::UInt8).to(Layout::ChannelsLast);
    fail_each_allocation(Shortage::Tensors, [&](const Attempt& attempt) -> Verdict {
        Tensor loaded;
        const auto round_trips = [&] {
            save_safetensors(folder / "a.safetensors", {{"x", image}});
            save_npy(folder / "a.npy", load_safetensors(folder / "a.safetensors").at("x"));
            save_png(folder / "a.png", load_npy(folder / "a.npy"));
            loaded = load_image(folder / "a.png", {.dtype = DType::UInt8});
        };
        if (!attempt(round_trips)) round_trips();
        const auto files = std::distance(std::filesystem::directory_iterator(folder.path()), {});
        return files == 3 ? same_bits(loaded, image) : Verdict{"a temporary file was left"};
    });
}

TEST_CASE("a request for more memory than there is fails at once, and costs nothing") {
    Rewindable trainer;
    const std::size_t live = memory_stats().live_bytes;
    const std::int64_t million = 1'000'000;
    {
        const Tape tape;
        const Tensor x = ones({1, 1, 1, 1}).set_requires_grad();
        CHECK_FAILS(zeros({million, million, 100}), "out of memory", "smaller batch");
        CHECK_FAILS(interpolate(x, {.size = {10 * million, 10 * million}}), "out of memory");
        CHECK_FAILS(broadcast_to(x, {1, 1, 10 * million, 10 * million}) * 2, "out of memory");
        CHECK_FAILS(Program({{"x", {{million, million, 100}}}}, [](const NamedTensors& in) { return in; }),
                    "out of memory");
    }
    CHECK(memory_stats().live_bytes == live);
    trainer.rewind();
    trainer.step();
    CHECK((bits_of(trainer.live) == trainer.after));
}
