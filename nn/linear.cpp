#include "tilegrad/nn/linear.hpp"

#include "tilegrad/nn/layer_support.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/linear/matmul.hpp"

namespace tilegrad::nn {

using detail::checked_count;
using detail::fan_in_uniform;

Linear::Linear(std::int64_t in, std::int64_t out, const LinearOptions& options)
    : weight(add_parameter(
          "weight", fan_in_uniform({checked_count("Linear", "out", out), checked_count("Linear", "in", in)}, in))),
      bias(add_parameter("bias", options.bias ? fan_in_uniform({out}, in) : Tensor())) {
    to(options.dtype);
}

Tensor Linear::forward(Tensor x) {
    Tensor y = linear(x, weight, bias);
    if (adapter_ != nullptr) y = (y + (*adapter_)(x)).to(y.dtype());
    return y;
}

std::string Linear::describe() const { return fmt::format("Linear({}, {})", weight.size(1), weight.size(0)); }

}  // namespace tilegrad::nn
