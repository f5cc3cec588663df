// It includes nlohmann's JSON, so no public header may include it.
#pragma once

#include <nlohmann/json.hpp>

#include "tilegrad/io/file.hpp"

namespace tilegrad::detail {

/// Fails if the JSON `text` of `file` is nested more than 64 deep or has more than 16 million values.
void require_json_limits(const InputFile& file, std::string_view text);

/// The JSON text of `file`, which errors call its `role`. It may have `most_bytes`, within `require_json_limits`.
nlohmann::json read_json(const InputFile& file, std::string_view role, std::uint64_t most_bytes);

}  // namespace tilegrad::detail
