#pragma once

#include <optional>

#include "tilegrad/nn/module.hpp"

namespace tilegrad::nn {

/// How an Embedding works.
struct EmbeddingOptions {
    std::optional<std::int64_t> padding_index{};  ///< A row that starts as zeros and gets no gradient.
    DType dtype = DType::Float32;                 ///< Of the parameters.
};

/// Looks up one of `count` rows of `features` values for each integer of its input.
class Embedding : public Module {
public:
    TILEGRAD_ASSIGNABLE(Embedding);
    Embedding(std::int64_t count, std::int64_t features, const EmbeddingOptions& options = {});

    Tensor forward(Tensor indices) override;
    std::string describe() const override;

    Tensor& weight;  ///< (count, features).

private:
    std::optional<std::int64_t> padding_index_;
};

}  // namespace tilegrad::nn
