// Converting text to token ids and back. Link the CMake target tilegrad::tokenizer.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilegrad {

/// A byte-level BPE tokenizer, as used by GPT-2, SmolLM and Llama 3, read from a Hugging Face tokenizer.json. It is
/// safe to use from several threads.
class Tokenizer {
public:
    /// `path` is a tokenizer.json of at most 256 MB, a model's folder, or the name of a model in the Hugging Face
    /// cache. Another kind of tokenizer, a normalizer or an unknown processing step gives an error that names it.
    explicit Tokenizer(const std::filesystem::path& path);

    /// Converts UTF-8 text to token ids. The text of a special token, such as "<|endoftext|>", becomes that token.
    /// With `adds_special`, the tokens that the file puts around each text, such as a beginning-of-text token, are
    /// added.
    std::vector<std::int64_t> encode(std::string_view text, bool adds_special = true) const;
    /// Converts token ids to bytes, which may start or end in the middle of a UTF-8 character. With
    /// `skips_special`, special tokens are left out.
    std::string decode(const std::vector<std::int64_t>& tokens, bool skips_special = false) const;

    /// The id of the token for exactly this text, if there is one.
    std::optional<std::int64_t> token_of(std::string_view text) const;
    /// The vocabulary size: one more than the largest token id.
    std::int64_t size() const;

private:
    struct Rules;

    std::shared_ptr<const Rules> rules_;
};

}  // namespace tilegrad
