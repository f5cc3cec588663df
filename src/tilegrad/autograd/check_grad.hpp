#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "tilegrad/autograd/function.hpp"

namespace tilegrad {

/// The verdict of `check_grad`.
class GradReport {
public:
    /// Whether every gradient agreed with its finite differences.
    bool passed() const { return passed_; }

private:
    friend GradReport check_grad(const Function& function, const Tensors& inputs);
    friend std::ostream& operator<<(std::ostream& out, const GradReport& report);

    bool passed_ = true;
    std::string text_;
};

/// Prints the verdict, and the worst element of each input.
std::ostream& operator<<(std::ostream& out, const GradReport& report);

/// Holds the gradient of every floating input against central differences in float64.
[[nodiscard]] GradReport check_grad(const Function& function, const Tensors& inputs);

}  // namespace tilegrad
