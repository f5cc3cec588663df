#pragma once

namespace tilegrad::detail {

/// Marks the factors of a product whose zeros give 0 even if the other factor is infinite or NaN.
struct StrongZeros {
    bool first = false;
    bool second = false;

    friend bool operator==(const StrongZeros&, const StrongZeros&) = default;
};

}  // namespace tilegrad::detail
