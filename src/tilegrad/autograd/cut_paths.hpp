// Paths from a loss to its inputs that a pass does not walk, though the user probably thinks that it does.
#pragma once

#include <optional>

#include "tilegrad/autograd/pass.hpp"

namespace tilegrad::detail {

/// Warns if `y` depends on `inputs`, or on any leaf if there is no list, through ops that came before the pass's
/// tape or through the result of an earlier pass.
void warn_of_cut_paths(const Recording& recording, const PassOptions& options, const Slot& y,
                       std::optional<std::span<Slot* const>> inputs);

}  // namespace tilegrad::detail
