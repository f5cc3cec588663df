#pragma once

#include <optional>

#include "tilegrad/autograd/case_report.hpp"
#include "tilegrad/autograd/multi_function.hpp"
#include "tilegrad/framework/device/device.hpp"

namespace tilegrad {

/// Options for `check_on_device`.
struct DeviceCheckOptions {
    /// The largest error that passes, relative to a tensor's largest value. The default allows for a different
    /// order of summation in the tensor's dtype. 0 requires bit-identical results.
    std::optional<double> tolerance;
    DeviceOptions reference;  ///< The device to compare with. Defaults to the ordinary CPU device.
    /// Tensors that the function captures. The gradients of those that require one are compared too.
    NamedTensors parameters;
    NamedTensors buffers;  ///< Tensors that the function captures and may modify, such as running statistics.
};

/// Runs `function` on `device` and on a reference device, and compares the outputs and the gradients for a random
/// upstream gradient. Your tensors, their gradients and the random state are left unchanged.
///
/// An exception on the reference device propagates. An exception on `device`, such as for work that does not fit a
/// tile, fails the check.
[[nodiscard]] CaseReport check_on_device(const Function& function, const Tensors& inputs, const Device& device,
                                         const DeviceCheckOptions& options = {});
/// Checks a function with several outputs.
[[nodiscard]] CaseReport check_on_device(const MultiFunction& function, const Tensors& inputs, const Device& device,
                                         const DeviceCheckOptions& options = {});

}  // namespace tilegrad
