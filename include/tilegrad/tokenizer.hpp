// Text to tokens and back. Link the CMake target tilegrad::tokenizer.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilegrad {

/// The byte-level BPE of a tokenizer.json, as GPT-2, SmolLM and Llama 3 have it. Threads may share one.
class Tokenizer {
public:
    /// Reads that file, or the one in a model's folder or in the Hugging Face cache. It may have 256 MB. Another
    /// kind of model, a normalizer or an unknown step is refused by its name.
    explicit Tokenizer(const std::filesystem::path& path);

    /// The tokens of UTF-8 text. A special token's own text, such as "<|endoftext|>", gives that token. With
    /// `adds_special`, those that the file puts around each text are added, such as a first one.
    std::vector<std::int64_t> encode(std::string_view text, bool adds_special = true) const;
    /// The bytes that the tokens stand for. They may start or end inside a character.
    std::string decode(const std::vector<std::int64_t>& tokens, bool skips_special = false) const;

    /// The token that stands for exactly this text, if there is one.
    std::optional<std::int64_t> token_of(std::string_view text) const;
    /// One more than the largest token.
    std::int64_t size() const;

private:
    struct Rules;

    std::shared_ptr<const Rules> rules_;
};

}  // namespace tilegrad
