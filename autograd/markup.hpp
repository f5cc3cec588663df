// For the reports that are written as HTML, SVG and the like.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tilegrad::detail {

/// `text` as it may stand in an element or a quoted attribute.
std::string markup_escaped(std::string_view text);

/// Replaces the file at `path`, or fails in the name of `subject`.
void write_report(std::string_view subject, const std::filesystem::path& path, std::string_view text);

}  // namespace tilegrad::detail
