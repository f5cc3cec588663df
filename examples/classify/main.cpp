// Trains a small convolutional network to tell ten kinds of clothes apart, alone or under mpirun.
#include <fmt/format.h>

#include "classify/model.hpp"
#include "common/fashion_mnist.hpp"
#include "common/journal.hpp"
#include "common/picture.hpp"
#include "common/replicas.hpp"

namespace examples {
namespace {

struct Options {
    RunOptions run{.output = "out/classify"};
    std::filesystem::path data = fashion_mnist_folder;
    std::int64_t epochs = 3;
    std::int64_t batch_size = 64;
    double lr = 2e-3;
};

tg::Tensor scaled(const tg::Tensor& images) { return images / 255; }

tg::Tensor predict(Cnn& model, const tg::Tensor& images) {
    tg::Tensors labels;
    for (const tg::Tensor& batch : tg::split(images, 100)) labels.push_back(tg::argmax(model(scaled(batch)), 1));
    return tg::concat(labels);
}

double accuracy(Cnn& model, const LabelledImages& data) {
    return 100 * tg::mean(predict(model, data.images) == data.labels).item<double>();
}

/// The first test images with the model's answers. A wrong one is orange, with the right one under it.
void save_predictions(const std::filesystem::path& path, Cnn& model, const LabelledImages& test) {
    constexpr int columns = 8, rows = 4, cell_width = 124, cell_height = 162;
    const auto answers = predict(model, tg::slice(test.images, 0, 0, columns * rows)).to_vector<int>();
    Picture picture(columns * cell_width + 12, rows * cell_height + 12);
    for (int i = 0; i < std::ssize(answers); ++i) {
        const Point corner{12 + i % columns * cell_width, 12 + i / columns * cell_height};
        const int truth = test.labels[i].item<int>();
        picture.paste(corner, test.images[i], 4);
        picture.text({corner.x, corner.y + 117}, fashion_classes[answers[i]],
                     answers[i] == truth ? ink::blue : ink::orange);
        if (answers[i] != truth) picture.text({corner.x, corner.y + 135}, fashion_classes[truth]);
    }
    picture.save(path);
}

void train(const Options& options) {
    Replicas replicas;
    if (options.batch_size % replicas.size() != 0) {
        throw tg::Error(
            fmt::format("{} replicas cannot share a --batch-size of {}", replicas.size(), options.batch_size));
    }
    const LabelledImages training = load_fashion_mnist(options.data, "train");
    const LabelledImages test = load_fashion_mnist(options.data, "t10k");

    tg::manual_seed(options.run.seed);
    Cnn model;
    tg::DataLoader loader(
        tg::TensorDataset(training.images, training.labels),
        replicas.shard(
            {.batch_size = options.batch_size / replicas.size(), .shuffle = true, .seed = options.run.seed}));
    tg::optim::Adam optimizer(model.parameters(), {.lr = options.lr});
    tg::optim::Schedule schedule(optimizer, tg::optim::cosine(options.epochs * loader.size()));

    Journal journal(options.run, replicas.is_first());
    journal.checkpoint.track("model", model).track("optimizer", optimizer);
    journal.checkpoint.track("schedule", schedule).track("loader", loader);
    journal.start(options.epochs * loader.size());
    replicas.broadcast(model);

    while (loader.epoch() < options.epochs) {
        for (const auto& [images, labels] : loader) {
            tg::Tape tape;
            const tg::Tensor loss = tg::cross_entropy(model(scaled(images)), labels);
            tape.backward(loss);
            replicas.average_gradients(model.parameters(), labels.numel());
            optimizer.step();
            optimizer.zero_grad();
            schedule.step();
            journal.record_step(replicas.average(loss.item<double>(), labels.numel()));
        }
        if (!replicas.is_first() || loader.epoch() == options.epochs) continue;
        const double percent = accuracy(model, test);
        journal.record("test accuracy", percent);
        journal.print(fmt::format("after epoch {}: {:.1f}% correct", loader.epoch(), percent));
    }

    if (!replicas.is_first()) return;
    const double percent = accuracy(model, test);
    journal.record("test accuracy", percent);
    save_predictions(options.run.output / "predictions.png", model, test);
    journal.finish(model);
    journal.print(fmt::format("test accuracy {:.1f}%", percent));
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
    examples::Options options;
    examples::Flags flags("Trains a small convolutional network on Fashion-MNIST. It also runs under mpirun.");
    flags.add("--data", options.data, "The folder with Fashion-MNIST's four IDX files, which may be gzipped")
        .add("--epochs", options.epochs, "The number of training epochs")
        .add("--batch-size", options.batch_size, "The number of images in a batch, in total over all MPI processes")
        .add("--lr", options.lr, "The initial learning rate, which a cosine schedule lowers to 0");
    options.run.add_to(flags);
    return flags.run(argc, argv, [&] { examples::train(options); });
}
