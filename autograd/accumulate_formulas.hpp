// The one formula that the tape itself needs.
#pragma once

#include "tilegrad/framework/formula/formula.hpp"

namespace tilegrad::detail {

struct GradientSum {
    static constexpr int inputs = 2;
    static auto at(auto total, auto part) { return total + part; }
};
TILEGRAD_FORMULA(GradientSum);

}  // namespace tilegrad::detail
