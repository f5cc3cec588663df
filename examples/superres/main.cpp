// Learns to double the size of photos.
#include <iostream>

#include "common/flags.hpp"
#include "model.hpp"
#include "photos.hpp"
#include "results.hpp"

using namespace examples;

void train(SuperResolution& model, const Photos& photos, std::int64_t steps) {
    tg::optim::Adam optimizer(model.parameters(), {.lr = 2e-3});
    tg::optim::Schedule schedule(optimizer, tg::optim::cosine(steps));
    tg::Progress progress(steps);
    for (std::int64_t step = 0; step < steps; ++step) {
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

int main(int argc, char** argv) {
    std::filesystem::path folder = TILEGRAD_EXAMPLES_FOLDER "/photos";
    std::filesystem::path output = "out/superres";
    std::filesystem::path weights;
    std::filesystem::path image;
    std::int64_t steps = 1000;
    std::int64_t seed = 0;
    Flags flags("Trains a small model to double the size of photos, or upscales an image with it.");
    flags
        .add("--photos", folder,
             "A folder of PNG and JPEG photos. Those in its test/ subfolder are held out to score the model; "
             "if there are none, the last photo is held out")
        .add("--steps", steps, "The number of training steps")
        .add("--seed", seed, "The random seed for the initial weights and the training crops", 0)
        .add("--output", output, "The folder for the weights and the pictures")
        .add("--weights", weights,
             "The weights file that training writes and --upscale reads (default: weights.safetensors in the "
             "--output folder)")
        .add("--upscale", image, "Skip training, and double the size of this image with the saved weights");
    return flags.run(argc, argv, [&] {
        if (weights.empty()) weights = output / "weights.safetensors";
        std::filesystem::create_directories(output);
        tg::manual_seed(seed);
        SuperResolution model;
        if (!image.empty()) return save_upscaled(model, weights, image, output);

        const Photos photos(folder);
        std::filesystem::create_directories(std::filesystem::absolute(weights).parent_path());
        train(model, photos, steps);
        tg::save_safetensors(weights, model.state_dict());
        std::cout << "saved " << weights.string() << '\n';
        report_quality(model, photos.held_out(), output / "comparison.png");
    });
}
