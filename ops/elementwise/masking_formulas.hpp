// Formulas that let an element pass or give 0. They are linear in it, so each is its own gradient.
#pragma once

#include "tilegrad/framework/formula/formula.hpp"

namespace tilegrad::detail {

struct DropWhereLow {
    static constexpr int inputs = 2;
    static auto at(auto x, auto noise, auto p, auto scale) { return where(noise < p, 0, x * scale); }
};
TILEGRAD_FORMULA(DropWhereLow);

struct UnlessUnused {
    static constexpr int inputs = 3;
    static auto at(auto x, auto gradient, auto dy) { return where((dy == 0) & is_nan(gradient), 0, x); }
};
TILEGRAD_FORMULA(UnlessUnused);

}  // namespace tilegrad::detail
