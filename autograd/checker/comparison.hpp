// Holding a backward pass against finite differences.
//
// However a suspect is found, the verdict comes from single entries of the Jacobian, so tolerances do not depend on
// the size of the tensors.
#pragma once

#include <optional>

#include "tilegrad/autograd/checker/differences.hpp"

namespace tilegrad::detail::checker {

/// The derivative of one output by one element.
struct Entry {
    std::int64_t element = 0;
    std::int64_t output = -1;  ///< -1: of a weighted sum of the outputs.
    double backward = 0;
    double expected = 0;
    double tolerance = 0;

    /// The size of the difference; infinite for a NaN.
    double error() const;
    bool is_wrong() const { return error() > tolerance; }
    /// Wrong entries rank by their error, and right ones below them by the share of the tolerance that they use.
    bool is_worse_than(const Entry& other) const;
};

/// The result for one argument.
struct Finding {
    std::optional<Entry> worst;
    bool wrong = false;
    bool additive = true;  ///< The gradient for a sum of upstream gradients was the sum of theirs.
    double blind = 0;      ///< The share of the derivatives that no step could measure.

    void consider(const Entry& entry);
};

/// Judges the derivatives by the elements of one argument.
class Judge {
public:
    /// `steepest` is about the size of the largest of them.
    Judge(Differences& differences, std::size_t argument, double steepest);

    Entry entry(std::int64_t element, std::int64_t output, double backward, const Slope& slope) const;
    /// The error that passes even for a derivative of zero.
    double floor() const { return floor_; }

private:
    const Differences& differences_;
    std::size_t argument_;
    double steepest_;
    double floor_;
};

/// Random upstream gradients for the finite ones of `outputs`, and zeros for the others.
Values random_upstream(const Values& outputs, Generator& generator, int bits = 53);

/// Compares every entry of the Jacobian for each of `arguments`.
std::vector<Finding> compare_jacobians(Differences& differences, const std::vector<std::size_t>& arguments,
                                       Generator& generator);

/// Compares random projections of the Jacobian for one argument, and narrows a difference down to an entry.
Finding compare_projections(Differences& differences, std::size_t argument, Generator& generator);

}  // namespace tilegrad::detail::checker
