// Users' code throws at each place where the library calls it.
#include <atomic>
#include <future>
#include <thread>

#include "robustness/trainer.hpp"
#include "robustness/watched_heap.hpp"
#include "support/testing.hpp"
#include "tilegrad/extend.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

/// No std::exception, so that nothing can catch it by accident.
struct Mishap {};

/// Throws at the chosen one of the places that it is asked at.
class Fuse {
public:
    void blow_after(int places) { left_ = places; }
    bool has_blown() const { return left_ < 0; }
    void check() {
        if (left_-- == 0) throw Mishap();
    }

private:
    std::atomic<int> left_ = INT32_MAX;
};

/// A copy of `x`, by a kernel of many blocks.
Tensor copy_by_kernel(const Tensor& x, Fuse& fuse) {
    const Tensor flat = reshape(x, {-1});
    const Tensor y = empty_like(flat);
    launch({.name = "fused_copy", .space = {{x.numel()}}, .operands = {reads(flat), writes(y)}, .cost = 200},
           [&fuse](const Block& block) {
               fuse.check();
               for (auto i = block.ranges[0].begin; i < block.ranges[0].end; ++i) {
                   block.views[1].at<float>(i) = block.views[0].at<float>(i);
               }
           });
    return reshape(y, x.shape());
}

/// An op that throws as the tape takes it over.
struct Immovable {
    static constexpr std::string_view name = "immovable";
    static constexpr Saves saves = save::inputs;
    Fuse* fuse;
    std::vector<int> payload = {1, 2, 3};

    explicit Immovable(Fuse& chosen) : fuse(&chosen) {}
    Immovable(const Immovable& other) : fuse(other.fuse) { fuse->check(); }

    static Tensor forward(const Tensor& x) { return x * 1; }
    static void backward(BackwardStep& step) { step.give(0, step.dy()); }
};

/// A trainer whose step passes through a kernel, a rule, hooks and a recomputed block of the user's.
struct FusedTrainer : Trainer {
    FusedTrainer() : Trainer(1) {}

    Tensor loss_of(const Tensor& x, const Tensor& y) {
        const Function copy = custom_op(
            "copy", [this](const Tensors& in) { return copy_by_kernel(in[0], fuse); },
            [this](const Tensor& dy, const Tensors&, const Tensor&) {
                fuse.check();
                return Tensors{copy_by_kernel(dy, fuse)};
            });
        const auto block = [copy](const Tensors& in) { return copy({dropout(in[0], 0.5)}); };
        const GradientHook hook = [this](const Tensor& gradient) {
            fuse.check();
            return gradient * 0.5;
        };
        const Tensor images = nn::recompute(block, {x * gain});
        on_gradient(images, hook);
        on_gradient(run_op(Immovable(fuse), images), hook);
        return cross_entropy(model(run_op(Immovable(fuse), images)), y);
    }

    void train(Tape& tape, const NamedTensors& in) {
        tape.backward(loss_of(in.at("x"), in.at("y")));
        optimizer.step();
        optimizer.zero_grad();
        gain.set_grad({});
    }

    Fuse fuse;
    Tensor gain = ones({}).set_requires_grad();
};

/// Has a step throw after `places`, and takes it again. Gives the weights, or nothing if there was no such place.
std::string weights_after_mishap(const Device& device, bool captures, int places) {
    const DeviceScope scope(device);
    FusedTrainer trainer;
    const std::string before = bits_of(trainer.weights());
    // One tape serves both steps.
    Tape tape;
    std::optional<Program> program;
    if (captures) {
        program.emplace(Streams{{"x", {{2, 3, 8, 8}}}, {"y", {{2}, DType::Int64}}}, [&](const NamedTensors& in) {
            Tape own;
            trainer.train(own, in);
            return NamedTensors();
        });
    }
    const auto step = [&] {
        manual_seed(2);
        captures ? void(program->run(trainer.batch)) : trainer.train(tape, trainer.batch);
    };
    if (places >= 0) {
        trainer.fuse.blow_after(places);
        try {
            step();
            return trainer.fuse.has_blown() ? "the exception was lost" : "";
        } catch (const Mishap&) {
            if (nn::is_recomputing()) return "still recomputing";
            if (bits_of(trainer.weights()) != before) return "the failed step changed the weights";
        }
    }
    step();
    return bits_of(trainer.weights());
}

}  // namespace

TEST_CASE(
    "what a kernel, a rule, a hook or a recomputed block throws reaches the caller, and the next step is right") {
    const Device device(
        GENERATE(DeviceOptions{.workers = 1}, DeviceOptions{.workers = 3},
                 DeviceOptions{.tiles = 4, .tile_memory = 64 << 10, .workers = 2, .isolated = true}));
    const bool captures = GENERATE(false, true);
    CAPTURE(device.options().workers, captures);
    const auto weights_after = [&](int places) {
        return std::async(std::launch::async, weights_after_mishap, device, captures, places).get();
    };
    const std::string expected = weights_after(-1);
    int places = 0;
    for (;; ++places) {
        const std::int64_t blocks = settled_heap_blocks();
        if (const std::string weights = weights_after(places); weights.empty()) {
            break;
        } else if (weights != expected) {  // NOLINT(readability-else-after-return): `weights` ends here
            FAIL("place " << places << ": " << (weights.size() < 100 ? weights : "other bits"));
        }
        const std::int64_t leaked = settled_heap_blocks() - blocks;
        if (leaked != 0) FAIL("place " << places << " leaked " << leaked << " blocks");
    }
    CHECK(places >= 12);
}

TEST_CASE("what a worker throws reaches the caller once the other workers have stopped") {
    const DeviceScope scope(Device({.workers = 2}));
    const Tensor y = empty({1 << 20});
    const auto caller = std::this_thread::get_id();
    for (int round = 0; round < 3; ++round) {
        std::atomic<bool> has_thrown = false;
        std::atomic<int> running = 0;
        const auto kernel = [&](const Block& /*block*/) {
            if (std::this_thread::get_id() != caller) {
                has_thrown = true;
                throw Mishap();
            }
            ++running;
            while (!has_thrown) std::this_thread::yield();
            --running;
        };
        CHECK_THROWS_AS(launch({.name = "test", .space = {{y.numel()}}, .operands = {writes(y)}}, kernel), Mishap);
        CHECK(running == 0);
        CHECK(sum(y.fill(round)).item<int>() == round << 20);
    }
}

TEST_CASE("a pass that threw can be run again on a tape that keeps its ops") {
    Fuse fuse;
    const Tensor x = full({3}, 2).set_requires_grad();
    Tape tape({.keep = true});
    const Tensor y = x * x;
    on_gradient(GENERATE(true, false) ? x : y, [&](const Tensor& gradient) {
        fuse.check();
        return gradient;
    });
    const Tensor loss = sum(y * x);
    fuse.blow_after(0);
    CHECK_THROWS_AS(tape.backward(loss), Mishap);
    CHECK(!x.grad().defined());
    tape.backward(loss);
    CHECK(has_values(x.grad(), {12, 12, 12}));
}

TEST_CASE("an optimizer that refuses one parameter updates none") {
    const Tensors parameters{ones({3}).set_requires_grad(), broadcast_to(ones({1}), {3}).set_requires_grad()};
    optim::Adam optimizer(parameters);
    for (const Tensor& parameter : parameters) parameter.set_grad(ones({3}));
    CHECK_FAILS(optimizer.step(), "Adam", "broadcast view");
    CHECK(has_values(parameters[0], {1, 1, 1}));
    CHECK(has_values(optimizer.state_dict().at("0.steps"), {0, 0}));
}

TEST_CASE("what a data set throws behind the prefetcher leaks nothing, and the next epoch is whole") {
    Fuse fuse;
    const FunctionDataset data(8, [&](std::int64_t index) {
        const Tensor input = full({2}, index);
        fuse.check();
        return Example{input};
    });
    const auto second_epoch = [&] {
        DataLoader loader(data, {.batch_size = 2, .prefetch = 3, .workers = 2});
        try {
            for ([[maybe_unused]] const Batch& batch : loader) {
            }
        } catch (const Mishap&) {
            float total = 0;
            for (const Batch& batch : loader) total += sum(batch.input).item<float>();
            return total;
        }
        return -1.0F;
    };
    for (int places = 0; places < 8; ++places) {
        fuse.blow_after(places);
        const std::int64_t blocks = settled_heap_blocks();
        const float total = std::async(std::launch::async, second_epoch).get();
        const std::int64_t leaked = settled_heap_blocks() - blocks;
        CHECK(total == 56);
        CHECK(leaked == 0);
    }
}
