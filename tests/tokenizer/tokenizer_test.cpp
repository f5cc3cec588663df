// The files and their answers are written by `./run parity --suite tokenizer --write-samples`.
#include "tilegrad/tokenizer.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "io/bytes.hpp"
#include "support/testing.hpp"
#include "support/warnings.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
using nlohmann::json;
using Tokens = std::vector<std::int64_t>;

namespace {

const std::filesystem::path files = TILEGRAD_TESTS_FOLDER "/tokenizer/files";

Tokenizer from_text(const std::string& text) {
    const TemporaryFolder folder;
    std::ofstream(folder / "tokenizer.json") << text;
    return Tokenizer(folder.path());
}

/// The plain tokenizer with another value at `pointer`.
Tokenizer changed(const std::string& pointer, const json& value) {
    json tokenizer = json::parse(read_bytes(files / "plain.json"));
    tokenizer[json::json_pointer(pointer)] = value;
    return from_text(tokenizer.dump());
}

/// The plain tokenizer, which cuts words with `expression`.
Tokenizer splitting_by(const std::string& expression) {
    const json split{{"type", "Split"}, {"behavior", "Isolated"}, {"pattern", {{"Regex", expression}}}};
    const json bytes{{"type", "ByteLevel"}, {"use_regex", false}};
    return changed("/pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", {split, bytes}}});
}

}  // namespace

TEST_CASE("each layout gives Python's tokens") {
    const json answers = json::parse(read_bytes(files / "answers.json"));
    for (const auto& [layout, expected] : answers["tokens"].items()) {
        const Tokenizer tokenizer(files / (layout + ".json"));
        for (std::size_t i = 0; i < expected.size(); ++i) {
            const auto text = answers["texts"][i].get<std::string>();
            CAPTURE(layout, text);
            CHECK(tokenizer.encode(text) == expected[i].get<Tokens>());
            if (layout != "digits") CHECK(tokenizer.decode(tokenizer.encode(text, false)) == text);
        }
    }
}

TEST_CASE("special tokens are found, added and skipped") {
    const Tokenizer tokenizer(files / "split.json");
    CHECK(tokenizer.size() == 300);
    CHECK(tokenizer.token_of("<|endoftext|>") == 2);
    CHECK(!tokenizer.token_of("no such token"));
    CHECK(tokenizer.encode("x") == Tokens{0, *tokenizer.token_of("x"), 1});
    CHECK(tokenizer.decode(tokenizer.encode("a<|endoftext|>b"), true) == "ab");
    CHECK_FAILS(tokenizer.decode({300}), "Tokenizer", "no token 300");
}

TEST_CASE("a word of a million bytes is merged, and text that is not UTF-8 is refused") {
    const Tokenizer tokenizer(files / GENERATE("plain.json", "split.json"));
    for (const char letter : {'a', ' '}) {
        const std::string text(1'000'000, letter);
        const Tokens tokens = tokenizer.encode(text, false);
        CHECK(tokens.size() < text.size() / 4);
        CHECK((tokenizer.decode(tokens) == text));
    }
    CHECK_FAILS(tokenizer.encode("caf\xE9 au lait"), "Tokenizer", "not UTF-8 at byte 3");
}

TEST_CASE("a file reads as an editor saved it, or says what is wrong") {
    const std::string text = read_bytes(files / "plain.json");
    const TemporaryFolder folder;
    write_bytes(folder / "mein Modell, größer/tokenizer.json", as_on_windows(json::parse(text).dump(2)));
    CHECK(Tokenizer(folder / "mein Modell, größer").encode("a ß") == Tokenizer(files / "plain.json").encode("a ß"));
    for (const std::string& wide : in_utf16(text)) CHECK_FAILS(from_text(wide), "tokenizer.json", "UTF-16");
    CHECK_FAILS(from_text("version https://git-lfs.github.com/spec/v1\n"), "tokenizer.json", "git lfs pull");
    CHECK_FAILS(from_text(text.substr(0, 1000)), "tokenizer.json", "truncated");
    CHECK_FAILS(from_text("{}"), "tokenizer.json", "not laid out", "model");
    CHECK_FAILS(from_text(std::string(100'000, '[') + std::string(100'000, ']')), "nested deeper");
    CHECK_FAILS(Tokenizer(files / "absent.json"), "absent.json");
}

TEST_CASE("what would give other tokens than in Python is refused by its name") {
    CHECK_FAILS(changed("/model/type", "WordPiece"), "tokenizer.json", "WordPiece", "BPE");
    CHECK_FAILS(changed("/model/byte_fallback", true), "byte_fallback");
    CHECK_FAILS(changed("/normalizer", {{"type", "NFC"}}), "normalizer", "NFC");
    CHECK_FAILS(changed("/pre_tokenizer", {{"type", "Metaspace"}}), "pre_tokenizer", "Metaspace");
    CHECK_FAILS(changed("/pre_tokenizer", nullptr), "no ByteLevel");
    CHECK_FAILS(changed("/post_processor", {{"type", "BertProcessing"}}), "BertProcessing");
    CHECK_FAILS(changed("/added_tokens/0/lstrip", true), "lstrip");
    CHECK_FAILS(changed("/model/merges/0", "x qq"), "merge", "x qq");
    CHECK_FAILS(changed("/model/vocab/x", -1), "token is -1");
    CHECK_FAILS(
        changed("/pre_tokenizer", {{"type", "Split"}, {"behavior", "Isolated"}, {"pattern", {{"Regex", "(a"}}}}),
        "regular expression (a");
}

TEST_CASE("a regular expression may take steps only in proportion to the text") {
    CHECK_FAILS(splitting_by("(a|aa)+$").encode(std::string(60, 'a') + '!'), "tokenizer.json", "backtracks",
                "1000 steps");
    // Each search is short enough for PCRE2's own limit, but their sum grows with the square of the text.
    CHECK_FAILS(splitting_by("(?=a*b)a|a").encode(std::string(20'000, 'a')), "backtracks");
    CHECK_FAILS(splitting_by(std::string(8193, 'a')), "tokenizer.json", "limit is 8192");
}

TEST_CASE("a regular expression that moves the start of its match backwards is refused") {
    CHECK_FAILS(splitting_by(R"((?(DEFINE)(\K))b(?<=(?1)bb))").encode("bbb"), "tokenizer.json", "\\K");
}

TEST_CASE("a template holds the text once, and all templates together add at most 16 tokens") {
    const json text{{"Sequence", {{"id", "A"}}}};
    const json mark{{"SpecialToken", {{"id", "s"}}}};
    const auto with_templates = [](std::size_t count, const json& pieces) {
        const json step{
            {"type", "TemplateProcessing"}, {"single", pieces}, {"special_tokens", {{"s", {{"ids", {0}}}}}}};
        return changed("/post_processor", {{"type", "Sequence"}, {"processors", json(count, step)}});
    };
    CHECK(with_templates(16, json::array({mark, text})).encode("") == Tokens(16, 0));
    CHECK_FAILS(with_templates(17, json::array({mark, text})), "more than 16 tokens");
    CHECK_FAILS(with_templates(1, json::array({text, mark, text})), "one Sequence");
}

TEST_CASE("a byte that the vocabulary lacks is left out with a warning") {
    json tokenizer = json::parse(read_bytes(files / "plain.json"));
    tokenizer["model"]["vocab"].erase("~");
    CHECK_WARNS(from_text(tokenizer.dump()).encode("~"), "Tokenizer", "0x7E");
}
