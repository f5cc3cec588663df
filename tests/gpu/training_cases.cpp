#include "gpu/cases.hpp"
#include "reference_models.hpp"
#include "tilegrad/models.hpp"

namespace tilegrad::testing {
namespace {

using benchmarks::Training;

/// Enough for a Program to meet the addresses of a run again, and to make a graph of it.
constexpr int steps = 6;

Training training_named(const std::string& name) {
    if (name != "transformer") return benchmarks::reference_training(name);
    const models::Gpt2Options options{.vocabulary = 50, .positions = 24, .depth = 2, .width = 32, .heads = 2};
    return {std::make_unique<models::Gpt2>(options), randint(0, 50, {3, 24}), randint(0, 50, {72}),
            [](const Tensor& logits, const Tensor& target) {
                return cross_entropy(dropout(flatten(logits, 0, 1), 0.1), target);
            }};
}

Tensor losses_of(const std::string& name, bool captures) {
    Training training = training_named(name);
    std::optional<Program> program;
    if (captures) program = training.captured();
    std::vector<float> losses(steps);
    for (float& loss : losses) {
        loss =
            (captures ? program->run({{"x", training.input}, {"y", training.target}}).at("loss") : training.step())
                .item<float>();
    }
    return from_vector(losses, {steps});
}

}  // namespace

GpuCases training_cases() {
    GpuCases cases;
    for (const std::string name : {"superres-single", "unet-single", "cnn-single", "mlp", "transformer"}) {
        const auto eager = [name](const Tensors&) { return losses_of(name, false); };
        const auto change_by_capture = [name](const Tensors&) {
            const RandomState start = random_state();
            const Tensor expected = losses_of(name, false);
            set_random_state(start);
            return losses_of(name, true) - expected;
        };
        cases.push_back({"training " + name, [eager] { return Sample{eager, {}}; }, 1e-3});
        cases.push_back({"captured " + name, [change_by_capture] { return Sample{change_by_capture, {}}; }});
    }
    return cases;
}

}  // namespace tilegrad::testing
