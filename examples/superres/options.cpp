#include "options.hpp"

#include <CLI/CLI.hpp>
#include <cstdlib>

namespace examples {

Options parse_options(int argc, char** argv) {
    Options options;
    CLI::App app("Trains a small model to double the size of photos, or upscales an image with it.");
    app.add_option(
           "--photos", options.photos,
           "A folder of PNG and JPEG photos. Those in its subfolder test/ are held out, or else the last one")
        ->check(CLI::ExistingDirectory);
    app.add_option("--steps", options.steps, "Training steps")
        ->check(CLI::Range(1, 1'000'000'000))
        ->capture_default_str();
    app.add_option("--seed", options.seed, "Seed of the weights and the crops")->capture_default_str();
    app.add_option("--workers", options.workers, "Threads [all cores]")->check(CLI::Range(1, 1024));
    app.add_option("--output", options.output, "Folder for the results")->capture_default_str();
    app.add_option("--weights", options.weights, "File of the weights [OUTPUT/weights.safetensors]");
    app.add_option("--upscale", options.upscale, "Do not train: double this image with the saved weights")
        ->check(CLI::ExistingFile);
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        std::exit(app.exit(error));
    }
    if (options.weights.empty()) options.weights = options.output / "weights.safetensors";
    std::filesystem::create_directories(options.output);
    if (options.upscale.empty())
        std::filesystem::create_directories(std::filesystem::absolute(options.weights).parent_path());
    return options;
}

}  // namespace examples
