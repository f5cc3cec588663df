// A physics-informed network: it learns the solution of a damped oscillator from the equation alone, with LBFGS.
#include <cmath>
#include <cstdio>
#include <tilegrad/tilegrad.hpp>

#include "common/chart.hpp"
#include "common/flags.hpp"

namespace tg = tilegrad;
namespace nn = tilegrad::nn;

// u'' + 2 damping u' + frequency^2 u = 0, with u(0) = 1 and u'(0) = 0.
constexpr double damping = 0.5;
constexpr double frequency = 4;
constexpr double duration = 3;

tg::Tensor exact_solution(const tg::Tensor& t) {
    const double speed = std::sqrt(frequency * frequency - damping * damping);
    return exp(-damping * t) * (cos(speed * t) + damping / speed * sin(speed * t));
}

/// The mean square by which `model` misses the equation at the times `t`, and its start at the first of them.
tg::Tensor physics_loss(nn::Module& model, const tg::Tensor& t) {
    tg::Tape second;
    tg::Tensor u;
    tg::Tensor velocity;
    {
        tg::Tape first;
        u = model(t);
        velocity = first.gradient(u.sum(), {t})[0];
    }
    const tg::Tensor acceleration = second.gradient(velocity.sum(), {t})[0];
    const tg::Tensor residual = (acceleration + 2 * damping * velocity) / (frequency * frequency) + u;
    return 10 * residual.square().mean() + (u[{0, 0}] - 1).square() + (velocity[{0, 0}] / frequency).square();
}

void solve(std::int64_t steps, const std::filesystem::path& output) {
    tg::manual_seed(0);
    nn::Sequential model(nn::Linear(1, 24), nn::Tanh(), nn::Linear(24, 24), nn::Tanh(), nn::Linear(24, 1));
    model.to(tg::DType::Float64);
    const tg::Tensor t = tg::linspace(0, duration, 64, tg::DType::Float64).reshape({64, 1}).set_requires_grad();
    tg::optim::LBFGS optimizer(model.parameters(),
                               {.history_size = 50, .line_search_fn = tg::optim::LineSearch::StrongWolfe});

    std::vector<float> losses;
    for (std::int64_t step = 0; step < steps; ++step) {
        optimizer.step([&] {
            tg::Tape tape;
            tg::Tensor loss = physics_loss(model, t);
            tape.backward(loss);
            losses.push_back(loss.item<float>());
            return loss;
        });
    }

    const tg::Tensor times = tg::linspace(0, duration, 300, tg::DType::Float64).unsqueeze(1);
    examples::save_loss_curve(output / "loss.png", losses);
    examples::save_chart(
        output / "predictions.png",
        {{"exact", times, exact_solution(times), examples::ink::pale_blue, true}, {"model", times, model(times)}});
    std::printf("pictures are in %s\nlargest error %.5f against the exact solution\n", output.c_str(),
                (model(times) - exact_solution(times)).abs().max().item<double>());
}

int main(int argc, char** argv) {
    std::int64_t steps = 40;
    std::filesystem::path output = "out/pinn";
    return examples::Flags(
               "Solves the differential equation of a damped oscillator with a physics-informed network.")
        .add("--steps", steps, "The number of LBFGS steps, each of which runs up to 20 iterations")
        .add("--output", output, "The folder for the pictures")
        .run(argc, argv, [&] { solve(steps, output); });
}
