// An index of shards, in a folder that has shards, links and other files. An input that starts with '{' is the
// index, and any other chooses edits of a good one.
#include "fuzz/harness.hpp"
#include "fuzz/json_edits.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/warning.hpp"
#include "tilegrad/io/safetensors.hpp"

namespace tilegrad::fuzzing {
namespace fs = std::filesystem;
namespace {

constexpr const char* good_index = R"({"metadata": {"total_size": 12, "format": "pt"},
    "weight_map": {"a": "first", "b": "./first", "c": "parts/second"}})";
constexpr float outside_value = 7;

// clang-format off
const std::vector<std::string> words{
    "a", "b", "c", "first", "parts/second", "inner_link", "parts/../first", "parts", "index", "empty", "loop",
    "outer_link", "../outside", "parts/../../outside", "up/outside", "../model/first", "", ".", "first/", "größe",
    std::string("first\0", 6), std::string(300, 'x'), "weight_map", "metadata"};
// clang-format on

void make_folder() {
    fs::create_directories(scratch_path("model/parts"));
    save_safetensors(scratch_path("model/first"), {{"a", ones({1})}, {"b", ones({1})}});
    save_safetensors(scratch_path("model/parts/second"), {{"b", ones({1})}, {"c", ones({1})}});
    const Tensor x = full({1}, outside_value);
    save_safetensors(scratch_path("outside"), {{"a", x}, {"b", x}, {"c", x}});
    scratch_file("", "model/empty");
    fs::create_symlink("parts/second", scratch_path("model/inner_link"));
    fs::create_symlink("../outside", scratch_path("model/outer_link"));
    fs::create_symlink("loop", scratch_path("model/loop"));
    fs::create_directory_symlink("..", scratch_path("model/up"));
}

}  // namespace

void try_input(std::string_view bytes) {
    if (!fs::exists(scratch_path("model"))) {
        make_folder();
        set_warning_handler([](const std::string& /*message*/) {});
    }
    Choices choices(bytes);
    const fs::path index = scratch_file(
        bytes.starts_with('{') ? std::string(bytes) : with_json_edits(good_index, choices, words), "model/index");
    reads(index, [&] {
        for (const auto& [name, x] : load_safetensors(index)) {
            if (x.numel() == 1 && x.item<float>() == outside_value)
                report_finding("a shard outside the folder was read");
        }
        load_safetensors_metadata(index);
    });
}

std::vector<std::string> seeds() {
    std::vector<std::string> all{good_index};
    for (std::uint64_t i = 0; i < 15; ++i) all.push_back(noise(i, 40));
    return all;
}

}  // namespace tilegrad::fuzzing
