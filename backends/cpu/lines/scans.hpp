// The kinds of Lines call that take lines of any length and dtype.
#pragma once

#include "tilegrad/framework/primitives/call.hpp"

namespace tilegrad::detail {

void find_extremes(const Call& call, bool largest);
void sort_positions(const Call& call, bool descending);
void scan_lines(const Call& call, primitive::Lines::Kind kind);
void search_lines(const Call& call, bool above);

}  // namespace tilegrad::detail
