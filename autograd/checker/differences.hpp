// Finite differences that know their own error.
//
// Five points on a line give a slope, and their third and fourth differences bound what curvature, kinks and
// rounding did to it. No one step suits every function, so a search goes from coarse steps to fine ones, and keeps
// the best for each output.
#pragma once

#include "tilegrad/autograd/checker/precision.hpp"

namespace tilegrad::detail::checker {

/// A direction in which to move the point.
struct Direction {
    /// The part within one argument, from its element `first` on.
    struct Part {
        std::size_t argument;
        std::int64_t first;
        Values weights;
    };

    std::vector<Part> parts;
    double fineness =
        1;  ///< How much finer than usual the steps may get, for an element far smaller than its peers.
};

/// A number and a bound on its error.
struct Estimate {
    double value = 0;
    double error = infinity;
};

/// The derivative of one output.
struct Slope : Estimate {
    double curvature = 0;
    double step = 0;  ///< The one that gave it.
    /// Rounding inside a function turns it into a staircase. Fine steps then see a tread, and coarse ones the slope
    /// that the rule should give. But `floor` is a staircase too, so if both are seen, either passes.
    Estimate across_stairs;

    /// The one to go by if there is no rule to compare with.
    const Estimate& likeliest() const { return across_stairs.error < infinity ? across_stairs : *this; }
};
using Slopes = std::vector<Slope>;

/// What the elements of a random direction are in proportion to.
enum class Scaling {
    Even,      ///< The argument's typical value, or their own if that is larger.
    Relative,  ///< Their own value.
};

/// Takes differences of a function around one point.
class Differences {
public:
    /// `fixed_step` is an absolute step that replaces the search, or 0.
    Differences(const Subject& subject, Point point, const Precision& precision, double fixed_step);

    const Subject& subject() const { return subject_; }
    const Point& point() const { return point_; }
    const Precision& precision() const { return precision_; }
    /// The outputs at the point.
    const Values& outputs() const { return outputs_; }

    /// The size of the largest finite output.
    double largest_output() const { return largest_output_; }
    /// The typical size of an argument's values.
    double typical_value(std::size_t argument) const { return typical_[argument]; }

    /// Takes an output for infinite from now on, so that no comparison looks at it.
    void leave_out(std::size_t output) { outputs_[output] = infinity; }

    /// The power of two that the steps of one element are in proportion to.
    double unit(std::size_t argument, std::int64_t element, Scaling scaling) const;
    /// A random direction within one argument. Infinite elements stay where they are.
    Direction random_direction(std::size_t argument, Scaling scaling, Generator& generator) const;

    /// The outputs after a step; NaN outside the function's domain.
    Values outputs_at(const Direction& direction, double step);
    /// The slopes along `direction`, from one step.
    Slopes at_step(const Direction& direction, double step);
    /// The slopes along `direction`, each from the step that suits it best.
    Slopes searched(const Direction& direction);
    /// The derivatives by one element: from the usual step, or from a search.
    Slopes column(std::size_t argument, std::int64_t element, bool search);

    /// Whether the error of a slope along a random direction leaves it of any use.
    bool is_resolved(const Slope& slope) const;
    /// The same for a slope from `column`.
    bool is_resolved(const Slope& slope, std::size_t argument, std::int64_t element) const;

    /// Whether the point lies on a kink, a jump or the edge of the function's domain, so that no step is fine
    /// enough.
    bool is_on_kink(Generator& generator);
    /// The same for each output, along one direction.
    std::vector<bool> kinks_along(const Direction& direction);
    /// Whether any differences at the usual step crossed a kink or a jump.
    bool saw_kink() const { return saw_kink_; }

private:
    struct Sample;
    using Samples = std::vector<Sample>;
    class Search;

    /// A step near `step` that is no multiple of a period or of a quantum, as a power of two may be.
    double off_grid(double step) const;
    Samples sample(const Direction& direction, double nominal_step);
    Slopes search_from(const Direction& direction, double first_step, bool& featureless);

    const Subject& subject_;
    Point point_;
    Precision precision_;
    double fixed_step_;
    Values outputs_;
    double largest_output_;
    Values typical_;  ///< One per argument.
    bool saw_kink_ = false;
};

}  // namespace tilegrad::detail::checker
