// Adapts a pretrained GPT-2 or Llama to a text file with LoRA, and writes a sample before and after.
#include <fmt/format.h>

#include <fstream>
#include <tilegrad/models.hpp>
#include <tilegrad/tokenizer.hpp>

#include "common/journal.hpp"
#include "common/text_file.hpp"

namespace examples {
namespace {

struct Options {
    RunOptions run{.output = "out/finetune_text", .checkpoint_every = 20};
    std::filesystem::path model = "distilbert/distilgpt2";
    std::filesystem::path text;
    std::string prompt;
    std::int64_t steps = 150;
    std::int64_t batch_size = 2;
    std::int64_t context = 128;
    std::int64_t rank = 8;
    std::int64_t sample_length = 60;
    double lr = 2e-3;
};

/// Pages of this library's manual: a text that every checkout has, and that no model has seen.
std::string manual() {
    std::string text;
    for (const char* page : {"tutorial", "tensors", "training", "checking", "files", "programs", "limits"})
        text += read_text(fmt::format("{}/../docs/{}.md", TILEGRAD_EXAMPLES_FOLDER, page));
    return text;
}

/// The mean loss of predicting each token of `windows` (N, context + 1) from those before it.
tg::Tensor loss_on(tg::nn::Module& model, const tg::Tensor& windows) {
    const std::int64_t context = windows.size(1) - 1;
    const tg::Tensor logits = model(tg::slice(windows, 1, 0, context));
    return tg::cross_entropy(tg::flatten(logits, 0, 1), tg::flatten(tg::slice(windows, 1, 1, context + 1)));
}

double held_out_loss(tg::nn::Module& model, const tg::Tensor& tokens, std::int64_t context) {
    constexpr std::int64_t most_windows = 32;
    const std::int64_t windows = std::min((tokens.numel() - 1) / context, most_windows);
    model.eval();
    double total = 0;
    for (std::int64_t i = 0; i < windows; ++i)
        total +=
            loss_on(model, tg::slice(tokens, 0, i * context, (i + 1) * context + 1).unsqueeze(0)).item<double>();
    model.train();
    return total / static_cast<double>(windows);
}

void train(const Options& options) {
    tg::Pretrained pretrained = tg::models::load_pretrained(options.model, {.dtype = tg::DType::Float32});
    auto& model = pretrained.as<tg::models::LanguageModel>();
    const tg::Tokenizer tokenizer(pretrained.folder());
    const std::vector<std::int64_t> all =
        tokenizer.encode(options.text.empty() ? manual() : read_text(options.text));
    const std::int64_t count = std::ssize(all);
    const std::int64_t split = count - count / 10;
    if (count / 10 <= options.context) {
        throw tg::Error(fmt::format(
            "the text has {} tokens, and a tenth is held out; expected more than ten times the --context of {}",
            count, options.context));
    }
    const tg::Tensor tokens = tg::from_vector(all, {count});
    const tg::Tensor held_out = tg::slice(tokens, 0, split, count);
    const std::vector<std::int64_t> prompt =
        options.prompt.empty() ? std::vector(all.begin(), all.begin() + 8) : tokenizer.encode(options.prompt);
    const auto sample = [&] {
        const tg::SeedScope same_draws(options.run.seed);
        const tg::models::GenerateOptions how{.most_tokens = options.sample_length,
                                              .sampling = {.temperature = 0.8, .top_k = 50, .top_p = 0.95}};
        return tokenizer.decode(prompt, /*skips_special=*/true) +
               tokenizer.decode(tg::models::generate(model, prompt, how));
    };
    const double loss_before = held_out_loss(model, held_out, options.context);
    const std::string before =
        fmt::format("--- before, with a held-out loss of {:.3f}\n{}\n", loss_before, sample());

    tg::manual_seed(options.run.seed);
    // The layers of GPT-2's blocks, or of Llama's.
    const bool is_gpt2 = pretrained.config().text("model_type") == "gpt2";
    using Names = std::vector<std::string>;
    const Names targets = is_gpt2 ? Names{"c_attn", "c_proj", "c_fc"}
                                  : Names{"q_proj", "k_proj", "v_proj", "o_proj", "up_proj", "down_proj"};
    tg::nn::Lora lora(model,
                      {.targets = targets, .rank = options.rank, .alpha = 2 * static_cast<double>(options.rank)});
    tg::optim::AdamW optimizer(lora.parameters(), {.lr = options.lr});
    tg::optim::Schedule schedule(optimizer, tg::optim::cosine(options.steps));
    auto step = tg::compile([&] {
        const tg::Tensor starts = tg::randint(0, split - options.context, {options.batch_size, 1});
        tg::Tape tape;
        tg::Tensor loss = loss_on(model, tokens[starts + tg::arange(options.context + 1)]);
        tape.backward(loss);
        tg::optim::clip_grad_norm(lora.parameters(), 1);
        optimizer.step();
        optimizer.zero_grad();
        schedule.step();
        return loss;
    });

    Journal journal(options.run);
    journal.checkpoint.track("lora", lora).track("optimizer", optimizer).track("schedule", schedule);
    journal.start(options.steps);
    journal.print(before);
    while (journal.steps() < options.steps) journal.record_step(step().item<double>());

    lora.merge();
    const double loss_after = held_out_loss(model, held_out, options.context);
    const std::string after = fmt::format("--- after, with a held-out loss of {:.3f}\n{}\n", loss_after, sample());
    journal.print(after);
    journal.record("held-out loss", loss_after);
    std::ofstream(options.run.output / "samples.txt") << before << after;
    pretrained.save(options.run.output / "model");
    journal.finish();
    journal.print(fmt::format("held-out loss {:.3f} before, and {:.3f} after", loss_before, loss_after));
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
    examples::Options options;
    examples::Flags flags("Fine-tunes a pretrained GPT-2 or Llama on a text file, with LoRA.");
    flags.add("--model", options.model, "The pretrained model: a folder, or a name in the Hugging Face cache")
        .add("--text", options.text, "The text file to train on (default: tilegrad's manual)")
        .add("--prompt", options.prompt, "The prompt for generating text (default: the start of the training text)")
        .add("--steps", options.steps, "The number of training steps")
        .add("--batch-size", options.batch_size, "The number of sequences in a batch")
        .add("--context", options.context, "The length of each sequence, in tokens")
        .add("--rank", options.rank, "The rank of the LoRA matrices")
        .add("--sample-length", options.sample_length,
             "The number of tokens to generate, before and after training")
        .add("--lr", options.lr, "The initial learning rate, which a cosine schedule lowers to 0");
    options.run.add_to(flags);
    return flags.run(argc, argv, [&] { examples::train(options); });
}
