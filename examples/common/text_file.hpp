#pragma once

#include <filesystem>
#include <string>

namespace examples {

/// A file's text, without a byte order mark or carriage returns. UTF-16 is refused.
std::string read_text(const std::filesystem::path& path);

}  // namespace examples
