// A text is cut at the added tokens, then into words by regular expressions, and each word is encoded by itself.
#include "tilegrad/tokenizer.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <span>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/io/json_file.hpp"
#include "tilegrad/io/pretrained.hpp"
#include "tilegrad/tokenizer/byte_pairs.hpp"
#include "tilegrad/tokenizer/pattern.hpp"

namespace tilegrad {
namespace {

using detail::Pattern;
using detail::require;
using Json = nlohmann::json;
using Tokens = std::vector<std::int64_t>;

constexpr std::uint64_t most_file_bytes = 256'000'000;
constexpr std::size_t most_split_steps = 16;
constexpr std::size_t most_tokens_around_text = 16;
constexpr std::size_t longest_added_token = 1024;
/// How GPT-2 cuts words.
constexpr std::string_view gpt2_words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

bool is_set(const Json& object, const char* key) {
    const auto value = object.find(key);
    return value != object.end() && !value->is_null() && *value != false && *value != nlohmann::json("") &&
           *value != 0;
}

struct SplitStep {
    std::optional<Pattern> pattern;
    bool adds_space = false;  ///< Before a piece that does not start with one.
};

/// The added tokens that one pass over a text finds. The longest one at the earliest place wins.
struct AddedTokens {
    std::map<std::string, std::int64_t, std::less<>> by_text;
    std::array<std::set<std::size_t, std::greater<>>, 256> lengths;  ///< By the first byte.

    const std::pair<const std::string, std::int64_t>* at_start_of(std::string_view text) const {
        for (const std::size_t length : lengths[static_cast<unsigned char>(text[0])]) {
            if (const auto found = by_text.find(text.substr(0, length)); found != by_text.end()) return &*found;
        }
        return nullptr;
    }
};

}  // namespace

struct Tokenizer::Rules {
    struct Entry {
        std::string bytes;
        bool is_special = false;
    };

    std::string file;
    std::unordered_map<std::int64_t, Entry> entries;
    std::unordered_map<std::string, std::int64_t> by_bytes;  ///< Without the added tokens.
    std::int64_t size = 0;
    detail::BytePairs pairs;
    bool takes_whole_words = false;  ///< A word that is in the vocabulary is not merged from its bytes.
    /// Those that are found before normalization, then the others.
    std::array<AddedTokens, 2> added;
    std::vector<SplitStep> steps;
    bool is_byte_level = false;
    Tokens before_text;
    Tokens after_text;

    [[noreturn]] void refuse(std::string_view what, const Json& value, std::string_view expected) const {
        detail::fail(file, "its {} is {:.200}; expected {}", what, value.dump(-1, ' ', true), expected);
    }

    void refuse_if_set(const Json& object, std::initializer_list<const char*> keys) const {
        for (const char* key : keys) {
            if (is_set(object, key)) refuse(key, object[key], "none, since that is not supported");
        }
    }

    std::int32_t checked_token(const Json& value) {
        if (!value.is_number_unsigned() || value.get<std::uint64_t>() >= INT32_MAX)
            refuse("token", value, "a whole number below 2^31");
        size = std::max(size, value.get<std::int64_t>() + 1);
        return value.get<std::int32_t>();
    }

    void read_model(const Json& model) {
        if (model.value("type", "BPE") != "BPE") refuse("model", model["type"], R"("BPE")");
        refuse_if_set(model, {"dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback"});
        takes_whole_words = is_set(model, "ignore_merges");
        const Json& vocabulary = model.at("vocab");
        if (!vocabulary.is_object()) refuse("vocab", vocabulary.type_name(), "an object");
        std::string bytes;
        for (const auto& [spelling, value] : vocabulary.items()) {
            const std::int32_t token = checked_token(value);
            const bool is_bytes = detail::bytes_of_entry(spelling, bytes);
            entries[token] = {is_bytes ? bytes : spelling};
            if (is_bytes) by_bytes[bytes] = token;
            if (is_bytes && bytes.size() == 1) pairs.set_token_of(bytes[0], token);
        }
        const auto has_byte = [this](int byte) {
            return by_bytes.contains(std::string(1, static_cast<char>(byte)));
        };
        if (!std::ranges::all_of(std::views::iota(0, 256), has_byte)) refuse_if_set(model, {"unk_token"});
        for (const Json& merge : model.at("merges")) {
            const std::string text = merge.is_array() && merge.size() == 2
                                         ? merge[0].get<std::string>() + ' ' + merge[1].get<std::string>()
                                         : merge.get<std::string>();
            const std::size_t space = text.find(' ');
            const std::string left = text.substr(0, space);
            const std::string right = text.substr(space + 1);
            const auto token_for = [&](const std::string& spelling) {
                const auto found = vocabulary.find(spelling);
                if (space == std::string::npos || found == vocabulary.end())
                    refuse("merge", merge, "two entries of the vocabulary that make up a third");
                return found->get<std::int32_t>();
            };
            pairs.add_merge(token_for(left), token_for(right), token_for(left + right));
        }
    }

    void read_added_token(const Json& token) {
        refuse_if_set(token, {"single_word", "lstrip", "rstrip"});
        const auto text = token.at("content").get<std::string>();
        if (text.empty() || text.size() > longest_added_token) refuse("added token", text, "1 to 1024 bytes");
        AddedTokens& pass = added[is_set(token, "normalized") ? 1 : 0];
        entries[pass.by_text[text] = checked_token(token.at("id"))] = {text, is_set(token, "special")};
        pass.lengths[static_cast<unsigned char>(text[0])].insert(text.size());
    }

    void read_pre_tokenizer(const Json& step) {
        const Json& type = step.at("type");
        if (type == "Sequence") {
            for (const Json& part : step.at("pretokenizers")) read_pre_tokenizer(part);
            return;
        }
        if (is_byte_level || steps.size() == most_split_steps)
            refuse("pre_tokenizer", step, "at most 16 steps, with ByteLevel as the last");
        SplitStep& own = steps.emplace_back();
        if (type == "ByteLevel") {
            is_byte_level = true;
            own.adds_space = is_set(step, "add_prefix_space");
            if (step.value("use_regex", true)) own.pattern.emplace(file, gpt2_words);
        } else if (type == "Digits") {
            own.pattern.emplace(file, is_set(step, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)");
        } else if (type == "Split" && step.at("behavior") == "Isolated") {
            const bool is_literal = step.at("pattern").contains("String");
            own.pattern.emplace(file, step["pattern"].at(is_literal ? "String" : "Regex").get<std::string>(),
                                is_literal ? Pattern::Kind::Literal : Pattern::Kind::FromFile);
        } else {
            refuse("pre_tokenizer", step, "ByteLevel, Digits, or Split with the behavior Isolated");
        }
    }

    void read_post_processor(const Json& step) {
        const Json& type = step.at("type");
        if (type == "Sequence") {
            for (const Json& part : step.at("processors")) read_post_processor(part);
        } else if (type == "TemplateProcessing") {
            const Json& pieces = step.at("single");
            const auto is_text = [](const Json& piece) { return piece.contains("Sequence"); };
            if (std::count_if(pieces.begin(), pieces.end(), is_text) != 1)
                refuse("post_processor's template", pieces, "one Sequence in it");
            Tokens before;
            Tokens* side = &before;
            for (const Json& piece : pieces) {
                if (is_text(piece)) {
                    side = &after_text;
                    continue;
                }
                for (const Json& token :
                     step.at("special_tokens").at(piece.at("SpecialToken").at("id").get<std::string>()).at("ids"))
                    side->push_back(checked_token(token));
                require(before.size() + before_text.size() + after_text.size() <= most_tokens_around_text, file,
                        "its post_processor adds more than {} tokens", most_tokens_around_text);
            }
            before_text.insert(before_text.begin(), before.begin(), before.end());
        } else if (type != "ByteLevel") {
            refuse("post_processor", type, "ByteLevel or TemplateProcessing");
        }
    }

    void read(const Json& json) {
        read_model(json.at("model"));
        refuse_if_set(json, {"normalizer"});
        if (is_set(json, "pre_tokenizer")) read_pre_tokenizer(json["pre_tokenizer"]);
        require(is_byte_level, file, "its pre_tokenizer has no ByteLevel step; only byte-level BPE is supported");
        if (is_set(json, "post_processor")) read_post_processor(json["post_processor"]);
        if (!is_set(json, "added_tokens")) return;
        for (const Json& token : json["added_tokens"]) read_added_token(token);
    }

    void encode_words(std::string_view piece, std::span<const SplitStep> later, Tokens& tokens) const {
        if (later.empty()) {
            const auto whole = takes_whole_words ? by_bytes.find(std::string(piece)) : by_bytes.end();
            return whole != by_bytes.end() ? tokens.push_back(whole->second) : pairs.encode(piece, tokens);
        }
        const std::string spaced = later[0].adds_space && piece[0] != ' ' ? ' ' + std::string(piece) : "";
        if (!spaced.empty()) piece = spaced;
        const auto go_on = [&](std::string_view part) { encode_words(part, later.subspan(1), tokens); };
        later[0].pattern ? later[0].pattern->split(piece, go_on) : go_on(piece);
    }

    void encode(std::string_view text, std::span<const AddedTokens> passes, Tokens& tokens) const {
        if (text.empty()) return;
        if (passes.empty()) return encode_words(text, steps, tokens);
        std::size_t done = 0;
        for (std::size_t at = 0; at < text.size();) {
            const auto* found = passes[0].at_start_of(text.substr(at));
            if (found == nullptr) {
                ++at;
                continue;
            }
            encode(text.substr(done, at - done), passes.subspan(1), tokens);
            tokens.push_back(found->second);
            done = at += found->first.size();
        }
        encode(text.substr(done), passes.subspan(1), tokens);
    }
};

Tokenizer::Tokenizer(const std::filesystem::path& path) {
    std::error_code unreadable;
    const bool is_file = std::filesystem::is_regular_file(path, unreadable) || path.extension() == ".json";
    const detail::InputFile file(is_file ? path : find_model_folder(path) / "tokenizer.json");
    auto rules = std::make_shared<Rules>();
    rules->file = file.name();
    try {
        rules->read(detail::read_json(file, "the tokenizer", most_file_bytes));
    } catch (const Json::exception& error) {
        detail::fail(file.name(), "this is not laid out as a tokenizer.json: {:.200}", error.what());
    }
    rules_ = std::move(rules);
}

Tokens Tokenizer::encode(std::string_view text, bool adds_special) const {
    Pattern::require_utf8("Tokenizer", text);
    Tokens tokens = adds_special ? rules_->before_text : Tokens();
    rules_->encode(text, rules_->added, tokens);
    if (adds_special) tokens.insert(tokens.end(), rules_->after_text.begin(), rules_->after_text.end());
    return tokens;
}

std::string Tokenizer::decode(const Tokens& tokens, bool skips_special) const {
    std::string text;
    for (const std::int64_t token : tokens) {
        const auto entry = rules_->entries.find(token);
        require(entry != rules_->entries.end(), "Tokenizer",
                "there is no token {} in {}; expected one of those below {}", token, rules_->file, size());
        if (!skips_special || !entry->second.is_special) text += entry->second.bytes;
    }
    return text;
}

std::optional<std::int64_t> Tokenizer::token_of(std::string_view text) const {
    for (const AddedTokens& pass : rules_->added) {
        if (const auto found = pass.by_text.find(text); found != pass.by_text.end()) return found->second;
    }
    const auto found = rules_->by_bytes.find(std::string(text));
    return found == rules_->by_bytes.end() ? std::nullopt : std::optional(found->second);
}

std::int64_t Tokenizer::size() const { return rules_->size; }

}  // namespace tilegrad
