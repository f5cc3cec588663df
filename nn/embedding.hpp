#pragma once

#include <optional>

#include "tilegrad/nn/module.hpp"

namespace tilegrad::nn {

/// Options for an `Embedding`.
struct EmbeddingOptions {
    /// PyTorch's `padding_idx`: a row that starts as zeros and gets no gradient.
    std::optional<std::int64_t> padding_index{};
    DType dtype = DType::Float32;  ///< The dtype of the parameters.
};

/// A lookup table of `count` vectors of length `features`. It maps integer indices of any shape to (..., features).
class Embedding : public Module {
public:
    TILEGRAD_ASSIGNABLE(Embedding);
    Embedding(std::int64_t count, std::int64_t features, const EmbeddingOptions& options = {});

    Tensor forward(Tensor indices) override;
    std::string describe() const override;

    Tensor& weight;  ///< Shape (count, features).

private:
    std::optional<std::int64_t> padding_index_;
};

}  // namespace tilegrad::nn
