#include <algorithm>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/dropout.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad {
namespace {

constexpr std::string_view name = "multinomial";

/// For each of `draws` (rows, count), which lie in [0, 1), the first position of its row of `running_sums`
/// (rows, length) that exceeds that share of the total.
Tensor search(const Tensor& running_sums, const Tensor& draws) {
    Tensor positions = detail::new_tensor(name, draws.shape(), DType::Int64);
    launch({.name = name,
            .space = {{draws.size(0)}, {draws.size(1)}},
            .operands = {reads(running_sums, {Reach::along(0), Reach::all()}), reads(draws), writes(positions)},
            .cost = 64},
           [](const Block& block) {
               const std::int64_t last = block.views[0].shape[1] - 1;
               for (std::int64_t row = block.ranges[0].begin; row < block.ranges[0].end; ++row) {
                   const double* sums = &block.views[0].at<double>(row, 0);
                   for (std::int64_t i = block.ranges[1].begin; i < block.ranges[1].end; ++i) {
                       const double share = block.views[1].at<double>(row, i) * sums[last];
                       block.views[2].at<std::int64_t>(row, i) = std::upper_bound(sums, sums + last, share) - sums;
                   }
               }
           });
    return positions;
}

}  // namespace

Tensor multinomial(const Tensor& weights, std::int64_t count, bool replacement) {
    detail::require(weights.rank() >= 1 && weights.size(-1) > 0, name,
                    "the weights have shape {}, but need a last axis that is not empty", weights.shape());
    detail::require(count > 0, name, "the count is {}, but must be positive", count);
    Tensor rows =
        reshape(detail::converted(weights.detach(), DType::Float64, Layout::ChannelsFirst), {-1, weights.size(-1)});
    detail::require_everywhere(logical_and(rows >= 0, isfinite(rows)), name,
                               "a weight is negative, infinite or NaN; pass logits through softmax first");
    detail::require_everywhere(sum(rows > 0, {1}) >= (replacement ? 1 : count), name,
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
