// A model's config.json, loaded with the weights of a sample and then run. The first byte of an input chooses the
// sample. The rest is the config if it starts with '{', and otherwise chooses edits of the sample's own.
#include <array>

#include "fuzz/harness.hpp"
#include "fuzz/json_edits.hpp"
#include "tilegrad/models.hpp"

namespace tilegrad::fuzzing {
namespace fs = std::filesystem;
namespace {

/// timm's models are too large to load for each input, so its config meets the weights of another.
constexpr std::array sample_names{"gpt2", "llama", "vit", "dinov2", "timm"};
constexpr const char* timm_config = R"({"architecture": "resnet18", "num_classes": 3, "global_pool": "avg",
    "model_args": {"in_chans": 3}, "pretrained_cfg": {"mean": [0.5], "std": [0.5]}})";

// clang-format off
const std::vector<std::string> words{
    "", "gpt2", "llama", "vit", "dinov2", "gelu", "ViTModel", "Dinov2Model", "mobilenetv2_050", "convnext_tiny",
    "vit_tiny_patch16_224", "vit_small_patch14_dinov2", "token", "architecture", "num_classes", "img_size", "n_inner",
    "rope_theta", "rope_scaling", "rope_parameters.rope_theta", "pruned_heads", "pretrained_cfg", "größe"};
// clang-format on

struct Sample {
    fs::path folder;
    std::string config;
};

const std::vector<Sample>& samples() {
    static const std::vector<Sample> all = [] {
        std::vector<Sample> copies;
        for (const std::string name : sample_names) {
            const fs::path source =
                fs::path(TILEGRAD_TESTS_FOLDER) / "models/files" / (name == "timm" ? "vit" : name);
            fs::copy(source, scratch_path(name));
            copies.push_back({scratch_path(name), name == "timm" ? timm_config : contents(source / "config.json")});
        }
        return copies;
    }();
    return all;
}

}  // namespace

void try_input(std::string_view bytes) {
    if (bytes.empty()) return;
    Choices choices(bytes);
    const Sample sample = choices.among(samples());
    const std::string_view rest = bytes.substr(1);
    scratch_file(rest.starts_with('{') ? std::string(rest) : with_json_edits(sample.config, choices, words),
                 (sample.folder.filename() / "config.json").string());

    const bool takes_tokens = sample.folder.filename() == "gpt2" || sample.folder.filename() == "llama";
    std::optional<Pretrained> pretrained;
    if (!reads(sample.folder, [&] { pretrained.emplace(models::load_pretrained(sample.folder)); })) return;
    computes([&] {
        pretrained->model().train();
        pretrained->model()(takes_tokens ? ones({1, 2}, DType::Int64) : ones({1, 3, 8, 8}));
    });
    if (!takes_tokens) computes([&] { models::load_pretrained(sample.folder, {.classes = 2}); });
}

std::vector<std::string> seeds() {
    std::vector<std::string> all;
    for (std::size_t i = 0; i < 6 * sample_names.size(); ++i) {
        const std::string rest = i < sample_names.size() ? samples()[i].config : noise(i, 40);
        all.push_back(static_cast<char>(i) + rest);
    }
    return all;
}

}  // namespace tilegrad::fuzzing
