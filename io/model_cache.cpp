// The layout of the Hugging Face cache: models--OWNER--NAME/refs/main names a folder in snapshots/.
#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/io/file.hpp"
#include "tilegrad/io/pretrained.hpp"

namespace tilegrad {
namespace {

std::filesystem::path hub_cache() {
    constexpr std::pair<const char*, const char*> places[] = {{"HF_HUB_CACHE", ""},
                                                              {"HUGGINGFACE_HUB_CACHE", ""},
                                                              {"HF_HOME", "hub"},
                                                              {"XDG_CACHE_HOME", "huggingface/hub"},
                                                              {"HOME", ".cache/huggingface/hub"}};
    for (const auto& [variable, below] : places) {
        const char* value = std::getenv(variable);
        if (value != nullptr && *value != 0) return std::filesystem::path(value) / below;
    }
    return {};
}

bool is_model_name(const std::string& name) {
    const auto is_allowed = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || std::string_view("-_./").find(letter) != std::string_view::npos;
    };
    return !name.empty() && std::isalnum(static_cast<unsigned char>(name[0])) != 0 &&
           std::ranges::count(name, '/') <= 1 && std::ranges::all_of(name, is_allowed);
}

}  // namespace

std::filesystem::path find_model_folder(const std::filesystem::path& name) {
    std::error_code ignored;
    if (std::filesystem::is_directory(name, ignored)) return name;
    const std::string text = name.string();
    detail::require(!std::filesystem::exists(name, ignored), text,
                    "this is a file; expected the folder with config.json, or a model's name");
    detail::require(is_model_name(text), text, "there is no such folder");

    std::string entry = "models--" + text;
    if (const std::size_t slash = entry.find('/'); slash != std::string::npos) entry.replace(slash, 1, "--");
    const std::filesystem::path cache = hub_cache();
    const std::filesystem::path reference = cache / entry / "refs" / "main";
    detail::require(
        std::filesystem::exists(reference, ignored), text,
        "there is no such folder, and no such model in the Hugging Face cache {}. Download it first, with "
        "`hf download {}`",
        cache.string(), text);
    const detail::InputFile file(reference);
    std::string commit = file.read_string(0, std::min<std::uint64_t>(file.size(), 64), "the commit");
    std::erase_if(commit, [](unsigned char letter) { return std::isalnum(letter) == 0; });
    std::filesystem::path folder = cache / entry / "snapshots" / commit;
    detail::require(!commit.empty() && std::filesystem::is_directory(folder, ignored), text,
                    "the cache lacks its folder {}; download it again", folder.string());
    return folder;
}

}  // namespace tilegrad
