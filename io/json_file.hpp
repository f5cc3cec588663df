// It includes nlohmann's JSON, so no public header may include it.
#pragma once

#include <nlohmann/json.hpp>

#include "tilegrad/io/file.hpp"

namespace tilegrad::detail {

/// The JSON text of `file`, which errors call its `role`. It may have `most_bytes`, and be nested 64 deep.
nlohmann::json read_json(const InputFile& file, std::string_view role, std::uint64_t most_bytes);

}  // namespace tilegrad::detail
