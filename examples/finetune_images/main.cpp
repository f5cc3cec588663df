// Gives a pretrained image model a new head, and fine-tunes it on a folder of classes or on part of Fashion-MNIST.
#include <fmt/format.h>

#include <tilegrad/models.hpp>

#include "common/journal.hpp"
#include "finetune_images/confusion.hpp"
#include "finetune_images/images.hpp"

namespace examples {
namespace {

struct Options {
    RunOptions run{.output = "out/finetune_images"};
    std::filesystem::path model = "timm/resnet18.a1_in1k";
    ImageSource source;
    std::int64_t epochs = 4;
    std::int64_t batch_size = 32;
    double lr = 1e-3;
};

void train(const Options& options) {
    const Images data = load_images(options.source, options.run.seed);
    tg::manual_seed(options.run.seed);
    tg::Pretrained pretrained = tg::models::load_pretrained(
        options.model, {.classes = std::ssize(data.classes), .dtype = tg::DType::Float32});
    name_classes(pretrained, data.classes);
    tg::nn::Module& model = pretrained.model();
    const tg::ImageStatistics statistics = pretrained.image_statistics();
    const auto logits_of = [&](const tg::Tensor& images) {
        return model(tg::transforms::normalize(images, statistics.mean, statistics.stddev));
    };
    // Rows are the true classes, and columns the model's answers.
    const auto confusion = [&] {
        model.eval();
        const std::int64_t classes = std::ssize(data.classes);
        tg::Tensor counts = tg::zeros({classes, classes});
        for (const auto& [images, labels] : tg::DataLoader(data.held_out, {.batch_size = options.batch_size})) {
            const tg::Tensor answers = tg::one_hot(tg::argmax(logits_of(images), 1), classes);
            counts +=
                tg::matmul(tg::one_hot(labels, classes).t().to(tg::DType::Float32), answers.to(tg::DType::Float32));
        }
        model.train();
        return counts;
    };
    const auto accuracy = [](const tg::Tensor& counts) {
        return 100 * (counts.diagonal().sum() / counts.sum()).item<double>();
    };
    const double before = accuracy(confusion());

    // A batch norm cannot learn from a last batch of one image.
    const bool drops_last = data.training.size() > 1 && data.training.size() % options.batch_size == 1;
    tg::DataLoader loader(
        data.training,
        {.batch_size = options.batch_size, .shuffle = true, .seed = options.run.seed, .drop_last = drops_last});
    tg::optim::AdamW optimizer(model.parameters(), {.lr = options.lr});
    tg::optim::Schedule schedule(optimizer, tg::optim::one_cycle(options.epochs * loader.size()));
    auto step = tg::compile([&](const tg::Tensor& images, const tg::Tensor& labels) {
        tg::Tape tape;
        tg::Tensor loss = tg::cross_entropy(logits_of(images), labels);
        tape.backward(loss);
        optimizer.step();
        optimizer.zero_grad();
        schedule.step();
        return loss;
    });

    Journal journal(options.run);
    journal.checkpoint.track("model", model).track("optimizer", optimizer);
    journal.checkpoint.track("schedule", schedule).track("loader", loader);
    journal.start(options.epochs * loader.size());
    journal.print(fmt::format("{} classes, {} images to train on and {} held out", data.classes.size(),
                              data.training.size(), data.held_out.size()));
    while (loader.epoch() < options.epochs) {
        for (const auto& [images, labels] : loader) journal.record_step(step(images, labels).item<double>());
    }

    const tg::Tensor counts = confusion();
    journal.record("held-out accuracy", accuracy(counts));
    save_confusion(options.run.output / "confusion.png", counts, data.classes);
    pretrained.save(options.run.output / "model");
    journal.finish();
    journal.print(fmt::format("held-out accuracy {:.1f}% before, and {:.1f}% after", before, accuracy(counts)));
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
    examples::Options options;
    examples::Flags flags("Fine-tunes a pretrained image model on your classes, and draws a confusion matrix.");
    flags.add("--model", options.model, "The pretrained model: a folder, or a name in the Hugging Face cache")
        .add("--images", options.source.folder,
             "A folder with one subfolder of images per class (default: use Fashion-MNIST)")
        .add("--data", options.source.fashion_mnist,
             "The folder with Fashion-MNIST's four IDX files, which may be gzipped")
        .add("--size", options.source.size,
             "The width and height to resize images to. 0 means 224 with --images, and 64 without", 0)
        .add("--epochs", options.epochs, "The number of training epochs")
        .add("--batch-size", options.batch_size, "The number of images in a batch")
        .add("--lr", options.lr, "The peak learning rate of the one-cycle schedule");
    options.run.add_to(flags);
    return flags.run(argc, argv, [&] { examples::train(options); });
}
