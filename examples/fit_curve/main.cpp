// The shortest complete program: a small network learns a curve from noisy points.
#include <cstdio>
#include <tilegrad/tilegrad.hpp>

#include "common/chart.hpp"
#include "common/flags.hpp"

namespace tg = tilegrad;
namespace nn = tilegrad::nn;

void fit(std::int64_t steps, const std::filesystem::path& output) {
    tg::manual_seed(0);
    const tg::Tensor x = tg::reshape(tg::linspace(-3, 3, 200), {200, 1});
    const tg::Tensor y = tg::sin(2 * x) + x / 2 + 0.1 * tg::randn({200, 1});

    nn::Sequential model(nn::Linear(1, 32), nn::Tanh(), nn::Linear(32, 1));
    tg::optim::Adam optimizer(model.parameters(), {.lr = 0.01});
    std::vector<float> losses;
    for (std::int64_t step = 0; step < steps; ++step) {
        tg::Tape tape;
        const tg::Tensor loss = tg::mse_loss(model(x), y);
        tape.backward(loss);
        optimizer.step();
        optimizer.zero_grad();
        losses.push_back(loss.item<float>());
    }

    examples::save_loss_curve(output / "loss.png", losses);
    examples::save_chart(output / "predictions.png",
                         {{"data", x, y, examples::ink::pale_blue, true}, {"model", x, model(x)}});
    std::printf("pictures are in %s\nmean squared error %.4f; the noise alone gives about 0.01\n", output.c_str(),
                losses.back());
}

int main(int argc, char** argv) {
    std::int64_t steps = 1000;
    std::filesystem::path output = "out/fit_curve";
    return examples::Flags("Fits a small network to noisy points on a curve.")
        .add("--steps", steps, "The number of training steps")
        .add("--output", output, "The folder for the pictures")
        .run(argc, argv, [&] { fit(steps, output); });
}
