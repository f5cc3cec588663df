// A tokenizer.json, a text to encode and tokens to decode. An input has the text after its first zero byte. What
// comes before is the file if it starts with '{', the regular expression of a file if it starts with '/', and
// otherwise chooses edits of a sample.
#include <nlohmann/json.hpp>

#include "fuzz/harness.hpp"
#include "fuzz/json_edits.hpp"
#include "tilegrad/framework/warning.hpp"
#include "tilegrad/tokenizer.hpp"

namespace tilegrad::fuzzing {
namespace {

using Json = nlohmann::json;

// clang-format off
const std::vector<std::string> words{
    "", "a", "aa", "a a", " ", "Ġ", "é", "€", "<s>", "BPE", "ByteLevel", "Digits", "Split", "Sequence", "Isolated",
    "TemplateProcessing", "String", "Regex", "pretokenizers", "processors", "type", "normalized", "(a+)+b", "a*", "$"};
// clang-format on

/// Each kind of step, with a vocabulary that is quick to read. It has a token for each byte of "a 1é".
constexpr const char* sample = R"json({
    "model": {"type": "BPE", "ignore_merges": true, "merges": ["a a", ["Ġ", "aa"], "Ã ©"],
              "vocab": {"a": 0, "Ġ": 1, "1": 2, "Ã": 3, "©": 4, "aa": 5, "Ġaa": 6, "Ã©": 7}},
    "added_tokens": [{"id": 8, "content": "<s>", "special": true}, {"id": 9, "content": "11", "normalized": true}],
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
        {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": " ?\\p{L}+|\\s+(?!\\S)"}},
        {"type": "Split", "behavior": "Isolated", "pattern": {"String": "é"}},
        {"type": "Digits", "individual_digits": true}, {"type": "ByteLevel", "add_prefix_space": false}]},
    "post_processor": {"type": "Sequence", "processors": [{"type": "ByteLevel"}, {"type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {}}], "special_tokens": {"<s>": {"ids": [8]}}}]}
})json";

std::string file_for(std::string_view head) {
    if (head.starts_with('{')) return std::string(head);
    if (!head.starts_with('/')) {
        Choices choices(head);
        return with_json_edits(sample, choices, words);
    }
    Json file = Json::parse(sample);
    file["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = head.substr(1);
    return file.dump(-1, ' ', false, Json::error_handler_t::ignore);
}

/// A tokenizer that has every byte and adds no space gives each text back.
void check_round_trip(std::string_view text) {
    static const Tokenizer whole(TILEGRAD_TESTS_FOLDER "/tokenizer/files/split.json");
    std::vector<std::int64_t> tokens;
    if (computes([&] { tokens = whole.encode(text, false); }) && whole.decode(tokens) != text)
        report_finding("decoding does not give the text back");
}

}  // namespace

void try_input(std::string_view bytes) {
    set_warning_handler([](const std::string& /*message*/) {});
    const std::string_view head = bytes.substr(0, bytes.find('\0'));
    const std::string_view text = bytes.substr(std::min(head.size() + 1, bytes.size()));
    check_round_trip(text);

    const auto file = scratch_file(file_for(head));
    std::optional<Tokenizer> tokenizer;
    if (!reads(file, [&] { tokenizer.emplace(file); })) return;
    computes([&] {
        const std::vector<std::int64_t> tokens = tokenizer->encode(text);
        for (const std::int64_t token : tokens) {
            if (token < 0 || token >= tokenizer->size()) report_finding("a token lies outside the vocabulary");
        }
        tokenizer->decode(tokens, true);
    });
    computes([&] {
        Choices choices(text);
        tokenizer->token_of(tokenizer->decode({choices.integer(), choices.integer()}));
    });
}

std::vector<std::string> seeds() {
    std::vector<std::string> heads{sample, R"(/(?i:'s)|\p{N}{1,3}|\s*[\r\n]+)", "/(a|aa)+(?=1)\\K ?",
                                   "/(?<=a)(?:(a)\\1|(?R))*?$"};
    for (std::uint64_t i = 0; i < 12; ++i) std::erase(heads.emplace_back(noise(i, 40)), '\0');
    for (std::string& head : heads) head += '\0' + std::string(40, 'a') + " aa  111é<s>a";
    return heads;
}

}  // namespace tilegrad::fuzzing
