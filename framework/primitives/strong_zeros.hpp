#pragma once

namespace tilegrad::detail {

/// The factors whose zeros make a product 0, whatever the other factor is.
struct StrongZeros {
    bool first = false;
    bool second = false;

    friend bool operator==(const StrongZeros&, const StrongZeros&) = default;
};

}  // namespace tilegrad::detail
