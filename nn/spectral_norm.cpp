#include "tilegrad/nn/spectral_norm.hpp"

#include "tilegrad/autograd/autocast.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/nn/layer_support.hpp"
#include "tilegrad/nn/recompute.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"

namespace tilegrad::detail {

Tensor first_singular_vector(const Tensor& weight, int axis, bool of_outputs) {
    require(weight.defined() && weight.rank() > axis && weight.numel() > 0, "spectral_norm",
            "the layer has no weight to normalize");
    const std::int64_t outputs = weight.size(axis);
    return randn({of_outputs ? outputs : weight.numel() / outputs}).normalize(2, 0).to(weight.dtype());
}

Tensor spectrally_normalized(const Tensor& weight, int axis, const Tensor& u, const Tensor& v, bool improves,
                             const nn::SpectralNormOptions& options) {
    const Autocast exact(std::nullopt);
    checked_count("spectral_norm", "n_power_iterations", options.n_power_iterations);
    const Tensor matrix = widened(weight).movedim(axis, 0).reshape({u.numel(), v.numel()});
    for (std::int64_t i = 0; improves && !nn::is_recomputing() && i < options.n_power_iterations; ++i) {
        const NoGrad untracked;
        v.copy_from(u.matmul(matrix.detach()).normalize(2, 0, options.eps));
        u.copy_from(matrix.detach().matmul(v).normalize(2, 0, options.eps));
    }
    // The next call may overwrite the vectors before this one's backward pass.
    return (weight / u.clone().matmul(matrix.matmul(v.clone()))).to(weight.dtype());
}

}  // namespace tilegrad::detail
