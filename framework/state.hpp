// Putting saved tensors back, by name, into whatever holds state: modules, optimizers, schedules.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Where a saved state differs from the one that it is loaded into.
struct StateMismatch {
    std::vector<std::string> missing;    ///< Needed, and not in the saved state.
    std::vector<std::string> extra;      ///< In the saved state, and not needed.
    std::vector<std::string> misshapen;  ///< In both, with different shapes: the key, then the two shapes.

    /// Whether the two states fit.
    bool empty() const { return missing.empty() && extra.empty() && misshapen.empty(); }
};

/// One line for each key at fault.
std::string to_string(const StateMismatch& mismatch);

namespace detail {

/// Compares the keys and shapes.
StateMismatch compare_states(const NamedTensors& own, const NamedTensors& saved);
/// Fails in the name of `subject`, with every key at fault, unless `mismatch` is empty.
void require_fit(std::string_view subject, const StateMismatch& mismatch);
/// Overwrites each tensor of `own` that `saved` has a key for, converting the dtype.
void copy_state(const NamedTensors& own, const NamedTensors& saved);

}  // namespace detail
}  // namespace tilegrad
