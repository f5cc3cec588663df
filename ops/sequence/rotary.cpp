#include "tilegrad/ops/sequence/rotary.hpp"

#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"

namespace tilegrad::detail {
namespace {

struct RotarySamples {
    static constexpr std::string_view name = "rotary_embedding";
    static Samples samples() {
        return {{[](const Tensors& x) { return rotary_embedding(x[0], arange(3) + 5, {.base = 10}); },
                 {sample_values({2, 3, 4})}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(rotary, RotarySamples);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor rotary_embedding(const Tensor& x, const Tensor& positions, const RotaryOptions& options) {
    constexpr std::string_view op = "rotary_embedding";
    detail::require(x.rank() >= 2 && x.size(-1) % 2 == 0, op,
                    "the input has shape {}; expected (..., L, E) with an even E", x.shape());
    detail::require(options.base > 0, op, "the base is {}; expected it above 0", options.base);
    const Tensor places = positions.defined() ? positions : arange(x.size(-2));
    Shape shape(x.shape().begin(), x.shape().end() - 1);
    detail::broadcast_view(op, places, shape);
    const std::int64_t half = x.size(-1) / 2;
    const Tensor angles =
        places.to(DType::Float64).unsqueeze(-1) * pow(options.base, arange(half, DType::Float64) / -half);
    const Tensor wide = detail::widened(x);
    const Tensor cosines = cos(angles).to(wide.dtype());
    const Tensor sines = sin(angles).to(wide.dtype());

    const int pair_axis = options.interleaved ? -1 : -2;
    shape.push_back(options.interleaved ? half : 2);
    shape.push_back(options.interleaved ? 2 : half);
    const Tensors pair = wide.reshape(shape).unbind(pair_axis);
    const Tensor turned =
        stack(pair[0] * cosines - pair[1] * sines, pair[1] * cosines + pair[0] * sines, pair_axis);
    return turned.reshape(x.shape()).to(detail::floating_dtype(x.dtype()));
}

}  // namespace tilegrad
