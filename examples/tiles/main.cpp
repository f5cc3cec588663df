// Trains the super-resolution model on a device shaped like an IPU, and reports what its tiles did in the last
// step. It all runs on the CPU.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "../superres/model.hpp"
#include "../superres/photos.hpp"

using namespace examples;

int main(int argc, char** argv) try {
    tg::DeviceOptions shape = tg::ipu_mk2;
    std::size_t tile_kib = shape.tile_memory / 1024;
    int steps = 100;
    int batch = 16;
    std::filesystem::path folder = TILEGRAD_EXAMPLES_FOLDER "/photos";
    std::filesystem::path output = "out/tiles";
    CLI::App app("Trains on isolated tiles, on the CPU, and writes a profile of the last step.");
    app.option_defaults()->always_capture_default();
    app.add_option("--steps", steps, "Training steps")->check(CLI::Range(1, 1'000'000'000));
    app.add_option("--batch", batch, "Crops in a step")->check(CLI::Range(1, 4096));
    app.add_option("--tiles", shape.tiles, "The number of tiles")->check(CLI::Range(1, 1'000'000));
    app.add_option("--tile-kib", tile_kib, "The memory of one tile, in KiB")->check(CLI::Range(1, 1 << 20));
    app.add_option("--photos", folder, "A folder of photos")->check(CLI::ExistingDirectory);
    app.add_option("--output", output, "The folder for the reports");
    CLI11_PARSE(app, argc, argv);
    shape.tile_memory = tile_kib * 1024;
    std::filesystem::create_directories(output);

    tg::manual_seed(0);
    const Photos photos(folder);
    SuperResolution model;
    const tg::Device device(shape);
    const auto agreement =
        tg::check_on_device([&](const tg::Tensors& x) { return model(x[0]); }, {halve(photos.random_crops(2))},
                            device, {.parameters = model.named_parameters()});
    std::cout << agreement << '\n';
    if (!agreement) return 1;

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
    for (int step = 1; step < steps; ++step) train_on(photos.random_crops(batch));

    const tg::Tensor last_crops = photos.random_crops(batch);
    tg::Profiler profiler;
    train_on(last_crops);
    profiler.stop();
    std::cout << fmt::format("after {} steps: {:.6f}\n\n", steps, fixed_loss()) << profiler << '\n';

    profiler.write_html(output / "report.html");
    profiler.write_trace(output / "trace.json");
    std::cout << "Open " << (output / "report.html").string() << " in a browser, and "
              << (output / "trace.json").string() << " in Perfetto.\n";
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
