// Layers that zero values at random in training mode, and return their input unchanged in eval mode.
#pragma once

#include "tilegrad/nn/module.hpp"

namespace tilegrad::nn {

/// Zeroes each element with probability `p`, and divides the rest by 1 - p.
class Dropout : public Module {
public:
    TILEGRAD_ASSIGNABLE(Dropout);
    explicit Dropout(double p = 0.5);

    Tensor forward(Tensor x) override;
    std::string describe() const override;
    /// The dropout probability.
    double p() const { return p_; }

private:
    double p_;
};

/// Drops whole channels, at any rank: PyTorch's Dropout1d to Dropout3d.
struct ChannelDropout : Dropout {
    explicit ChannelDropout(double p = 0.5) : Dropout(p) {}
    Tensor forward(Tensor x) override;
};

/// Drops whole samples of the batch, also called stochastic depth.
struct DropPath : Dropout {
    explicit DropPath(double p = 0.5) : Dropout(p) {}
    Tensor forward(Tensor x) override;
};

}  // namespace tilegrad::nn
