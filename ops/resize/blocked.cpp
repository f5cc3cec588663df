#include "tilegrad/ops/resize/blocked.hpp"

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad {

Tensor to_blocked(const Tensor& x, std::int64_t block) {
    constexpr std::string_view op = "to_blocked";
    const Shape& shape = x.shape();
    detail::require(x.rank() == 5, op, "the input must be (N, C, D, H, W), but has shape {}", shape);
    detail::require(block > 0, op, "block must be above zero, but is {}", block);
    const std::int64_t blocks = detail::ceil_div(shape[1], block);
    const Shape split = {shape[0], blocks, block, shape[2], shape[3], shape[4]};
    detail::element_count(op, split);

    Shape spare = shape;
    spare[1] = blocks * block - shape[1];
    const Tensor padded = spare[1] == 0 ? x : concat({x, zeros(spare, x.dtype())}, 1);
    return permute(reshape(padded, split), {0, 3, 1, 4, 5, 2}).contiguous();
}

Tensor from_blocked(const Tensor& x, std::int64_t channels) {
    constexpr std::string_view op = "from_blocked";
    const Shape& shape = x.shape();
    detail::require(x.rank() == 6 && shape[5] > 0, op, "the input must be (N, D, C1, H, W, C0), but has shape {}",
                    shape);
    detail::require(channels >= 0 && detail::ceil_div(channels, shape[5]) == shape[2], op,
                    "{} channels do not take the {} blocks of {} that shape {} has", channels, shape[2], shape[5],
                    shape);
    const Tensor padded =
        reshape(permute(x, {0, 2, 5, 1, 3, 4}), {shape[0], shape[2] * shape[5], shape[1], shape[3], shape[4]});
    return slice(padded, 1, 0, channels).contiguous();
}

}  // namespace tilegrad
