#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/dropout.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/indexing/searching.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad {
namespace {

constexpr std::string_view multinomial_name = "multinomial";

/// For each of `draws` (rows, count), which lie in [0, 1), the first position of its row of `running_sums`
/// (rows, length) that exceeds that share of the total.
Tensor search(const Tensor& running_sums, const Tensor& draws) {
    const std::int64_t last = running_sums.size(1) - 1;
    return minimum(searchsorted(running_sums, draws * slice(running_sums, 1, last, last + 1), true), last);
}

}  // namespace

Tensor multinomial(const Tensor& weights, std::int64_t count, bool replacement) {
    detail::require(weights.rank() >= 1 && weights.size(-1) > 0, multinomial_name,
                    "the weights have shape {}, but need a last axis that is not empty", weights.shape());
    detail::require(count > 0, multinomial_name, "the count is {}, but must be positive", count);
    Tensor rows =
        reshape(detail::converted(weights.detach(), DType::Float64, Layout::ChannelsFirst), {-1, weights.size(-1)});
    detail::require_everywhere(logical_and(rows >= 0, isfinite(rows)), multinomial_name,
                               "a weight is negative, infinite or NaN; pass logits through softmax first");
    detail::require_everywhere(sum(rows > 0, {1}) >= (replacement ? 1 : count), multinomial_name,
                               "too few weights are above 0 for the draws");
    Shape shape = weights.shape();
    shape.back() = count;
    // Weights that came as float64 could overflow or vanish below.
    if (weights.dtype() == DType::Float64) rows = rows / amax(rows, {1}, true);
    if (replacement) return reshape(search(cumsum(rows, 1), rand({rows.size(0), count}, DType::Float64)), shape);
    // Each position waits for a time that is exponential at the rate of its weight, and the first ones win.
    const Tensor waits = -log(rand(rows.shape(), DType::Float64));
    return reshape(topk(where(rows > 0, rows / waits, -1), count).indices, shape);
}

}  // namespace tilegrad
