// Sizes and times in reports.
#pragma once

#include <string>

#include "tilegrad/framework/format.hpp"

namespace tilegrad::detail {

/// As in "1.5 MiB".
inline std::string shown_bytes(double bytes) {
    if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
    for (const std::string_view unit : {"KiB", "MiB", "GiB"}) {
        bytes /= 1024;
        if (bytes < 1024) return fmt::format("{:.1f} {}", bytes, unit);
    }
    return fmt::format("{:.1f} TiB", bytes / 1024);
}

/// As in "12.3 ms".
inline std::string shown_time(double seconds) {
    return seconds < 10 ? fmt::format("{:.3f} ms", seconds * 1e3) : fmt::format("{:.1f} s", seconds);
}

}  // namespace tilegrad::detail
