#pragma once

#include "tilegrad/nn/module.hpp"

namespace tilegrad::nn {

/// Options for a `Linear` layer.
struct LinearOptions {
    bool bias = true;              ///< Whether the layer has a bias.
    DType dtype = DType::Float32;  ///< The dtype of the parameters.
};

/// A fully connected layer, which maps (..., in) to (..., out).
class Linear : public Module {
public:
    TILEGRAD_ASSIGNABLE(Linear);
    Linear(std::int64_t in, std::int64_t out, const LinearOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;  ///< Shape (out, in).
    Tensor& bias;    ///< Shape (out), or undefined if the layer has no bias.

private:
    friend class Lora;

    Module* adapter_ = nullptr;  ///< A child whose output is added.
};

}  // namespace tilegrad::nn
