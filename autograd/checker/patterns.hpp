// What the wrong elements of a gradient have in common.
#pragma once

#include "tilegrad/autograd/checker/comparison.hpp"
#include "tilegrad/autograd/grad_report.hpp"

namespace tilegrad::detail::checker {

/// A gradient for a random upstream gradient, and what some of its elements should be.
struct SampledGradient {
    /// One of them. Its tolerance allows for inexact rules, but its accuracy only for the measurement.
    struct Measured : Entry {
        double accuracy = 0;
    };

    Values gradient;
    std::vector<Measured> measured;
};

/// Measures `count` elements of one argument's gradient: `suspect`, some at the borders, and others at random.
SampledGradient sample_gradient(Differences& differences, std::size_t argument, std::int64_t suspect,
                                std::int64_t count, Generator& generator);

/// Fills in the patterns, counts and errors of `report`.
void find_patterns(const SampledGradient& sampled, InputReport& report);

}  // namespace tilegrad::detail::checker
