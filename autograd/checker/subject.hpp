// The function under test, as a map from plain vectors to a plain vector.
#pragma once

#include <string>
#include <vector>

#include "tilegrad/autograd/check_grad.hpp"
#include "tilegrad/autograd/checker/values.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/random.hpp"

namespace tilegrad::detail::checker {

/// Keeps a check off the caller's tapes while it lives, and then puts the caller's random state back.
struct CheckScope {
    RandomState random = random_state();
    SeedScope restores{0};
    NoGrad paused;
};

/// A tensor that the function reads.
struct Argument {
    enum class Kind {
        Input,      ///< It is passed to the function.
        Parameter,  ///< The function holds it.
        Buffer,     ///< The function holds it, and may write to it.
    };

    std::string name;
    Tensor given;  ///< The caller's, or an undefined tensor.
    Kind kind = Kind::Input;
    bool checked = false;

    bool is_floating() const { return given.defined() && tilegrad::is_floating(given.dtype()); }
};

/// The inputs, then the parameters and the buffers of `options`.
std::vector<Argument> arguments_of(const Tensors& inputs, const GradCheckOptions& options);

/// Asks a Subject to widen nothing.
inline constexpr DType as_given = DType::Float16;

/// The values of each argument; empty for those that are not floating.
using Point = std::vector<Values>;

/// One call of the function.
struct Run {
    Tensors arguments;  ///< The copies that it was given, as it left them.
    Values outputs;     ///< The floating ones, end to end.
    Tensors upstream;   ///< As the backward pass left them; one per output.
    Tensors gradients;  ///< One per argument; undefined tensors for those that are not checked.

    Values gradient(std::size_t argument) const { return gradients[argument].to_vector<double>(); }
};

/// Where an element of `Run::outputs` comes from.
struct OutputPlace {
    int output;
    Ints index;
};

/// Calls a function on fresh copies of its arguments, and from the same random state, every time.
class Subject {
public:
    /// Calls `function` once, to learn its outputs. Floating arguments narrower than `at_least` are widened to it.
    Subject(MultiFunction function, std::vector<Argument> arguments, RandomState random, DType at_least);

    /// The same function on arguments of at least `dtype`.
    Subject widened(DType dtype) const { return {function_, arguments_, random_, dtype}; }
    /// The function from the arguments and the upstream gradients to the gradients.
    Subject backward_pass(Generator& generator) const;

    /// Runs the function without a tape.
    Run forward(const Point& point) const { return call(point, Mode::Forward, {}); }
    /// Runs it on a tape, for observers.
    Run record(const Point& point) const { return call(point, Mode::Record, {}); }
    /// Runs it on a tape, and then backward from `upstream`.
    Run backward(const Point& point, const Values& upstream) const { return call(point, Mode::Backward, upstream); }

    const std::vector<Argument>& arguments() const { return arguments_; }
    /// The positions of the checked arguments.
    std::vector<std::size_t> checked() const;
    /// The dtype in which a floating argument is passed.
    DType dtype(std::size_t argument) const;
    /// The least precise dtype of a checked argument.
    DType narrowest() const;
    /// The caller's values.
    Point given_point() const;

    /// The outputs of the first call.
    const Tensors& outputs() const { return outputs_; }
    /// The length of `Run::outputs`.
    std::int64_t output_size() const { return output_size_; }
    OutputPlace place_of(std::int64_t flat_output) const;

private:
    enum class Mode { Forward, Record, Backward };

    Run call(const Point& point, Mode mode, const Values& upstream) const;
    Tensors copies_at(const Point& point) const;
    Tensors apply(const Tensors& copies) const;
    void differentiate(Tape& tape, const Tensors& outputs, const Values& upstream, Run& run) const;

    MultiFunction function_;
    std::vector<Argument> arguments_;
    RandomState random_;
    DType at_least_;
    Tensors outputs_;
    std::int64_t output_size_ = 0;
    mutable std::uint64_t passes_ = 0;
};

/// The one of two floating dtypes with fewer digits.
DType less_precise(DType a, DType b);

}  // namespace tilegrad::detail::checker
