#pragma once

#include <optional>

#include "tilegrad/autograd/case_report.hpp"
#include "tilegrad/autograd/multi_function.hpp"
#include "tilegrad/framework/device/device.hpp"

namespace tilegrad {

/// How `check_on_device` compares.
struct DeviceCheckOptions {
    /// The error that passes, relative to the largest value of a tensor. Unset: what sums in another order need in
    /// its dtype. Zero: the same bits.
    std::optional<double> tolerance;
    DeviceOptions reference;  ///< The device to compare with: the plain host.
    NamedTensors parameters;  ///< As for `check_grad`.
    NamedTensors buffers;     ///< As for `check_grad`.
};

/// Holds the values of `function` on `device`, and its gradients for a random upstream gradient, against the
/// host's. Tensors, their gradients and the random state stay as they were.
///
/// An error on the host reaches the caller. One on the device, such as work that does not fit a tile, fails the
/// check.
[[nodiscard]] CaseReport check_on_device(const Function& function, const Tensors& inputs, const Device& device,
                                         const DeviceCheckOptions& options = {});
/// The same for several outputs.
[[nodiscard]] CaseReport check_on_device(const MultiFunction& function, const Tensors& inputs, const Device& device,
                                         const DeviceCheckOptions& options = {});

}  // namespace tilegrad
