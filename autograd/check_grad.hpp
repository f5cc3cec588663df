// Checking gradients against finite differences:
//
//     const auto f = [](const Tensors& x) { return tanh(x[0]) * x[1]; };
//     const GradReport report = check_grad(f, {randn({4, 5}), randn({5})});
//     if (!report.passed()) std::cerr << report;
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tilegrad/autograd/grad_report.hpp"
#include "tilegrad/autograd/multi_function.hpp"

namespace tilegrad {

/// Options for `check_grad`. The defaults adapt to the size, scale and dtype of the inputs.
struct GradCheckOptions {
    int order = 1;  ///< The highest derivative to check, from 1 to 4. Order 2 is like PyTorch's `gradgradcheck`.
    Ints skip;      ///< The positions of floating-point inputs that have no gradient and are not checked.
    std::vector<std::string> names;  ///< The inputs' names in the report.
    /// Tensors that the function captures. Those that require a gradient are checked too.
    NamedTensors parameters;
    NamedTensors buffers;  ///< Tensors that the function captures and may modify, such as running statistics.
    double tolerance = 0;  ///< The largest relative error that passes. 0 chooses it by the precision.
    double step = 0;       ///< A fixed absolute step for the finite differences. 0 searches for a step per element.
    bool in_place = false;  ///< Allows the function to overwrite its inputs.
    /// How much two runs on the same inputs may differ, relative to the largest value.
    double repeat_tolerance = 0;
    /// Whether to check every entry of the Jacobian instead of random projections. By default, this is done for the
    /// inputs where it is cheap.
    std::optional<bool> full_jacobian;
    /// How many elements of a failed input are measured to find a `GradPattern`. 0 chooses by the cost of the
    /// function.
    std::int64_t survey = 0;
    std::uint64_t seed = 0;  ///< The seed of the checker's own random numbers.
};

/// Checks the gradient of every floating-point input, like PyTorch's `gradcheck`. It compares the float64 backward
/// pass with finite differences, and then the backward pass in the inputs' own dtype with the float64 one. Your
/// tensors, their gradients and the random state are left unchanged.
///
/// If the function throws on the given inputs, the exception propagates. If a backward rule throws, the check
/// fails.
[[nodiscard]] GradReport check_grad(const Function& function, const Tensors& inputs,
                                    const GradCheckOptions& options = {});
/// Checks a function with several outputs. Outputs that are not floating-point are ignored.
[[nodiscard]] GradReport check_grad(const MultiFunction& function, const Tensors& inputs,
                                    const GradCheckOptions& options = {});

/// Checks a module's gradients with respect to its input and its parameters.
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
