// What the normalizations share: their formulas as chains of ops. These give higher derivatives, and serve where
// a fused kernel's block would not fit a tile.
#pragma once

#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// A tensor brought to a mean square of 1 over some axes, and to a mean of 0 if `centered`.
class Standardized {
public:
    Standardized(const Tensor& x, Ints axes, double eps, bool centered = true);

    const Tensor& values() const { return values_; }
    /// The gradient of the input, from that of `values()`.
    Tensor input_gradient(const Tensor& dy) const;

private:
    Ints axes_;
    bool centered_;
    Tensor scale_;
    Tensor values_;
};

/// Fails in the name of `op` unless `parameter` is an undefined tensor or is floating and of `shape`.
void check_parameter(std::string_view op, std::string_view role, const Tensor& parameter, const Shape& shape);
/// Fails in the name of `op` if `eps` is negative or NaN.
void check_eps(std::string_view op, double eps);

}  // namespace tilegrad::detail
