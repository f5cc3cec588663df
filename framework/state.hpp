// The result of loading saved tensors by name into a module, an optimizer or a schedule.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The keys on which a saved state and the object that loads it disagree.
struct StateMismatch {
    std::vector<std::string> missing;  ///< Keys that the object needs and the saved state lacks.
    /// Keys in the saved state that the object does not use: PyTorch's `unexpected_keys`.
    std::vector<std::string> extra;
    std::vector<std::string> misshapen;  ///< Keys whose shapes differ. Each entry names the key and both shapes.

    /// Whether there is no mismatch.
    bool empty() const { return missing.empty() && extra.empty() && misshapen.empty(); }
};

/// Formats the mismatch with one line per key.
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
