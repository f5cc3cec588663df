// Paths from a loss to its inputs that a pass does not walk, though the user probably thinks that it does.
#pragma once

#include <optional>

#include "tilegrad/autograd/pass.hpp"

namespace tilegrad::detail {

/// Where such a tensor comes from, and the cure.
std::string_view explain(Cut::Cause cause);

/// Warns if `y` depends on `inputs`, or on any leaf if there is no list, through ops that came before the pass's
/// tape or through a `Cut`.
void warn_of_cut_paths(const Recording& recording, const PassOptions& options, const Slot& y,
                       std::optional<std::span<Slot* const>> inputs);

}  // namespace tilegrad::detail
