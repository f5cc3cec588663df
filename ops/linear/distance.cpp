#include <limits>

#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/linear/matmul.hpp"

namespace tilegrad::detail {
namespace {

/// Up to this many differences are held in memory. More Euclidean ones come from a matrix product.
constexpr double few_differences = 1 << 16;

/// |a|^2 + |b|^2 - 2ab cancels for close points, so it is taken in float64. The origin moves to the nearest point
/// of the box around all points, which brings it closer to each of them.
Tensor distances_by_product(const Tensor& a, const Tensor& b) {
    const Tensor first = a.detach().to(DType::Float64).nan_to_num(0, 0, 0);
    const Tensor second = b.detach().to(DType::Float64).nan_to_num(0, 0, 0);
    const Tensor centre = first.amin(-2, true).minimum(second.amin(-2, true)).maximum(0) +
                          first.amax(-2, true).maximum(second.amax(-2, true)).minimum(0);
    const Tensor left = a.to(DType::Float64) - centre;
    const Tensor right = (b.to(DType::Float64) - centre).transpose();
    const Tensor lengths = left.square().sum(-1, true) + right.square().sum(-2, true);
    const Tensor squares = lengths - matmul(left * 2, right);
    const Tensor is_noise = squares < lengths.detach() * (8 * std::numeric_limits<double>::epsilon());
    const Tensor coincide = is_noise | (squares == 0);
    return where(coincide, 0, where(coincide, 1, squares).sqrt());
}

struct DistanceSamples {
    static constexpr std::string_view name = "cdist";
    static Samples samples() {
        return {{[](const Tensors& x) { return cdist(x[0], x[1]); },
                 {sample_values({2, 4, 3}), sample_values({5, 3})}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(distance, DistanceSamples);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor cdist(const Tensor& a, const Tensor& b, double p) {
    constexpr std::string_view op = "cdist";
    detail::require(a.rank() >= 2 && b.rank() >= 2 && a.size(-1) == b.size(-1), op,
                    "got shapes {} and {}; expected (..., P, M) and (..., R, M)", a.shape(), b.shape());
    detail::require(p >= 0, op, "p is {}; expected 0 or more", p);
    const Shape batch = detail::broadcast_shapes(op, detail::leading_axes(a), detail::leading_axes(b));
    const DType dtype = detail::floating_dtype(promote(a.dtype(), b.dtype()));
    const double differences =
        static_cast<double>(detail::element_count(op, batch)) * a.size(-2) * b.size(-2) * a.size(-1);
    if (p == 2 && differences > detail::few_differences) return detail::distances_by_product(a, b).to(dtype);
    const Tensor apart = detail::widened(a).unsqueeze(-2) - detail::widened(b).unsqueeze(-3);
    return (p == 0 ? (apart != 0).sum(-1) : apart.norm(p, -1)).to(dtype);
}

}  // namespace tilegrad
