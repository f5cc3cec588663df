#pragma once

#include "tilegrad/nn/linear.hpp"

namespace tilegrad::nn {

/// Which layers a Lora adapts, and how.
struct LoraOptions {
    /// The ends of the paths of linear layers, such as "q_proj" or "attn.c_proj". Empty: all of them.
    std::vector<std::string> targets;
    std::int64_t rank = 8;  ///< The features between the two small matrices.
    double alpha = 16;      ///< Their product is scaled by alpha / rank.
    double dropout = 0;     ///< Of their input.
};

/// Low-rank adaptation (Hu et al., 2021): trains a small update B A beside the frozen weights of linear layers.
///
/// The adapters become children of those layers, so they follow the model's mode and are in its `state_dict`. They
/// are float32 or wider, also beside 16-bit weights. The model must outlive this object.
class Lora {
public:
    /// Freezes `model` and adds the adapters. B starts at zero, so the model's outputs stay as they are.
    explicit Lora(Module& model, const LoraOptions& options = {});
    Lora(const Lora&) = delete;
    Lora& operator=(const Lora&) = delete;

    /// The matrices to train.
    Tensors parameters() const;
    /// Those alone, by their paths in the model. It is all that a checkpoint needs of the model.
    NamedTensors state_dict() const;
    /// Copies them back. A mismatch fails, and changes nothing.
    void load_state_dict(const NamedTensors& state);

    /// Adds each update to its layer's weight, and removes the adapters. The model stays frozen. Fails if
    /// such a weight is tied to another layer's.
    void merge();

private:
    std::vector<std::pair<std::string, Linear*>> layers_;
    std::string tied_layer_;  ///< One whose weight another layer has too.
};

}  // namespace tilegrad::nn
