#pragma once

#include "tilegrad/nn/module.hpp"

namespace tilegrad::nn {

/// How a Linear layer works.
struct LinearOptions {
    bool bias = true;              ///< Whether the layer has one.
    DType dtype = DType::Float32;  ///< Of the parameters.
};

/// Maps the last axis from `in` to `out` features.
class Linear : public Module {
public:
    TILEGRAD_ASSIGNABLE(Linear);
    Linear(std::int64_t in, std::int64_t out, const LinearOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;  ///< (out, in).
    Tensor& bias;    ///< (out), or an empty handle.

private:
    friend class Lora;

    Module* adapter_ = nullptr;  ///< A child whose output is added.
};

}  // namespace tilegrad::nn
