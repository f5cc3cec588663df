// The elementwise steps of variances and norms.
#pragma once

#include "tilegrad/framework/formula/formula.hpp"

namespace tilegrad::detail {

/// The mean comes in two parts, the second of which is the rounding error of the first.
struct Deviation {
    static constexpr int inputs = 3;
    static auto at(auto x, auto mean, auto rest, auto factor) { return (x * factor - mean) - rest; }
};
TILEGRAD_FORMULA(Deviation);

struct RootSumSquareGradient {
    static constexpr int inputs = 3;
    static auto at(auto x, auto y, auto dy, auto weight) {
        return where((dy == 0) | (y == 0), 0, x / y * weight * dy);
    }
};
TILEGRAD_FORMULA(RootSumSquareGradient);

struct TimesTwoFactors {
    static constexpr int inputs = 3;
    static auto at(auto x, auto first, auto second) { return x * first * second; }
};
TILEGRAD_FORMULA(TimesTwoFactors);

}  // namespace tilegrad::detail
