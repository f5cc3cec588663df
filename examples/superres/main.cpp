// Learns to double the size of photos.
#include <iostream>

#include "model.hpp"
#include "options.hpp"
#include "photos.hpp"
#include "results.hpp"

using namespace examples;

void train(SuperResolution& model, const Photos& photos, int steps) {
    tg::optim::Adam optimizer(model.parameters(), {.lr = 2e-3});
    tg::optim::Schedule schedule(optimizer, tg::optim::cosine(steps));
    tg::Progress progress(steps);
    for (int step = 0; step < steps; ++step) {
        const auto large = photos.random_crops(16);
        tg::Tape tape;
        const auto loss = tg::mse_loss(model(halve(large)), large);
        tape.backward(loss);
        optimizer.step();
        optimizer.zero_grad();
        schedule.step();
        progress.update(loss);
    }
}

int main(int argc, char** argv) try {
    const Options options = parse_options(argc, argv);
    const tg::DeviceScope device(tg::Device({.workers = options.workers}));
    tg::manual_seed(options.seed);
    SuperResolution model;
    if (!options.upscale.empty()) {
        model.load_state_dict(tg::load_safetensors(options.weights));
        save_upscaled(model, options.upscale, options.output);
        return 0;
    }
    const Photos photos(options.photos);
    train(model, photos, options.steps);
    tg::save_safetensors(options.weights, model.state_dict());
    std::cout << "saved " << options.weights.string() << '\n';
    report_quality(model, photos.held_out(), options.output / "comparison.png");
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
