// Trains a small U-Net to label each pixel of scenes that are composed of Fashion-MNIST's items.
#include <fmt/format.h>

#include "common/journal.hpp"
#include "common/picture.hpp"
#include "segment/model.hpp"
#include "segment/scenes.hpp"

namespace examples {
namespace {

struct Options {
    RunOptions run{.output = "out/segment"};
    std::filesystem::path data = fashion_mnist_folder;
    std::int64_t steps = 3000;
    std::int64_t batch_size = 8;
    std::int64_t test_scenes = 500;
    double lr = 1e-2;
};

constexpr std::array<Rgb, scene_classes> class_colors = {{{30, 30, 30},
                                                          {31, 119, 180},
                                                          {255, 127, 14},
                                                          {44, 160, 44},
                                                          {214, 39, 40},
                                                          {148, 103, 189},
                                                          {140, 86, 75},
                                                          {247, 152, 210},
                                                          {200, 200, 200},
                                                          {219, 219, 60},
                                                          {23, 190, 207}}};

std::string_view class_name(int index) { return index == 0 ? "Background" : fashion_classes[index - 1]; }

tg::FunctionDataset scenes_of(const LabelledImages& items, std::int64_t count) {
    // The loader seeds each call, so the scenes depend on its seed and epoch alone.
    return {count, [items](std::int64_t /*index*/) { return random_scene(items); }};
}

tg::DataLoader test_loader(const LabelledImages& items, std::int64_t count) {
    return tg::DataLoader(scenes_of(items, count), {.batch_size = 8, .seed = 0});
}

/// Prints each class's intersection over union, and returns their mean. Classes that never occur are left out.
double mean_iou(UNet& model, tg::DataLoader loader, Journal& journal) {
    std::array<double, scene_classes> both{};
    std::array<double, scene_classes> either{};
    for (const auto& [images, classes] : loader) {
        const auto answers = tg::argmax(model(images), 1).to_vector<int>();
        const auto truths = classes.to_vector<int>();
        for (std::size_t i = 0; i < truths.size(); ++i) {
            ++either[truths[i]];
            ++(answers[i] == truths[i] ? both : either)[answers[i]];
        }
    }
    double sum = 0;
    int count = 0;
    for (int index = 0; index < scene_classes; ++index) {
        if (either[index] == 0) continue;
        journal.print(fmt::format("{:>10}  {:5.1f}%", class_name(index), 100 * both[index] / either[index]));
        sum += 100 * both[index] / either[index];
        ++count;
    }
    return sum / count;
}

/// A column for each scene: the input, the right classes and the model's.
void save_predictions(const std::filesystem::path& path, UNet& model, const tg::Batch& scenes) {
    constexpr int margin = 84, cell = 2 * scene_size + 8;
    Picture picture(margin + 8 * cell, 3 * cell + 64);
    const auto draw_classes = [&](Point corner, const tg::Tensor& classes) {
        const auto values = classes.to_vector<int>();
        for (int i = 0; i < std::ssize(values); ++i) {
            picture.rectangle({corner.x + i % scene_size * 2, corner.y + i / scene_size * 2}, 2, 2,
                              class_colors[values[i]]);
        }
    };
    const tg::Tensor answers = tg::argmax(model(scenes.input), 1);
    for (int i = 0; i < answers.size(0); ++i) {
        picture.paste({margin + i * cell, 8}, (scenes.input[i] * 255).to(tg::DType::UInt8), 2);
        draw_classes({margin + i * cell, 8 + cell}, scenes.target[i]);
        draw_classes({margin + i * cell, 8 + 2 * cell}, answers[i]);
    }
    for (int row = 0; const char* title : {"Input", "Truth", "Model"}) picture.text({12, 64 + cell * row++}, title);
    for (int index = 0; index < scene_classes; ++index) {
        const Point corner{margin + index % 6 * 180, 3 * cell + 14 + index / 6 * 24};
        picture.rectangle(corner, 14, 14, class_colors[index]);
        picture.text({corner.x + 22, corner.y}, class_name(index));
    }
    picture.save(path);
}

void train(const Options& options) {
    const LabelledImages training = load_fashion_mnist(options.data, "train");
    const LabelledImages test = load_fashion_mnist(options.data, "t10k");

    tg::manual_seed(options.run.seed);
    UNet model;
    tg::DataLoader loader(scenes_of(training, 100 * options.batch_size), {.batch_size = options.batch_size});
    tg::optim::Adam optimizer(model.parameters(), {.lr = options.lr});
    tg::optim::Schedule schedule(optimizer, tg::optim::one_cycle(options.steps));

    Journal journal(options.run);
    journal.checkpoint.track("model", model).track("optimizer", optimizer);
    journal.checkpoint.track("schedule", schedule).track("loader", loader);
    journal.start(options.steps);

    while (journal.steps() < options.steps) {
        for (const auto& [images, classes] : loader) {
            tg::Tape tape;
            const tg::Tensor loss = tg::cross_entropy(model(images), classes);
            tape.backward(loss);
            optimizer.step();
            optimizer.zero_grad();
            schedule.step();
            journal.record_step(loss.item<double>());
            if (journal.steps() == options.steps) break;
        }
    }

    model.eval();
    const double percent = mean_iou(model, test_loader(test, options.test_scenes), journal);
    journal.record("test mean IoU", percent);
    save_predictions(options.run.output / "predictions.png", model, *test_loader(test, 8).begin());
    journal.finish(model);
    journal.print(fmt::format("test mean IoU {:.1f}%", percent));
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
    examples::Options options;
    examples::Flags flags("Trains a small U-Net to segment images that each show several Fashion-MNIST items.");
    flags.add("--data", options.data, "The folder with Fashion-MNIST's four IDX files, which may be gzipped")
        .add("--steps", options.steps, "The number of training steps")
        .add("--batch-size", options.batch_size, "The number of images in a batch")
        .add("--test-scenes", options.test_scenes, "The number of images in the test set")
        .add("--lr", options.lr, "The peak learning rate of the one-cycle schedule");
    options.run.add_to(flags);
    return flags.run(argc, argv, [&] { examples::train(options); });
}
