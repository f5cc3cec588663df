#pragma once

#include <string_view>

namespace tilegrad::detail::primitive {

/// Fails with `message`, a literal, unless a contiguous bool vector is true everywhere. It has no output.
struct Check {
    std::string_view message;
};

}  // namespace tilegrad::detail::primitive
