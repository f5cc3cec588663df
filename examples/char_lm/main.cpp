// Trains a small transformer to guess the next character of a text, then lets it write.
#include <fmt/format.h>

#include <numbers>

#include "char_lm/model.hpp"
#include "char_lm/text.hpp"
#include "common/journal.hpp"
#include "common/picture.hpp"

namespace examples {
namespace {

struct Options {
    RunOptions run{.output = "out/char_lm"};
    std::filesystem::path text;
    TransformerShape shape;
    std::int64_t steps = 2000;
    std::int64_t batch_size = 16;
    double lr = 4e-3;
    std::string prompt;
    std::int64_t sample_length = 400;
    double temperature = 0.7;
};

/// The runs of `context` tokens at `starts`, and for each the run that starts one token later.
tg::Batch windows(const tg::Tensor& tokens, const tg::Tensor& starts, std::int64_t context) {
    const tg::Tensor places = tg::unsqueeze(starts, 1) + tg::arange(context);
    return {tg::index_select(tokens, 0, places), tg::index_select(tokens, 0, places + 1)};
}

/// Up to 256 windows, spread evenly over the held-out text.
tg::Batch test_windows(const tg::Tensor& tokens, std::int64_t context) {
    const std::int64_t fitting = (tokens.numel() - 1) / context;
    const std::int64_t count = std::min<std::int64_t>(fitting, 256);
    return windows(tokens, tg::arange(count) * (fitting / count * context), context);
}

double bits_per_character(CharTransformer& model, const tg::Batch& test) {
    double sum = 0;
    for (std::int64_t i = 0; i < test.input.size(0); ++i) {
        sum += model.loss(tg::slice(test.input, 0, i, i + 1), tg::slice(test.target, 0, i, i + 1)).item<double>();
    }
    return sum / test.input.size(0) / std::numbers::ln2;
}

std::string continued(CharTransformer& model, tg::Tensor tokens, const Vocabulary& vocabulary,
                      const Options& options) {
    tokens = tokens.to(tg::DType::Int64);
    for (std::int64_t i = 0; i < options.sample_length; ++i) {
        const tg::Tensor recent = tg::slice(tokens, 0, -model.shape.context, tokens.numel());
        const tg::Tensor scores = model(tg::unsqueeze(recent, 0))[0][-1];
        tokens = tg::concat({tokens, tg::multinomial(tg::softmax(scores / options.temperature, 0))});
    }
    std::string text;
    for (const std::int64_t token : tokens.to_vector<std::int64_t>()) text += vocabulary[token];
    return text;
}

/// Lines of held-out text. A character that the model did not guess is orange, with its guess underneath.
void save_predictions(const std::filesystem::path& path, CharTransformer& model, const tg::Batch& test,
                      const Vocabulary& vocabulary) {
    constexpr int line_height = 48;
    const int lines = static_cast<int>(std::min<std::int64_t>(test.input.size(0), 12));
    const int columns = static_cast<int>(std::min<std::int64_t>(model.shape.context, 128));
    Picture picture(std::max(columns, 64) * Picture::letter_width + 24, lines * line_height + 48);
    picture.text({12, 12}, "Blue: correct. Orange: wrong, prediction below. $: newline.");
    const auto shown = [&](int token) { return vocabulary[token] == "\n" ? "$" : vocabulary[token].substr(0, 1); };
    for (int line = 0; line < lines; ++line) {
        const std::int64_t row = line * (test.input.size(0) / lines);
        const auto truths = test.target[row].to_vector<int>();
        const auto guesses = tg::argmax(model(tg::unsqueeze(test.input[row], 0)), 2).to_vector<int>();
        for (int i = 0; i < columns; ++i) {
            const Point corner{12 + i * Picture::letter_width, 48 + line * line_height};
            picture.text(corner, shown(truths[i]), guesses[i] == truths[i] ? ink::blue : ink::orange);
            if (guesses[i] != truths[i]) picture.text({corner.x, corner.y + 18}, shown(guesses[i]), ink::pale_blue);
        }
    }
    picture.save(path);
}

void train(Options options) {
    const std::string text = options.text.empty() ? library_sources() : read_text(options.text);
    const Vocabulary vocabulary(text);
    const tg::Tensor tokens = vocabulary.encode(text);
    const std::int64_t context = options.shape.context;
    const std::int64_t held_out = std::max(tokens.numel() / 10, context + 1);
    if (tokens.numel() < 2 * held_out) {
        throw tg::Error(fmt::format("the text has {} characters; a --context of {} needs {} or more",
                                    tokens.numel(), context, 2 * held_out));
    }
    const tg::Tensors parts = tg::split(tokens, {tokens.numel() - held_out, held_out});
    const tg::Tensor prompt =
        options.prompt.empty() ? tg::slice(tokens, 0, 0, 1) : vocabulary.encode(options.prompt);

    tg::manual_seed(options.run.seed);
    options.shape.vocabulary = vocabulary.size();
    CharTransformer model(options.shape);
    tg::optim::AdamW optimizer(model.parameters(), {.lr = options.lr, .betas = {0.9, 0.99}});
    const std::int64_t warm_up = options.steps / 20;
    tg::optim::Schedule schedule(optimizer,
                                 tg::optim::warm_up(warm_up, tg::optim::cosine(options.steps - warm_up), 0.01));

    Journal journal(options.run);
    journal.checkpoint.track("model", model).track("optimizer", optimizer).track("schedule", schedule);
    journal.start(options.steps);

    while (journal.steps() < options.steps) {
        const auto [x, following] =
            windows(parts[0], tg::randint(0, parts[0].numel() - context, {options.batch_size}), context);
        tg::Tape tape;
        const tg::Tensor loss = model.loss(x, following);
        tape.backward(loss);
        tg::optim::clip_grad_norm(model.parameters(), 1);
        optimizer.step();
        optimizer.zero_grad();
        schedule.step();
        journal.record_step(loss.item<double>());
    }

    model.eval();
    const tg::Batch test = test_windows(parts[1], context);
    const double bits = bits_per_character(model, test);
    journal.record("test bits per character", bits);
    journal.print(fmt::format("\n{}\n", continued(model, prompt, vocabulary, options)));
    save_predictions(options.run.output / "predictions.png", model, test, vocabulary);
    journal.finish(model);
    journal.print(fmt::format("test loss {:.2f} bits per character", bits));
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
    examples::Options options;
    examples::Flags flags(
        "Trains a small transformer to predict the next character. The last 10% of the text is held out.");
    flags.add("--text", options.text, "The text file to train on (default: tilegrad's source code)")
        .add("--steps", options.steps, "The number of training steps")
        .add("--batch-size", options.batch_size, "The number of sequences in a batch")
        .add("--lr", options.lr, "The peak learning rate, between the warm-up and the cosine decay")
        .add("--context", options.shape.context, "The length of each sequence, in characters")
        .add("--width", options.shape.width, "The embedding size, which must be a multiple of --heads")
        .add("--heads", options.shape.heads, "The number of attention heads")
        .add("--layers", options.shape.layers, "The number of transformer layers")
        .add("--prompt", options.prompt, "The prompt for generating text (default: the text's first character)")
        .add("--sample-length", options.sample_length, "The number of characters to generate", 0)
        .add("--temperature", options.temperature, "The sampling temperature. Lower values give less random text");
    options.run.add_to(flags);
    return flags.run(argc, argv, [&] { examples::train(options); });
}
