#include "tilegrad/io/json_file.hpp"

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/io/formats.hpp"

namespace tilegrad::detail {

// Copying and printing JSON recurse, and a parsed value takes up to 30 times the bytes of its text. The parser's
// own callback could count both, but it makes a list of objects take quadratic time.
void require_json_limits(const InputFile& file, std::string_view text) {
    constexpr std::int64_t deepest = 64;
    constexpr std::int64_t most_values = 16'000'000;
    std::int64_t depth = 0;
    std::int64_t values = 0;
    bool is_in_string = false;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const char letter = text[i];
        if (letter == '\\') ++i;
        if (letter == '"') is_in_string = !is_in_string;
        if (is_in_string) continue;
        const bool opens = letter == '[' || letter == '{';
        if (letter == ']' || letter == '}') --depth;
        if (opens && ++depth > deepest)
            fail(file.name(), "its JSON is nested deeper than the limit of {}", deepest);
        if ((opens || letter == ',') && ++values > most_values)
            fail(file.name(), "its JSON has more values than the limit of {}", most_values);
    }
}

nlohmann::json read_json(const InputFile& file, std::string_view role, std::uint64_t most_bytes) {
    require(file.size() > 0, file.name(), "the file is empty");
    require(file.size() <= most_bytes, file.name(), "{} has {} bytes, and the limit is {}", role, file.size(),
            most_bytes);
    const std::string text = file.read_string(0, file.size(), role);
    require_json_limits(file, text);
    try {
        return nlohmann::json::parse(text);
    } catch (const nlohmann::json::exception& error) {
        refuse_other_format(file, json_format);
        fail(file.name(), "{} is truncated, or not valid JSON: {:.200}", role, error.what());
    }
}

}  // namespace tilegrad::detail
