#include "tilegrad/io/json_file.hpp"

#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {
namespace {

/// Copying and printing JSON recurse.
void require_shallow(const InputFile& file, const nlohmann::json& value, int depth) {
    constexpr int deepest = 64;
    if (!value.is_structured()) return;
    require(depth < deepest, file.name(), "its JSON is nested deeper than the limit of {}", deepest);
    for (const nlohmann::json& part : value) require_shallow(file, part, depth + 1);
}

}  // namespace

nlohmann::json read_json(const InputFile& file, std::string_view role, std::uint64_t most_bytes) {
    require(file.size() <= most_bytes, file.name(), "{} has {} bytes, and the limit is {}", role, file.size(),
            most_bytes);
    const std::string text = file.read_string(0, file.size(), role);
    require(!text.starts_with("\xFF\xFE") && !text.starts_with("\xFE\xFF"), file.name(),
            "{} is UTF-16; save it as UTF-8", role);
    try {
        nlohmann::json json = nlohmann::json::parse(text);
        require_shallow(file, json, 0);
        return json;
    } catch (const nlohmann::json::exception& error) {
        fail(file.name(), "{} is truncated, or not valid JSON: {:.200}", role, error.what());
    }
}

}  // namespace tilegrad::detail
