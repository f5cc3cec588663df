#pragma once

#include <string_view>

namespace tilegrad::detail::primitive {

/// Throws with `message`, a string literal, unless its input, a contiguous bool vector, is all true. It has no
/// output.
struct Check {
    std::string_view message;
};

}  // namespace tilegrad::detail::primitive
