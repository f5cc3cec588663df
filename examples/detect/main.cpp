// Trains a small detector to find and name Fashion-MNIST's items in scenes, which have different numbers of boxes.
#include <fmt/format.h>

#include "common/journal.hpp"
#include "common/picture.hpp"
#include "detect/model.hpp"

namespace examples {
namespace {

struct Options {
    RunOptions run{.output = "out/detect"};
    std::filesystem::path data = fashion_mnist_folder;
    std::int64_t steps = 2000;
    std::int64_t batch_size = 16;
    std::int64_t test_scenes = 500;
    double lr = 5e-3;
};

tg::NamedLoader loader_of(const LabelledImages& items, std::int64_t count, const tg::LoaderOptions& options) {
    return tg::NamedLoader(ItemScenes(items, count), options, tg::pad_examples({{"boxes", 0}, {"labels", -1}}));
}

/// The F1 score in percent. A box is found if a detection has its label, and an IoU above a half.
double f1_score(Detector& model, tg::NamedLoader loader) {
    double hits = 0;
    double boxes = 0;
    for (const tg::NamedTensors& batch : loader) {
        const tg::Tensor output = model(batch.at("image"));
        for (std::int64_t i = 0; i < output.size(0); ++i) {
            const Detections found = Detector::detections(output[i]);
            const tg::Tensor fits = (box_iou(batch.at("boxes")[i], found.boxes) > 0.5) &
                                    (batch.at("labels")[i].unsqueeze(1) == found.labels);
            hits += fits.any(1).sum().item<double>();
            boxes += batch.at("boxes.lengths")[i].item<double>() + found.boxes.size(0);
        }
    }
    return 200 * hits / boxes;
}

void save_predictions(const std::filesystem::path& path, Detector& model, const tg::Tensor& images) {
    constexpr int zoom = 4, cell = zoom * ItemScenes::side + 24;
    Picture picture(4 * cell, 2 * cell);
    const tg::Tensor output = model(images);
    for (int i = 0; i < images.size(0); ++i) {
        const Point origin{12 + i % 4 * cell, 12 + i / 4 * cell};
        picture.paste(origin, (images[i] * 255).to(tg::DType::UInt8), zoom);
        const Detections found = Detector::detections(output[i]);
        for (std::int64_t k = 0; k < found.boxes.size(0); ++k) {
            const auto box = (found.boxes[k].clamp(0, ItemScenes::side) * zoom).to_vector<int>();
            const auto corner = [&](int x, int y) { return Point{origin.x + box[x], origin.y + box[y]}; };
            for (const int x : {0, 2}) picture.line(corner(x, 1), corner(x, 3), ink::orange, 2);
            for (const int y : {1, 3}) picture.line(corner(0, y), corner(2, y), ink::orange, 2);
            const std::string_view name = fashion_classes[found.labels[k].item<int>()];
            picture.rectangle(corner(0, 1), Picture::letter_width * std::ssize(name), Picture::letter_height,
                              ink::orange);
            picture.text(corner(0, 1), name, ink::grey);
        }
    }
    picture.save(path);
}

void train(const Options& options) {
    const LabelledImages training = load_fashion_mnist(options.data, "train");
    const LabelledImages test = load_fashion_mnist(options.data, "t10k");
    tg::manual_seed(options.run.seed);
    Detector model;
    tg::NamedLoader loader = loader_of(training, 100 * options.batch_size, {.batch_size = options.batch_size});
    tg::optim::Adam optimizer(model.parameters(), {.lr = options.lr});
    tg::optim::Schedule schedule(optimizer, tg::optim::one_cycle(options.steps));

    Journal journal(options.run);
    journal.checkpoint.track("model", model).track("optimizer", optimizer);
    journal.checkpoint.track("schedule", schedule).track("loader", loader);
    journal.start(options.steps);
    while (journal.steps() < options.steps) {
        for (const tg::NamedTensors& batch : loader) {
            tg::Tape tape;
            const tg::Tensor loss = model.loss(model(batch.at("image")), batch.at("boxes"), batch.at("labels"));
            tape.backward(loss);
            optimizer.step();
            optimizer.zero_grad();
            schedule.step();
            journal.record_step(loss.item<double>());
            if (journal.steps() == options.steps) break;
        }
    }

    model.eval();
    const double percent = f1_score(model, loader_of(test, options.test_scenes, {.batch_size = 8, .seed = 0}));
    journal.record("test F1", percent);
    save_predictions(options.run.output / "predictions.png", model,
                     loader_of(test, 8, {.batch_size = 8, .seed = 0}).begin()->at("image"));
    journal.finish(model);
    journal.print(fmt::format("test F1 {:.1f}%", percent));
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
    examples::Options options;
    examples::Flags flags("Trains a small object detector on images that each show several Fashion-MNIST items.");
    flags.add("--data", options.data, "The folder with Fashion-MNIST's four IDX files, which may be gzipped")
        .add("--steps", options.steps, "The number of training steps")
        .add("--batch-size", options.batch_size, "The number of images in a batch")
        .add("--test-scenes", options.test_scenes, "The number of images in the test set")
        .add("--lr", options.lr, "The peak learning rate of the one-cycle schedule");
    options.run.add_to(flags);
    return flags.run(argc, argv, [&] { examples::train(options); });
}
