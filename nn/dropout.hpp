// Layers that zero values at random in training mode, and pass everything in eval mode.
#pragma once

#include "tilegrad/nn/module.hpp"

namespace tilegrad::nn {

/// Drops each element with probability `p`.
class Dropout : public Module {
public:
    TILEGRAD_ASSIGNABLE(Dropout);
    explicit Dropout(double p = 0.5);

    Tensor forward(Tensor x) override;
    std::string describe() const override;
    /// The probability of a drop.
    double p() const { return p_; }

private:
    double p_;
};

/// Drops whole channels, at any rank: PyTorch's Dropout1d to Dropout3d.
struct ChannelDropout : Dropout {
    explicit ChannelDropout(double p = 0.5) : Dropout(p) {}
    Tensor forward(Tensor x) override;
};

/// Drops whole samples: stochastic depth.
struct DropPath : Dropout {
    explicit DropPath(double p = 0.5) : Dropout(p) {}
    Tensor forward(Tensor x) override;
};

}  // namespace tilegrad::nn
