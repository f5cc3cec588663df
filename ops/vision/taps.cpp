#include "tilegrad/ops/vision/taps.hpp"

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"

namespace tilegrad::detail {
namespace {

Tensor for_each_channel(const Tensor& positions, std::int64_t channels) {
    return positions.flatten(1).unsqueeze(2).expand({-1, -1, channels});
}

/// The transpose of `gather_taps`, for a table of `length` rows.
Tensor scatter_taps(const Tensor& picks, const Tensor& positions, const Tensor& weights, std::int64_t length) {
    const Tensor terms = weighted(weights.unsqueeze(3), picks.unsqueeze(2)).flatten(1, 2);
    return zeros({picks.size(0), length, picks.size(2)}, picks.dtype())
        .scatter_add(1, for_each_channel(positions, picks.size(2)), terms);
}

/// It is linear, so each direction is the other's rule.
struct BlendTaps {
    static constexpr std::string_view name = "roi_align";
    static constexpr Saves saves = save::input(1) | save::input(2);
    std::int64_t length;
    bool is_transposed;

    Tensor forward(const Tensor& x, const Tensor& positions, const Tensor& weights) const {
        using enum primitive::Sample::Pass;
        if (!has_sample_kernels() || positions.numel() == 0 || x.numel() == 0)
            return is_transposed ? scatter_taps(x, positions, weights, length) : gather_taps(x, positions, weights);
        Tensor y = new_tensor(name, {x.size(0), is_transposed ? length : positions.size(1), x.size(2)}, x.dtype());
        if (is_transposed) y.fill(0);
        submit(name, primitive::Sample{is_transposed ? TableGradient : Forward},
               {positions.contiguous(), weights.contiguous(), x.contiguous()}, {y});
        return y;
    }
    void backward(BackwardStep& step) const {
        step.give(0, run_op(BlendTaps{length, !is_transposed}, step.dy(), step.input(1), step.input(2)));
    }
};

}  // namespace

bool has_sample_kernels() {
    return !current_device().is_gpu() && !needs_composed_ops() && is_supported(primitive::Sample{}, {});
}

Tensor gather_taps(const Tensor& table, const Tensor& positions, const Tensor& weights) {
    const std::int64_t channels = table.size(2);
    const Tensor taps = table.gather(1, for_each_channel(positions, channels))
                            .reshape({weights.size(0), weights.size(1), weights.size(2), channels});
    return weighted(weights.unsqueeze(3), taps).sum(2);
}

Tensor blend_taps(const Tensor& table, const Tensor& positions, const Tensor& weights) {
    return run_op(BlendTaps{table.size(1), false}, table, positions, weights);
}

}  // namespace tilegrad::detail
