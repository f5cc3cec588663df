// The activation functions as layers.
#pragma once

#include "tilegrad/nn/lambda.hpp"
#include "tilegrad/ops/elementwise/activation.hpp"

namespace tilegrad::nn {

// clang-format off
/// `relu` as a layer.
struct ReLU : Lambda { ReLU(); };
/// `relu6` as a layer. With `inplace`, it overwrites an input that has no other handle, as `ReLU` always does. A
/// tape then saves the output instead of the input, so do not modify the output in place.
struct ReLU6 : Lambda { ReLU6(); explicit ReLU6(bool inplace); };
/// `leaky_relu` as a layer.
struct LeakyReLU : Lambda { explicit LeakyReLU(double negative_slope = 0.01); };
/// `elu` as a layer.
struct ELU : Lambda { explicit ELU(double alpha = 1); };
/// `selu` as a layer.
struct SELU : Lambda { SELU(); };
/// `gelu` as a layer.
struct GELU : Lambda { explicit GELU(GeluApproximation approximation = GeluApproximation::None); };
/// `silu` as a layer.
struct SiLU : Lambda { SiLU(); };
/// `mish` as a layer.
struct Mish : Lambda { Mish(); };
/// `glu` as a layer.
struct GLU : Lambda { explicit GLU(std::int64_t axis = -1); };
/// `tanh` as a layer.
struct Tanh : Lambda { Tanh(); };
/// `sigmoid` as a layer.
struct Sigmoid : Lambda { Sigmoid(); };
/// `log_sigmoid` as a layer.
struct LogSigmoid : Lambda { LogSigmoid(); };
/// `softplus` as a layer.
struct Softplus : Lambda { explicit Softplus(double beta = 1, double threshold = 20); };
/// `hardtanh` as a layer.
struct Hardtanh : Lambda { explicit Hardtanh(double low = -1, double high = 1); };
/// `hardsigmoid` as a layer.
struct Hardsigmoid : Lambda { Hardsigmoid(); };
/// `hardswish` as a layer.
struct Hardswish : Lambda { Hardswish(); };
/// `softmax` as a layer.
struct Softmax : Lambda { explicit Softmax(std::int64_t axis); };
/// `log_softmax` as a layer.
struct LogSoftmax : Lambda { explicit LogSoftmax(std::int64_t axis); };
// clang-format on

/// A leaky ReLU with learnable slopes: a single one, or one per channel. `first_slope` is their initial value,
/// PyTorch's `init`.
class PReLU : public Module {
public:
    TILEGRAD_ASSIGNABLE(PReLU);
    explicit PReLU(std::int64_t slopes = 1, double first_slope = 0.25);

    Tensor forward(Tensor x) override;

    Tensor& weight;  ///< The slopes.
};

}  // namespace tilegrad::nn
