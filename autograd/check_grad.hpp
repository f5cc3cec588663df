#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tilegrad/autograd/grad_report.hpp"
#include "tilegrad/autograd/multi_function.hpp"

namespace tilegrad {

/// How `check_grad` works. The defaults suit any size, scale and dtype.
struct GradCheckOptions {
    int order = 1;                   ///< 2 also checks the derivative of the backward pass, and so on.
    Ints skip;                       ///< The positions of floating inputs that have no gradient.
    std::vector<std::string> names;  ///< What the report calls the inputs.
    NamedTensors parameters;      ///< Tensors that the function holds. Those that require a gradient are checked.
    NamedTensors buffers;         ///< Tensors that the function holds and may write, such as running statistics.
    double tolerance = 0;         ///< The relative error that passes. Zero: by the precision.
    double step = 0;              ///< One absolute step for all differences. Zero: searched for each element.
    bool in_place = false;        ///< The function may overwrite its inputs.
    double repeat_tolerance = 0;  ///< By how much two runs may differ, relative to the largest value.
    std::optional<bool> full_jacobian;  ///< Unset: for the inputs where it is cheap.
    std::int64_t survey = 0;  ///< How many elements of a failed input are measured for its pattern. Zero: by cost.
    std::uint64_t seed = 0;   ///< For the checker's own random numbers.
};

/// Holds the gradient of every floating input against finite differences in float64, and the gradient in the dtype
/// given against that one. Tensors, their gradients and the random state stay as they were.
///
/// An error from the function on the inputs as given reaches the caller. One from a backward rule fails the check.
[[nodiscard]] GradReport check_grad(const Function& function, const Tensors& inputs,
                                    const GradCheckOptions& options = {});
/// The same for several outputs. Those that are not floating are left out.
[[nodiscard]] GradReport check_grad(const MultiFunction& function, const Tensors& inputs,
                                    const GradCheckOptions& options = {});

/// The same for a module, whose parameters are checked along with its input.
template <class Module>
    requires requires(Module& module, const Tensor& x) {
        module(x), module.named_parameters(), module.named_buffers();
    }
[[nodiscard]] GradReport check_grad(Module& module, const Tensor& input, GradCheckOptions options = {}) {
    options.parameters.merge(module.named_parameters());
    options.buffers.merge(module.named_buffers());
    return check_grad([&](const Tensors& x) { return module(x[0]); }, {input}, options);
}

}  // namespace tilegrad
