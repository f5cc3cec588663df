// Most changes to the bytes of a JSON file break its syntax. These edits keep it, so that they reach what reads
// the values.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fuzz/choices.hpp"

namespace tilegrad::fuzzing {

/// The JSON `text` with a few values replaced, added or removed. New strings and keys come from `words`.
std::string with_json_edits(std::string_view text, Choices& choices, const std::vector<std::string>& words);

}  // namespace tilegrad::fuzzing
