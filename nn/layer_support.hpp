// What the sources of the layers share. It includes fmt, so no public header may include it.
#pragma once

#include <cmath>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/nn/init.hpp"

namespace tilegrad::detail {

/// `count`, which must be 1 or more.
inline std::int64_t checked_count(std::string_view layer, std::string_view what, std::int64_t count) {
    require(count > 0, layer, "{} is {}, expected 1 or more", what, count);
    return count;
}

/// `p`, which must be a probability.
inline double checked_probability(std::string_view layer, double p) {
    require(p >= 0 && p <= 1, layer, "the dropout probability is {}, expected a value from 0 to 1", p);
    return p;
}

/// PyTorch's start for the weights and biases of linear and convolution layers: uniform within 1 / sqrt(fan_in).
inline Tensor fan_in_uniform(const Shape& shape, std::int64_t fan_in) {
    Tensor values = empty(shape);
    const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
    nn::init::uniform(values, -bound, bound);
    return values;
}

/// Fails unless `x` is a batch with `spatial_rank` spatial axes.
inline void require_batch(std::string_view layer, const Tensor& x, int spatial_rank) {
    static constexpr std::string_view axes[] = {"(N, C)", "(N, C, L)", "(N, C, H, W)", "(N, C, D, H, W)"};
    require(x.rank() == spatial_rank + 2, layer, "the input has shape {}, expected {}{}", x.shape(),
            axes[spatial_rank],
            x.rank() == spatial_rank + 1
                ? "; unsqueeze(x, 0) makes a batch of one, and unsqueeze(x, 1) adds a channel axis"
                : "");
}

}  // namespace tilegrad::detail
