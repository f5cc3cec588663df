#pragma once

#include "tilegrad/nn/linear.hpp"

namespace tilegrad::nn {

/// Options for `Lora`.
struct LoraOptions {
    /// Selects the linear layers whose path ends in one of these names, such as "q_proj" or "attn.c_proj". If
    /// empty, all linear layers are adapted.
    std::vector<std::string> targets;
    std::int64_t rank = 8;  ///< The rank of the update: A is (rank, in), and B is (out, rank).
    double alpha = 16;      ///< The update B A is scaled by alpha / rank.
    double dropout = 0;     ///< The dropout probability of the adapter's input.
};

/// Low-rank adaptation (Hu et al., 2021): freezes a model, and trains a low-rank update B A for the weights of its
/// linear layers.
///
/// The adapters become children of those layers, so they follow the model's training mode and appear in its
/// `state_dict`. They are float32 or float64, even if the weights have 16 bits. The model must outlive this object.
class Lora {
public:
    /// Freezes `model` and adds the adapters. B starts at zero, so the model's outputs do not change at first.
    explicit Lora(Module& model, const LoraOptions& options = {});
    Lora(const Lora&) = delete;
    Lora& operator=(const Lora&) = delete;

    /// The adapters' matrices, to pass to an optimizer.
    Tensors parameters() const;
    /// The adapters' matrices, by their paths in the model. A checkpoint needs no other weights.
    NamedTensors state_dict() const;
    /// Restores a state that `state_dict` returned. If a key or shape differs, it throws and changes nothing.
    void load_state_dict(const NamedTensors& state);

    /// Adds each update to its layer's weight, and removes the adapters. The model stays frozen. Throws if an
    /// adapted weight is tied to another layer's.
    void merge();

private:
    std::vector<std::pair<std::string, Linear*>> layers_;
    std::string tied_layer_;  ///< One whose weight another layer has too.
};

}  // namespace tilegrad::nn
