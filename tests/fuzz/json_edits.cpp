#include "fuzz/json_edits.hpp"

#include <nlohmann/json.hpp>

namespace tilegrad::fuzzing {
namespace {

using Json = nlohmann::json;

bool has_parts(const Json& value) { return value.is_structured() && !value.empty(); }

Json::iterator choose_part(Json& value, Choices& choices) {
    return std::next(value.begin(), static_cast<std::ptrdiff_t>(choices.below(value.size())));
}

/// A value at any depth below `root`, and most often a leaf.
Json& choose_place(Json& root, Choices& choices) {
    Json* place = &root;
    while (has_parts(*place) && (place == &root || !choices.one_in(4))) place = &*choose_part(*place, choices);
    return *place;
}

Json choose_value(const Json& earlier, Json& root, Choices& choices, const std::vector<std::string>& words) {
    const std::size_t own_kind = earlier.is_string()         ? 0
                                 : earlier.is_boolean()      ? 1
                                 : earlier.is_number_float() ? 2
                                                             : 3;
    switch (choices.one_in(3) ? choices.below(8) : own_kind) {
        case 0: return choices.among(words);
        case 1: return choices.one_in(2);
        case 2: return choices.real();
        case 3: return choices.integer();
        case 4: return nullptr;
        case 5: return Json::array({earlier, earlier});
        case 6: return Json::object();
        default: return choose_place(root, choices);
    }
}

}  // namespace

std::string with_json_edits(std::string_view text, Choices& choices, const std::vector<std::string>& words) {
    Json root = Json::parse(text);
    choices.choose_odds();
    for (std::size_t left = choices.below(4); left > 0; --left) {
        Json& place = choices.one_in(4) ? root : choose_place(root, choices);
        Json value = choose_value(place, root, choices, words);
        if (has_parts(place) && choices.one_in(3)) {
            place.erase(choose_part(place, choices));
        } else if (place.is_object() && !choices.one_in(4)) {
            place[choices.among(words)] = std::move(value);
        } else if (place.is_array() && choices.one_in(2)) {
            place.push_back(std::move(value));
        } else {
            place = std::move(value);
        }
    }
    return root.dump();
}

}  // namespace tilegrad::fuzzing
