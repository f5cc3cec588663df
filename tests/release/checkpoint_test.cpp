// Checkpoints and weights that release 79ab640 wrote. They stay as they are, and every later release resumes them.
#include "support/warnings.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

constexpr std::int64_t steps_before_stop = 8;  // Three batches into the second epoch.
constexpr std::int64_t steps_in_all = 17;

std::filesystem::path stored(const std::string& name) {
    return std::filesystem::path(TILEGRAD_TESTS_FOLDER) / "release" / "files" / (name + ".safetensors");
}

std::unique_ptr<optim::Optimizer> optimizer_for(const std::string& kind, const Tensors& parameters) {
    if (kind == "sgd")
        return std::make_unique<optim::SGD>(parameters, optim::SGDOptions{.lr = 0.05, .momentum = 0.9});
    if (kind == "rmsprop") {
        return std::make_unique<optim::RMSprop>(
            parameters, optim::RMSpropOptions{.lr = 0.005, .momentum = 0.5, .centered = true});
    }
    auto adam = std::make_unique<optim::AdamW>(Tensors(parameters.begin(), parameters.begin() + 2),
                                               optim::AdamWOptions{.lr = 0.02, .amsgrad = true});
    adam->add_group({parameters.begin() + 2, parameters.end()}, {.lr = 0.01});
    return adam;
}

optim::Curve curve_for(const std::string& kind) {
    if (kind == "sgd") return optim::warm_up(3, optim::cosine(20, 0.001));
    return kind == "rmsprop" ? optim::step_decay(5, 0.5) : optim::one_cycle(20);
}

Example noisy_example(std::int64_t index) {
    const Tensor clean = sin(linspace(0, 3, 6) * static_cast<double>(index + 1));
    return {clean + 0.1 * randn({6}), slice(clean * clean, 0, 0, 2)};
}

/// A run with all that a checkpoint holds: batch statistics, dropout, a shuffled loader that augments, a schedule.
struct Run {
    std::string kind;
    nn::Sequential model{nn::Linear(6, 8, {.bias = false}), nn::BatchNorm1d(8), nn::Tanh(), nn::Dropout(0.25),
                         nn::Linear(8, 2)};
    std::unique_ptr<optim::Optimizer> optimizer = optimizer_for(kind, model.parameters());
    optim::Schedule schedule{*optimizer, curve_for(kind)};
    DataLoader loader{FunctionDataset(40, noisy_example), {.batch_size = 8, .shuffle = true}};
    std::int64_t steps = 0;
    std::vector<float> losses;

    /// Tracks every part but the one named.
    Checkpoint checkpoint(const std::string& left_out = "") {
        Checkpoint file(stored(kind + "_checkpoint"));
        file.track("model", model).track("steps", steps).track("losses", losses);
        if (left_out != "optimizer") file.track("optimizer", *optimizer);
        if (left_out != "schedule") file.track("schedule", schedule);
        if (left_out != "loader") file.track("loader", loader);
        return file;
    }

    void train(const std::function<void()>& after_step = [] {}) {
        while (true) {
            for (const auto& [x, y] : loader) {
                Tape tape;
                const Tensor loss = mse_loss(model(x), y);
                tape.backward(loss);
                optimizer->step();
                optimizer->zero_grad();
                schedule.step();
                losses.push_back(loss.item<float>());
                if (++steps == steps_in_all) return;
                after_step();
            }
        }
    }
};

/// The vector paths round differently, so the weights agree closely and not to the bit.
Verdict ends_as_stored(const std::string& kind, const std::string& left_out) {
    manual_seed(99);
    Run run{kind};
    run.checkpoint(left_out).load();
    REQUIRE(run.steps == steps_before_stop);
    REQUIRE(std::ssize(run.losses) == steps_before_stop);
    run.train();
    Run finished{kind};
    finished.model.load_state_dict(load_safetensors(stored(kind + "_weights")));
    for (const auto& [key, expected] : finished.model.state_dict()) {
        if (const Verdict verdict = close(run.model.state_dict().at(key), expected, 1e-5); !verdict)
            return {key + ": " + verdict.failure};
    }
    return {};
}

}  // namespace

TEST_CASE("a checkpoint of the first release, taken in mid-epoch, resumes to that release's weights") {
    const std::string kind = GENERATE("adamw", "sgd", "rmsprop");
    CAPTURE(kind);
    CHECK(ends_as_stored(kind, ""));
    const Warnings of_missing_schedule;
    for (const char* part : {"optimizer", "schedule", "loader"}) CHECK_FALSE(ends_as_stored(kind, part));
}

TEST_CASE("a run from the same seed reaches the first release's weights") {
    const std::string kind = GENERATE("adamw", "sgd", "rmsprop");
    manual_seed(7);
    Run run{kind};
    run.train();
    for (const auto& [key, expected] : load_safetensors(stored(kind + "_weights")))
        CHECK(close(run.model.state_dict().at(key), expected, 1e-5));
}

TEST_CASE("how the files were made, without a stop", "[.store]") {
    const std::string kind = GENERATE("adamw", "sgd", "rmsprop");
    REQUIRE_FALSE(std::filesystem::exists(stored(kind + "_checkpoint")));
    manual_seed(7);
    Run run{kind};
    run.train([&] {
        if (run.steps == steps_before_stop) run.checkpoint().save();
    });
    save_safetensors(stored(kind + "_weights"), run.model.state_dict());
}
