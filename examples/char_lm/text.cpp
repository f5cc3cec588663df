#include "char_lm/text.hpp"

#include <algorithm>
#include <bit>
#include <set>
#include <tilegrad/framework/creation.hpp>

namespace examples {
namespace {

/// Cuts the first character off `text`.
std::string_view take_character(std::string_view& text) {
    const auto leading_ones = [](char byte) { return std::countl_one(static_cast<unsigned char>(byte)); };
    const std::size_t length = leading_ones(text[0]);
    const bool whole =
        length >= 2 && length <= 4 && length <= text.size() &&
        std::ranges::all_of(text.substr(1, length - 1), [&](char byte) { return leading_ones(byte) == 1; });
    const std::string_view character = text.substr(0, whole ? length : 1);
    text.remove_prefix(character.size());
    return character;
}

}  // namespace

std::string library_sources() {
    std::set<std::filesystem::path> files;
    const std::filesystem::path root = TILEGRAD_EXAMPLES_FOLDER "/..";
    for (const char* folder : {"framework", "backends", "autograd", "ops", "program", "optim", "nn", "io"}) {
        for (const auto& entry : std::filesystem::recursive_directory_iterator(root / folder)) {
            if (entry.path().extension() == ".cpp" || entry.path().extension() == ".hpp")
                files.insert(entry.path());
        }
    }
    std::string text;
    for (const std::filesystem::path& file : files) text += read_text(file);
    return text;
}

Vocabulary::Vocabulary(std::string_view text) {
    std::set<std::string_view> seen;
    while (!text.empty()) seen.insert(take_character(text));
    characters_ = {seen.begin(), seen.end()};
}

tg::Tensor Vocabulary::encode(std::string_view text) const {
    std::vector<std::int32_t> tokens;
    while (!text.empty()) {
        const std::string_view character = take_character(text);
        const auto found = std::lower_bound(characters_.begin(), characters_.end(), character);
        if (found == characters_.end() || *found != character) {
            throw tg::Error("the character '" + std::string(character) + "' does not occur in the training text");
        }
        tokens.push_back(static_cast<std::int32_t>(found - characters_.begin()));
    }
    return tg::from_vector(tokens, {std::ssize(tokens)});
}

}  // namespace examples
