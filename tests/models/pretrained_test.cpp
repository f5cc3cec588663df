// The folders and their answers are written by `./run parity --suite pretrained --write-samples`.
#include <fstream>
#include <nlohmann/json.hpp>

#include "io/bytes.hpp"
#include "support/testing.hpp"
#include "support/warnings.hpp"
#include "tilegrad/models.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
using models::load_pretrained;
using nlohmann::json;
namespace fs = std::filesystem;

namespace {

const fs::path files = TILEGRAD_TESTS_FOLDER "/models/files";

/// A sample's folder, to change.
struct Copy : TemporaryFolder {
    explicit Copy(const std::string& name) { fs::copy(files / name, path()); }

    const fs::path& with_option(const std::string& key, const json& value) const {
        json config = json::parse(read_bytes(path() / "config.json"));
        config[key] = value;
        std::ofstream(path() / "config.json") << config;
        return path();
    }

    const fs::path& with_tensors(const std::function<void(NamedTensors&)>& change) const {
        NamedTensors tensors = load_safetensors(path() / "model.safetensors");
        change(tensors);
        save_safetensors(path() / "model.safetensors", tensors);
        return path();
    }
};

Verdict gives_answers(const Pretrained& pretrained, const std::string& name) {
    const NamedTensors answers = load_safetensors(files / name / "answers.safetensors");
    return close(pretrained.model()(answers.at("input")), answers.at("output"), 1e-5);
}

}  // namespace

TEST_CASE("a folder of transformers gives Python's outputs, and is saved with the tensors that Python wrote") {
    const std::string name = GENERATE("gpt2", "llama", "vit", "dinov2");
    CAPTURE(name);
    const RandomState random = random_state();
    CHECK(gives_answers(load_pretrained(files / name, {.dtype = DType::Float32}), name));
    CHECK(random_state().draws == random.draws);

    Pretrained pretrained = load_pretrained(files / name);
    const TemporaryFolder folder;
    pretrained.save(folder / "größe" / "model");
    const NamedTensors saved = load_safetensors(folder / "größe/model/model.safetensors");
    const NamedTensors published =
        load_safetensors(files / name / (name == "llama" ? "model.safetensors.index.json" : "model.safetensors"));
    REQUIRE(saved.size() == published.size());
    for (const auto& [key, x] : published) CHECK(same_bits(saved.at(key), x));
    CHECK(json::parse(read_bytes(folder / "größe/model/config.json")) ==
          json::parse(read_bytes(files / name / "config.json")));
}

TEST_CASE("a loaded model trains, and a new head is saved with it") {
    Pretrained pretrained = load_pretrained(files / GENERATE("vit", "dinov2"), {.classes = 5});
    nn::Module& model = pretrained.model();
    CHECK(!model.is_training());
    const Tensor images = randn({4, 3, 8, 8});
    optim::Adam optimizer(model.parameters(), {.lr = 0.01});
    std::vector<float> losses;
    for (int step = 0; step < 10; ++step) {
        Tape tape;
        const Tensor loss = cross_entropy(model(images), arange(4) + 1);
        tape.backward(loss);
        optimizer.step();
        optimizer.zero_grad();
        losses.push_back(loss.item<float>());
    }
    CHECK(losses.back() < 0.9 * losses.front());
    const TemporaryFolder folder;
    pretrained.save(folder.path());
    CHECK(same_bits(load_pretrained(folder.path()).model()(images), model(images)));
    CHECK(pretrained.as<models::ViT>().features(images).shape() == Shape{4, 5, 8});
    CHECK_FAILS(pretrained.as<models::Llama>(), "Pretrained", "is a ViT");
    CHECK_FAILS(load_pretrained(files / "gpt2", {.classes = 2}), "classes", "language model");
}

TEST_CASE("a folder of timm loads within little more than its weights") {
    const TemporaryFolder folder;
    std::ofstream(folder / "config.json")
        << "\xEF\xBB\xBF{\"architecture\": \"mobilenetv2_050\", \"num_classes\": 3,\r\n"
           "\"pretrained_cfg\": {\"mean\": [0.5, 0.25, 0], \"std\": [1, 2, 4]}}\r\n";
    models::MobileNetV2 original({.width = 0.5, .classes = 3});
    original.eval();
    NamedTensors state = original.state_dict();
    std::erase_if(state, [](const auto& named) { return named.first.ends_with("num_batches_tracked"); });
    save_safetensors(folder / "model.safetensors", state);

    const std::size_t idle = memory_stats().live_bytes;
    reset_peak_memory();
    Pretrained pretrained = load_pretrained(folder.path());
    CHECK(memory_stats().peak_bytes - idle < 12 * fs::file_size(folder / "model.safetensors") / 10 + (1 << 20));
    const Tensor images = randn({1, 3, 32, 32});
    CHECK(same_bits(pretrained.model()(images), original(images)));
    CHECK(has_values(pretrained.model().state_dict().at("bn1.num_batches_tracked"), {0}));
    CHECK(pretrained.image_statistics().stddev == Reals{1, 2, 4});
}

TEST_CASE("a model is found by its name in the cache, which is never written to") {
    const TemporaryFolder home;
    const fs::path entry = home / "hub/models--someone--tiny";
    for (const char* folder : {"refs", "blobs", "snapshots/0a1b"}) fs::create_directories(entry / folder);
    std::ofstream(entry / "refs/main") << "0a1b\n";
    for (const auto& file : fs::directory_iterator(files / "llama")) {
        const fs::path name = file.path().filename();
        fs::copy(file, entry / "blobs" / name);
        fs::create_symlink("../../blobs" / name, entry / "snapshots/0a1b" / name);
    }
    const EnvironmentScope none("HF_HUB_CACHE", "");
    const EnvironmentScope cache("HF_HOME", home.path().c_str());
    Pretrained pretrained = load_pretrained("someone/tiny", {.dtype = DType::Float32});
    CHECK(gives_answers(pretrained, "llama"));
    CHECK_FAILS(pretrained.save(pretrained.folder()), "links", "another folder");
    CHECK_FAILS(load_pretrained("someone/other"), "someone/other", "hf download someone/other");
    CHECK_FAILS(load_pretrained("./no/such/folder"), "no such folder");
    CHECK_FAILS(load_pretrained(files / "gpt2/config.json"), "this is a file");
}

TEST_CASE("an unknown architecture or option is refused by its name") {
    CHECK_FAILS(load_pretrained(Copy("gpt2").with_option("model_type", "bert")), "config.json",
                "'model_type' is \"bert\"");
    const Copy of_timm("gpt2");
    of_timm.with_option("num_classes", 10);
    CHECK_FAILS(load_pretrained(of_timm.with_option("architecture", "resnext50")),
                "'architecture' is \"resnext50\"");
    CHECK_FAILS(load_pretrained(Copy("gpt2").with_option("activation_function", "relu")), "activation_function",
                "relu");
    CHECK_FAILS(load_pretrained(Copy("gpt2").with_option("n_layer", "two")), "'n_layer' is \"two\"");
    CHECK_FAILS(load_pretrained(Copy("gpt2").with_option("n_layer", 1 << 20)), "n_layer", "0 to 1024");
    CHECK_FAILS(load_pretrained(Copy("llama").with_option("rope_scaling", {{"factor", 8}})), "rope_scaling");
    CHECK_FAILS(load_pretrained(Copy("llama").with_option("rope_parameters", {{"rope_type", "llama3"}})), "llama3");
    CHECK_FAILS(load_pretrained(Copy("dinov2").with_option("use_swiglu_ffn", true)), "use_swiglu_ffn");
    const Copy odd("gpt2");
    CHECK_FAILS(load_pretrained(odd.with_option("sliding_window", 4)), "unknown options", "sliding_window");
    CHECK(gives_answers(load_pretrained(odd.path(), {.ignored_options = {"sliding_window"}}), "gpt2"));
}

TEST_CASE("weights that do not fit the config are refused, and masks and a missing prefix are not") {
    CHECK_FAILS(load_pretrained(Copy("gpt2").with_option("n_layer", 3)), "lacks the tensor 'h.2.ln_1.weight'");
    CHECK_FAILS(load_pretrained(Copy("gpt2").with_option("n_layer", 1)), "'h.1.", "no place");
    CHECK_FAILS(load_pretrained(Copy("gpt2").with_option("vocab_size", 301)), "'wte.weight' has shape (300, 8)");
    const auto quantize = [](NamedTensors& all) { all["transformer.wte.weight"] = zeros({300, 8}, DType::Int8); };
    CHECK_FAILS(load_pretrained(Copy("gpt2").with_tensors(quantize)), "int8", "Quantized");
    const auto as_first_published = [](NamedTensors& all) {
        NamedTensors bare{{"h.0.attn.bias", ones({1, 1, 4, 4})},
                          {"lm_head.weight", all.at("transformer.wte.weight")}};
        for (const auto& [key, x] : all) bare[key.substr(key.find('.') + 1)] = x;
        all = bare;
    };
    CHECK(gives_answers(load_pretrained(Copy("gpt2").with_tensors(as_first_published)), "gpt2"));
    const auto untie = [](NamedTensors& all) { all["lm_head.weight"] = zeros({300, 8}); };
    CHECK_FAILS(load_pretrained(Copy("gpt2").with_tensors(untie)), "ties 'lm_head.weight'", "different values");
    const Copy pickled("gpt2");
    fs::rename(pickled / "model.safetensors", pickled / "pytorch_model.bin");
    CHECK_FAILS(load_pretrained(pickled.path()), "pytorch_model.bin is a pickle");
}

TEST_CASE("a config that is far larger than its weights is refused before the model is built") {
    const auto [name, key] = GENERATE(table<std::string, std::string>({{"gpt2", "vocab_size"},
                                                                       {"gpt2", "n_positions"},
                                                                       {"gpt2", "n_embd"},
                                                                       {"llama", "intermediate_size"},
                                                                       {"dinov2", "hidden_size"}}));
    CAPTURE(name, key);
    const Copy copy(name);
    CHECK_FAILS(load_pretrained(copy.with_option(key, 1 << 24)), copy.path().string(), "weights or more",
                "have only");
    CHECK_FAILS(load_pretrained(copy.with_option(key, 1'000'000'000)), "config.json", key, "0 to 16777216");
}

TEST_CASE("sizes that no model can have are refused in the name of the folder") {
    const Copy copy("gpt2");
    CHECK_FAILS(load_pretrained(copy.with_option("n_head", 3)), copy.path().string(), "config.json", "3 heads");
    write_bytes(copy / "config.json", R"({"architecture": "resnet50", "num_classes": 16777216})");
    CHECK_FAILS(load_pretrained(copy.path()), copy.path().string(), "weights or more");
}

TEST_CASE("a folder reads as an editor saved its files, or the error names the cause") {
    const TemporaryFolder home;
    const fs::path folder = home / "meine Modelle, größer";
    fs::copy(files / "llama", folder);
    const std::string config = read_bytes(folder / "config.json");
    for (const char* name : {"config.json", "generation_config.json", "model.safetensors.index.json"})
        write_bytes(folder / name, as_on_windows(read_bytes(folder / name)));
    Pretrained pretrained = load_pretrained(folder, {.dtype = DType::Float32});
    CHECK(gives_answers(pretrained, "llama"));
    pretrained.save(home / "saved");
    CHECK(read_bytes(home / "saved/generation_config.json") == read_bytes(folder / "generation_config.json"));

    const auto load_with = [&](const std::string& text) {
        load_pretrained(write_bytes(folder / "config.json", text).parent_path());
    };
    for (const std::string& wide : in_utf16(config)) CHECK_FAILS(load_with(wide), "config.json", "UTF-16");
    CHECK_FAILS(load_with("{\"_name_or_path\": \"gr\xF6\xDF\"}"), "config.json", "UTF-8");
    CHECK_FAILS(load_with(""), "config.json", "is empty");
    CHECK_FAILS(load_with("<!DOCTYPE html>"), "config.json", "a web page");
}

TEST_CASE("greedy generation gives Python's tokens, and stops where it is told or must") {
    const Pretrained pretrained = load_pretrained(files / "gpt2");
    auto& model = pretrained.as<models::LanguageModel>();
    model.train();
    const NamedTensors answers = load_safetensors(files / "gpt2/greedy.safetensors");
    const auto prompt = answers.at("input").to_vector<std::int64_t>();
    auto expected = answers.at("output").to_vector<std::int64_t>();
    expected.erase(expected.begin(), expected.begin() + std::ssize(prompt));
    std::vector<std::int64_t> shown;
    CHECK(models::generate(model, prompt, {12, {.temperature = 0}, {}, [&](std::int64_t token) {
                                               shown.push_back(token);
                                           }}) == expected);
    CHECK(shown == expected);
    CHECK(model.is_training());
    CHECK(models::generate(model, prompt, {12, {.top_k = 1}, {expected[0]}}).empty());
    CHECK(models::generate(model, prompt, {.most_tokens = 100}).size() == 24 - prompt.size() + 1);
    CHECK_FAILS(models::generate(model, {}), "generate", "empty");
}

TEST_CASE("tokens are drawn with the probabilities that temperature, top-k and top-p leave") {
    manual_seed(3);
    const auto shares = [](const models::SamplingOptions& options) {
        const Tensor logits = broadcast_to(log(floats({0.1, 0.4, 0.2, 0.3}, {4})), {20000, 4});
        return mean(one_hot(models::sample_token(logits, options), 4).to(DType::Float64), {0});
    };
    CHECK(has_values(shares({}), {0.1, 0.4, 0.2, 0.3}, 0.01));
    CHECK(has_values(shares({.temperature = 0.5}), {1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0}, 0.01));
    CHECK(has_values(shares({.top_k = 2}), {0, 4 / 7.0, 0, 3 / 7.0}, 0.01));
    CHECK(has_values(shares({.top_p = 0.75}), {0, 4 / 9.0, 2 / 9.0, 3 / 9.0}, 0.01));
    CHECK(has_values(shares({.top_k = 2, .top_p = 0.5}), {0, 1, 0, 0}));
    CHECK_FAILS(shares({.top_p = 0}), "sample_token", "top_p");
}
