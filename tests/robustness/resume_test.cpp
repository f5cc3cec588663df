// A run that is killed twice and resumed ends with the bits of one that never stopped. Each run is a process.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <iostream>
#include <optional>

#include "io/bytes.hpp"
#include "support/testing.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

struct Recipe {
    std::string device = "cpu";
    bool is_compiled = false;
    bool uses_lora = false;
    std::optional<DType> autocast;  ///< Float16 comes with a loss scaler.
    DType weights = DType::Float32;
};

constexpr std::int64_t step_count = 16;
constexpr std::int64_t never = -1;

/// Trains from the checkpoint in `folder`, if there is one, and is killed in the middle of step `fatal_step`.
void train(const Recipe& recipe, const TemporaryFolder& folder, std::int64_t fatal_step) {
    const DeviceScope scope(Device::named(recipe.device));
    Checkpoint checkpoint(folder / "checkpoint.safetensors");
    const auto make_model = [] {
        return nn::Sequential(nn::Linear(6, 8), nn::BatchNorm1d(8), nn::Dropout(0.25), nn::Linear(8, 6));
    };
    manual_seed(1);
    const Tensor inputs = randn({18, 6});
    nn::Sequential pretrained = make_model();
    // A resumed run starts from other random numbers, so only the checkpoint can bring it back on course.
    manual_seed(checkpoint.exists() ? 3 : 2);
    nn::Sequential model = recipe.uses_lora ? std::move(pretrained) : make_model();
    model.to(recipe.weights);
    std::optional<nn::Lora> lora;
    if (recipe.uses_lora) {
        model[1].eval();  // The adapters' checkpoint has no running statistics.
        checkpoint.track("lora", lora.emplace(model, nn::LoraOptions{.rank = 2, .dropout = 0.25}));
    } else {
        checkpoint.track("model", model);
    }
    optim::AdamW optimizer(model.trainable_parameters(), {.lr = 0.01});
    optim::Schedule schedule(optimizer, optim::cosine(step_count));
    // The scale starts near the largest that float16 can bear, so it goes both up and down.
    optim::GradScaler scaler(
        {.init_scale = 0x1p17, .growth_interval = 2, .enabled = recipe.autocast == DType::Float16});
    // An epoch has five batches. The last is shorter, so it needs a program of its own.
    DataLoader loader(TensorDataset(inputs, -inputs), {.batch_size = 4, .shuffle = true});
    std::vector<float> losses;
    std::vector<float> scales;
    checkpoint.track("optimizer", optimizer).track("schedule", schedule).track("scaler", scaler);
    checkpoint.track("loader", loader).track("losses", losses).track("scales", scales);
    if (checkpoint.exists()) checkpoint.load();
    std::ofstream(folder / "starts", std::ios::app) << losses.size() << ' ';

    const auto step = [&](const Tensor& x, const Tensor& y) {
        Tape tape;
        const Autocast precision(recipe.autocast);
        Tensor loss = mse_loss(model(x.to(recipe.weights)).to(DType::Float32), y);
        tape.backward(scaler.scale(loss));
        scaler.step(optimizer);
        scaler.update();
        optimizer.zero_grad();
        schedule.step();
        return loss;
    };
    auto compiled_step = compile(step);
    while (true) {
        for (const auto& [x, y] : loader) {
            const Tensor loss = recipe.is_compiled ? compiled_step(x, y) : step(x, y);
            if (std::ssize(losses) == fatal_step) std::raise(SIGKILL);
            losses.push_back(loss.item<float>());
            scales.push_back(static_cast<float>(scaler.get_scale()));
            if (losses.size() % 3 == 0) checkpoint.save();
            if (std::ssize(losses) == step_count) return checkpoint.save();
        }
    }
}

/// Runs `train` in a process of its own, and returns its status as `waitpid` gives it.
int run(const Recipe& recipe, const TemporaryFolder& folder, std::int64_t fatal_step) {
    const pid_t child = fork();
    if (child == 0) {
        try {
            train(recipe, folder, fatal_step);
            _exit(0);
        } catch (const std::exception& error) {
            std::cerr << error.what() << '\n';
            _exit(1);
        }
    }
    REQUIRE(child > 0);
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    return status;
}

/// Compares the two kinds of run, and returns the last checkpoint.
NamedTensors check_resuming(const Recipe& recipe) {
    const TemporaryFolder unbroken;
    REQUIRE(run(recipe, unbroken, never) == 0);
    const TemporaryFolder killed;
    for (const std::int64_t fatal_step : {4, 10}) {
        const int status = run(recipe, killed, fatal_step);
        REQUIRE((WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    }
    REQUIRE(run(recipe, killed, never) == 0);
    CHECK(read_bytes(killed / "starts") == "0 3 9 ");

    NamedTensors expected = load_safetensors(unbroken / "checkpoint.safetensors");
    const NamedTensors resumed = load_safetensors(killed / "checkpoint.safetensors");
    for (const auto& [key, value] : expected) {
        CAPTURE(key);
        CHECK(same_bits(resumed.at(key), value));
    }
    CHECK(isfinite(expected.at("losses.value")).all().item<bool>());
    CHECK(expected.at("optimizer.0.steps")[0].item<std::int64_t>() > step_count / 2);
    return expected;
}

}  // namespace

TEST_CASE("a compiled step resumes with the same bits") { check_resuming({.is_compiled = true}); }

TEST_CASE("float16 with a loss scaler resumes with the same bits") {
    const NamedTensors last = check_resuming({.autocast = DType::Float16});
    // The scale has both grown and shrunk since the first kill.
    const auto scales = last.at("scales.value").to_vector<float>();
    CHECK(!std::is_sorted(scales.begin() + 3, scales.end()));
    CHECK(!std::is_sorted(scales.begin() + 3, scales.end(), std::greater()));
}

TEST_CASE("bfloat16 resumes with the same bits, under an autocast or with master weights") {
    const bool is_compiled = GENERATE(false, true);
    CAPTURE(is_compiled);
    check_resuming({.is_compiled = is_compiled, .autocast = DType::BFloat16});
    CHECK(
        check_resuming({.is_compiled = is_compiled, .weights = DType::BFloat16}).contains("optimizer.0.master.0"));
}

TEST_CASE("LoRA resumes with the same bits from a checkpoint of its adapters") {
    const bool is_compiled = GENERATE(false, true);
    const DType weights = GENERATE(DType::Float32, DType::BFloat16);
    CAPTURE(is_compiled, weights);
    check_resuming({.is_compiled = is_compiled, .uses_lora = true, .weights = weights});
}

TEST_CASE("a run on the OpenCL device resumes with the same bits", "[opencl]") {
    const bool is_compiled = GENERATE(false, true);
    CAPTURE(is_compiled);
    check_resuming({.device = "opencl", .is_compiled = is_compiled});
}
