#pragma once

#include <optional>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// While it lives, this thread's matrix products, convolutions and attention round float32 operands to a 16-bit
/// `dtype`, and give that. Losses and softmax give float32. Weights and their gradients keep their own dtype.
///
/// `std::nullopt` pauses an outer one. Backward passes and the insides of ops are never affected.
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

/// An operand of a product under an Autocast. It may be an empty handle.
Tensor autocast_narrow(const Tensor& x);
/// An operand of a loss, under an Autocast or not.
Tensor autocast_wide(const Tensor& x);

}  // namespace detail
}  // namespace tilegrad
