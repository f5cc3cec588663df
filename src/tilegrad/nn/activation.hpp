// The activation functions as layers. Each is the function of the same name in ops/.
#pragma once

#include "tilegrad/nn/lambda.hpp"
#include "tilegrad/ops/activation.hpp"

namespace tilegrad::nn {

// clang-format off
struct ReLU : Lambda { ReLU(); };
struct ReLU6 : Lambda { ReLU6(); };
struct LeakyReLU : Lambda { explicit LeakyReLU(double negative_slope = 0.01); };
struct ELU : Lambda { explicit ELU(double alpha = 1); };
struct SELU : Lambda { SELU(); };
struct GELU : Lambda { explicit GELU(GeluApproximation approximation = GeluApproximation::None); };
struct SiLU : Lambda { SiLU(); };
struct Mish : Lambda { Mish(); };
struct GLU : Lambda { explicit GLU(std::int64_t axis = -1); };
struct Tanh : Lambda { Tanh(); };
struct Sigmoid : Lambda { Sigmoid(); };
struct LogSigmoid : Lambda { LogSigmoid(); };
struct Softplus : Lambda { explicit Softplus(double beta = 1, double threshold = 20); };
struct Hardtanh : Lambda { explicit Hardtanh(double low = -1, double high = 1); };
struct Hardsigmoid : Lambda { Hardsigmoid(); };
struct Hardswish : Lambda { Hardswish(); };
struct Softmax : Lambda { explicit Softmax(std::int64_t axis); };
struct LogSoftmax : Lambda { explicit LogSoftmax(std::int64_t axis); };
// clang-format on

/// A leaky ReLU that learns its slopes: one for all, or one per channel.
class PReLU : public Module {
public:
    explicit PReLU(std::int64_t slopes = 1, double first_slope = 0.25);

    Tensor forward(Tensor x) override;

    Tensor& weight;
};

}  // namespace tilegrad::nn
