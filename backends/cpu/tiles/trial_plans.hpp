// The ways in which a check cuts work, however small, and what it asks of any cut.
#pragma once

#include <optional>

#include "tilegrad/backends/cpu/tiles/plan.hpp"

namespace tilegrad::detail {

/// How every axis of a space is cut.
enum class TrialCut {
    Fine,    ///< Into single units, or into as many pieces as a check can afford.
    Thirds,  ///< Into about three pieces. The stages of a sum run in two groups, if they may.
    Halves,  ///< Into a long piece and a shorter one.
};

/// Cuts each axis of `work` that is longer than its `step`, which is `&Axis::unit` or `&Axis::grain`.
Plan trial_plan(const Work& work, Placement operands, TrialCut cut, std::int64_t Axis::* step = &Axis::unit);

/// Two pieces of one axis of the space whose blocks may run side by side, and write the same elements.
struct Overlap {
    std::size_t axis;
    Range first;
    Range second;
};

/// The first overlap in `output`, if there is one.
std::optional<Overlap> find_overlap(const Plan& plan, const Placed& output);

}  // namespace tilegrad::detail
