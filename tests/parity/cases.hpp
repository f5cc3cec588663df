// Calls with a peer's answers, as tools/parity/harness.py writes them. The driver and the replay judge them alike.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "parity/calls.hpp"

namespace tilegrad::parity {

struct Case {
    Json record;  ///< The op, its options and the tolerances.
    Tensors inputs;
    Tensors outputs;
    Tensor dy;
    Tensors grads;  ///< By input; an undefined tensor where the peer has none.
};

struct Answer {
    Tensors outputs;
    Tensors grads;
    std::string error;       ///< What we threw, if anything.
    std::string difference;  ///< Empty if we agree with the peer.
};

std::vector<Case> read_cases(const std::filesystem::path& path);

/// Runs a case, and holds the result against the peer's.
Answer answer(const Case& question);

}  // namespace tilegrad::parity
