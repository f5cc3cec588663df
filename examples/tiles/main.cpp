// Trains the super-resolution model on a device shaped like an IPU, and reports what its tiles did in the last
// step. It all runs on the CPU.
#include <fmt/format.h>

#include <iostream>

#include "common/flags.hpp"
#include "superres/model.hpp"
#include "superres/photos.hpp"

using namespace examples;

struct Options {
    std::int64_t steps = 100;
    std::int64_t tiles = tg::ipu_mk2.tiles;
    std::int64_t tile_kib = tg::ipu_mk2.tile_memory / 1024;
    std::filesystem::path photos = TILEGRAD_EXAMPLES_FOLDER "/photos";
    std::filesystem::path output = "out/tiles";
};

void train(const Options& options) {
    constexpr int batch = 16;
    const auto& [steps, tiles, tile_kib, folder, output] = options;
    if (std::max(tiles, tile_kib) > INT32_MAX) throw tg::Error("tiles: --tiles and --tile-kib must be below 2^31");
    const tg::DeviceOptions shape{.tiles = static_cast<int>(tiles),
                                  .tile_memory = static_cast<std::size_t>(tile_kib) * 1024,
                                  .isolated = true};
    std::filesystem::create_directories(output);

    tg::manual_seed(0);
    const Photos photos(folder);
    SuperResolution model;
    const tg::Device device(shape);
    const auto agreement =
        tg::check_on_device([&](const tg::Tensors& x) { return model(x[0]); }, {halve(photos.random_crops(2))},
                            device, {.parameters = model.named_parameters()});
    std::cout << agreement << '\n';
    if (!agreement)
        throw tg::Error("tiles: the model failed the comparison between the tiles and the default CPU device");

    const tg::DeviceScope scope(device);
    tg::optim::Adam optimizer(model.parameters(), {.lr = 2e-3});
    const auto train_on = [&](const tg::Tensor& large) {
        tg::Tape tape;
        const auto loss = tg::mse_loss(model(halve(large)), large);
        tape.backward(loss);
        optimizer.step();
        optimizer.zero_grad();
        return loss.item<double>();
    };
    const tg::Tensor fixed_crops = photos.random_crops(batch);
    const auto fixed_loss = [&] { return tg::mse_loss(model(halve(fixed_crops)), fixed_crops).item<double>(); };
    std::cout << fmt::format("loss on a fixed batch before training: {:.6f}\n", fixed_loss()) << std::flush;
    for (std::int64_t step = 1; step < steps; ++step) train_on(photos.random_crops(batch));

    const tg::Tensor last_crops = photos.random_crops(batch);
    tg::Profiler profiler;
    train_on(last_crops);
    profiler.stop();
    std::cout << fmt::format("after {} steps: {:.6f}\n\n", steps, fixed_loss()) << profiler << '\n';

    profiler.write_html(output / "report.html");
    profiler.write_trace(output / "trace.json");
    std::cout << "Open " << (output / "report.html").string() << " in a browser, and "
              << (output / "trace.json").string() << " in Perfetto.\n";
}

int main(int argc, char** argv) {
    Options options;
    return Flags(
               "Trains the super-resolution model on a simulated IPU, whose cores (tiles) each work only in their "
               "own small memory. Runs on the CPU, and writes a profile of the last step.")
        .add("--steps", options.steps, "The number of training steps")
        .add("--tiles", options.tiles, "The number of tiles")
        .add("--tile-kib", options.tile_kib, "The memory of one tile, in KiB")
        .add("--photos", options.photos, "The folder of photos to train on")
        .add("--output", options.output, "The folder for the profiler's report and trace")
        .run(argc, argv, [&] { train(options); });
}
