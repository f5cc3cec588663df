#pragma once

#include "tilegrad/autograd/case_report.hpp"
#include "tilegrad/framework/device/device.hpp"
#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail::checker {

/// An element passes within `absolute + relative * |expected|`. If both are zero, it must have the same bits.
struct Closeness {
    double absolute = 0;
    double relative = 0;
};

/// Compares the shapes and the values of two tensors. NaN matches only NaN.
CaseResult compare_tensors(std::string name, const Tensor& actual, const Tensor& expected, Closeness closeness);

/// A device in a few words.
std::string describe(const DeviceOptions& device);

}  // namespace tilegrad::detail::checker
