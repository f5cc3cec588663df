#include "tilegrad/nn/embedding.hpp"

#include "tilegrad/framework/random.hpp"
#include "tilegrad/nn/layer_support.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"

namespace tilegrad::nn {

Embedding::Embedding(std::int64_t count, std::int64_t features, const EmbeddingOptions& options)
    : weight(add_parameter("weight", randn({detail::checked_count("Embedding", "count", count),
                                            detail::checked_count("Embedding", "features", features)}))) {
    to(options.dtype);
    if (!options.padding_index) return;
    const std::int64_t row = *options.padding_index;
    detail::require(row >= -count && row < count, "Embedding", "padding_index is {}, but there are {} rows", row,
                    count);
    padding_index_ = row < 0 ? row + count : row;
    weight.detach()[row].fill(0);
}

Tensor Embedding::forward(Tensor indices) { return embedding(indices, weight, padding_index_); }

std::string Embedding::describe() const { return "Embedding" + to_string(weight.shape()); }

}  // namespace tilegrad::nn
