#pragma once

#include <optional>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Turns on mixed precision for this thread until the end of the scope, like `torch.autocast`. Matrix products,
/// convolutions and attention convert float32 inputs to `dtype` (float16 or bfloat16) and return that dtype. Losses
/// and softmax return float32. Weights and their gradients keep their own dtype.
///
/// `std::nullopt` turns off an enclosing Autocast. Backward passes, and the ops that run inside another op, are not
/// affected.
class Autocast {
public:
    [[nodiscard]] explicit Autocast(std::optional<DType> dtype);
    Autocast(const Autocast&) = delete;
    Autocast& operator=(const Autocast&) = delete;
    ~Autocast();

private:
    std::optional<DType> earlier_;
    int earlier_depth_;
};

namespace detail {

/// The dtype of the Autocast that applies here, if one does.
std::optional<DType> autocast_dtype();

/// An operand of a product under an Autocast. It may be an undefined tensor.
Tensor autocast_narrow(const Tensor& x);
/// An operand of a loss, under an Autocast or not.
Tensor autocast_wide(const Tensor& x);

}  // namespace detail
}  // namespace tilegrad
