#include "tilegrad/nn/activation.hpp"

#include "tilegrad/nn/layer_support.hpp"
#include "tilegrad/ops/reduction/softmax.hpp"

namespace tilegrad::nn {

ReLU::ReLU() : Lambda([](Tensor x) { return relu(std::move(x)); }, "ReLU") {}
ReLU6::ReLU6() : ReLU6(false) {}
ReLU6::ReLU6(bool inplace)
    : Lambda([inplace](Tensor x) { return inplace ? detail::relu6_in_place(std::move(x)) : relu6(x); }, "ReLU6") {}
SELU::SELU() : Lambda([](const Tensor& x) { return selu(x); }, "SELU") {}
SiLU::SiLU() : Lambda([](const Tensor& x) { return silu(x); }, "SiLU") {}
Mish::Mish() : Lambda([](const Tensor& x) { return mish(x); }, "Mish") {}
Tanh::Tanh() : Lambda([](const Tensor& x) { return tanh(x); }, "Tanh") {}
Sigmoid::Sigmoid() : Lambda([](const Tensor& x) { return sigmoid(x); }, "Sigmoid") {}
LogSigmoid::LogSigmoid() : Lambda([](const Tensor& x) { return log_sigmoid(x); }, "LogSigmoid") {}
Hardsigmoid::Hardsigmoid() : Lambda([](const Tensor& x) { return hardsigmoid(x); }, "Hardsigmoid") {}
Hardswish::Hardswish() : Lambda([](const Tensor& x) { return hardswish(x); }, "Hardswish") {}

LeakyReLU::LeakyReLU(double negative_slope)
    : Lambda([=](const Tensor& x) { return leaky_relu(x, negative_slope); },
             fmt::format("LeakyReLU({})", negative_slope)) {}

ELU::ELU(double alpha) : Lambda([=](const Tensor& x) { return elu(x, alpha); }, "ELU") {}

GELU::GELU(GeluApproximation approximation)
    : Lambda([=](const Tensor& x) { return gelu(x, approximation); }, "GELU") {}

GLU::GLU(std::int64_t axis) : Lambda([=](const Tensor& x) { return glu(x, axis); }, "GLU") {}

Softplus::Softplus(double beta, double threshold)
    : Lambda([=](const Tensor& x) { return softplus(x, beta, threshold); }, "Softplus") {}

Hardtanh::Hardtanh(double low, double high)
    : Lambda([=](const Tensor& x) { return hardtanh(x, low, high); }, fmt::format("Hardtanh({}, {})", low, high)) {}

Softmax::Softmax(std::int64_t axis)
    : Lambda([=](const Tensor& x) { return softmax(x, axis); }, fmt::format("Softmax({})", axis)) {}

LogSoftmax::LogSoftmax(std::int64_t axis)
    : Lambda([=](const Tensor& x) { return log_softmax(x, axis); }, fmt::format("LogSoftmax({})", axis)) {}

PReLU::PReLU(std::int64_t slopes, double first_slope)
    : weight(add_parameter("weight", full({detail::checked_count("PReLU", "slopes", slopes)}, first_slope))) {}

Tensor PReLU::forward(Tensor x) { return prelu(x, weight); }

}  // namespace tilegrad::nn
