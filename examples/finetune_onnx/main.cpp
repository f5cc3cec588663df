// Trains an upscaler that PyTorch exported on photos, and writes it as ONNX again.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tilegrad/onnx.hpp>

#include "common/flags.hpp"
#include "superres/photos.hpp"

namespace examples {
namespace {

struct Options {
    std::filesystem::path model = TILEGRAD_EXAMPLES_FOLDER "/finetune_onnx/upscaler.onnx";
    std::filesystem::path photos = TILEGRAD_EXAMPLES_FOLDER "/photos";
    std::filesystem::path output = "out/finetune_onnx/finetuned.onnx";
    std::int64_t steps = 500;
    double lr = 2e-3;
    std::int64_t seed = 0;
};

/// The mean PSNR of the photos, halved and doubled again. Of a large photo only the middle counts.
double psnr(tg::onnx::Model& model, const tg::Tensors& photos) {
    double total = 0;
    for (const tg::Tensor& photo : photos) {
        const std::int64_t height = std::min<std::int64_t>(photo.size(1) / 2 * 2, 1024);
        const std::int64_t width = std::min<std::int64_t>(photo.size(2) / 2 * 2, 1024);
        const auto original =
            tg::unsqueeze(crop(photo, (photo.size(1) - height) / 2, (photo.size(2) - width) / 2, height, width),
                          0) /
            255;
        total -= 10 * std::log10(tg::mse_loss(tg::clamp(model(halve(original)), 0, 1), original).item<double>());
    }
    return total / static_cast<double>(photos.size());
}

void train(tg::onnx::Model& model, const Photos& photos, const Options& options) {
    tg::optim::Adam optimizer(model.parameters(), {.lr = options.lr});
    tg::optim::Schedule schedule(optimizer, tg::optim::cosine(options.steps));
    tg::Progress progress(options.steps);
    for (std::int64_t step = 0; step < options.steps; ++step) {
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

void finetune(const Options& options) {
    tg::manual_seed(options.seed);
    tg::onnx::Model model = tg::onnx::load(options.model);
    const Photos photos(options.photos);
    std::filesystem::create_directories(std::filesystem::absolute(options.output).parent_path());

    model.eval();
    const double before = psnr(model, photos.held_out());
    model.train();
    train(model, photos, options);
    model.save(options.output);

    tg::onnx::Model saved = tg::onnx::load(options.output);
    saved.eval();
    fmt::print("saved {}\n", options.output.string());
    fmt::print("before {:.2f} dB, after {:.2f} dB\n", before, psnr(saved, photos.held_out()));
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
    examples::Options options;
    examples::Flags flags("Fine-tunes an ONNX model that doubles the size of photos, and exports it again.");
    flags
        .add("--model", options.model,
             "The ONNX file to load. Its input is (N, 3, H, W) with values from 0 to 1, for any N, H and W")
        .add("--photos", options.photos, "The folder of photos to train on. Those under test/ are held out")
        .add("--output", options.output, "The ONNX file to write")
        .add("--steps", options.steps, "The number of training steps")
        .add("--lr", options.lr, "The initial learning rate, which a cosine schedule lowers to 0")
        .add("--seed", options.seed, "The random seed for the training crops", 0);
    return flags.run(argc, argv, [&] { examples::finetune(options); });
}
