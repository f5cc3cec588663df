// The elementwise step of Lp pooling.
#pragma once

#include "tilegrad/framework/formula/formula.hpp"

namespace tilegrad::detail {

/// |x|^power, times the sign of x if `is_odd`. At 0 it is finite for any power.
struct PowerOfMagnitude {
    static constexpr int inputs = 1;
    static constexpr double cost = 4;

    static auto at(auto x, auto power, auto is_odd) {
        const auto magnitude = where(is_nan(x) & (power == 0), x, pow_by_constant(where(x < 0, -x, x), power));
        return where((x == 0) & ((power != 0) | (is_odd != 0)), 0,
                     where((is_odd != 0) & (x < 0), -magnitude, magnitude));
    }
};
TILEGRAD_FORMULA(PowerOfMagnitude);

}  // namespace tilegrad::detail
