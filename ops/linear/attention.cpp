#include "tilegrad/ops/linear/attention.hpp"

#include <cmath>
#include <limits>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/dropout.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/linear/matmul.hpp"
#include "tilegrad/ops/reduction/softmax.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad {
namespace {

using detail::require;

constexpr std::string_view attention_name = "scaled_dot_product_attention";

void check_call(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options) {
    detail::require_floating(attention_name, "query", query);
    require(query.rank() >= 2 && key.rank() >= 2 && value.rank() >= 2 && query.size(-1) == key.size(-1) &&
                key.size(-2) == value.size(-2),
            attention_name,
            "query, key and value have shapes {}, {} and {}, but must be (..., L, E), (..., S, E) and (..., S, V)",
            query.shape(), key.shape(), value.shape());
    require(options.dropout >= 0 && options.dropout <= 1, attention_name, "dropout is {}, but must be in [0, 1]",
            options.dropout);

    const auto batch = [](const Tensor& x) { return Shape(x.shape().begin(), x.shape().end() - 2); };
    Shape scores = detail::broadcast_shapes(
        attention_name, detail::broadcast_shapes(attention_name, batch(query), batch(key)), batch(value));
    scores.push_back(query.size(-2));
    scores.push_back(key.size(-2));
    const Tensor& mask = options.mask;
    if (!mask.defined()) return;
    require(mask.dtype() == DType::Bool || is_floating(mask.dtype()), attention_name,
            "the mask is {}, but must be bool (true where a query may look) or floating (added to the scores)",
            mask.dtype());
    require(detail::broadcast_shapes(attention_name, scores, mask.shape()) == scores, attention_name,
            "the mask has shape {}, which does not broadcast to the scores' {}", mask.shape(), scores);
}

Tensor masked(Tensor scores, const AttentionOptions& options) {
    constexpr double never = -std::numeric_limits<double>::infinity();
    if (options.mask.defined()) {
        scores = options.mask.dtype() == DType::Bool ? where(options.mask, scores, never)
                                                     : detail::add_mask(scores, options.mask.to(scores.dtype()));
    }
    // A sum, unlike `where`, costs nothing on the way back.
    if (options.is_causal)
        scores = detail::add_mask(scores, triu(full({scores.size(-2), scores.size(-1)}, never, scores.dtype()), 1));
    return scores;
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
    using detail::widened;
    check_call(query, key, value, options);
    const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1))));
    const Tensor weights =
        detail::masked_softmax(masked(matmul(widened(query) * scale, transpose(widened(key))), options));
    return detail::matrix_product(dropout(weights, options.dropout), widened(value), {.first = true})
        .to(promote(query.dtype(), promote(key.dtype(), value.dtype())));
}

}  // namespace tilegrad
