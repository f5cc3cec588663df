#include "tilegrad/backends/cpu/pool/planes.hpp"

#include "tilegrad/backends/cpu/pool/kernels.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

std::int64_t plane_divisor(const PoolGeometry& pooling) {
    return pooling.divisor_override != 0 ? pooling.divisor_override : pooling.plane_size();
}

/// Writes the sum of each chunk of `x`, which has one spatial axis, over `divisor`.
void sum_each_chunk(const PoolGeometry& whole, const Tensor& x, std::int64_t divisor, const Tensor& sums) {
    const std::int64_t length = x.size(2);
    const std::int64_t kernel = length < plane_chunk ? length : plane_chunk;
    PoolGeometry chunks{
        .op = whole.op, .input_shape = x.shape(), .layout = whole.layout, .divisor_override = divisor};
    chunks.axes[2] = {
        {.input = length, .output = ceil_div(length, plane_chunk), .kernel = kernel, .stride = kernel}};
    if (chunks.channels() > 1) return window_means(chunks, x, sums);

    const Tensor from = by_positions(x, whole.layout);
    const Tensor to = by_positions(sums, whole.layout);
    launch(
        {.name = whole.op,
         .space = {{to.size(0)}, {to.size(1)}, {1}},
         .operands = {reads(from, {Reach::along(0), Reach::window(1, plane_chunk, 0, plane_chunk), Reach::all()}),
                      writes(to)},
         .cost = static_cast<double>(kernel) / 2 + 4},
        [divisor](const Block& block) { kernels<PlaneKernels>().sum_chunks(block, static_cast<double>(divisor)); });
}

}  // namespace

void plane_means(const PoolGeometry& pooling, const Tensor& x, const Tensor& y) {
    const auto joined = [&](const Tensor& tensor, std::int64_t positions) {
        const Shape shape{x.size(0), x.size(1), positions};
        return strided_view(tensor, shape, dense_strides(shape, pooling.layout));
    };
    Tensor terms = joined(x, pooling.plane_size());
    while (terms.size(2) > plane_chunk) {
        Tensor sums = new_tensor(pooling.op, {x.size(0), x.size(1), ceil_div(terms.size(2), plane_chunk)},
                                 x.dtype(), pooling.layout);
        sum_each_chunk(pooling, terms, 1, sums);
        terms = std::move(sums);
    }
    sum_each_chunk(pooling, terms, plane_divisor(pooling), joined(y, 1));
}

void fill_planes(const PoolGeometry& pooling, const Tensor& dy, const Tensor& dx) {
    const Tensor from = by_positions(dy, pooling.layout);
    const Tensor to = by_positions(dx, pooling.layout);
    launch({.name = pooling.op,
            .space = {{to.size(0)}, {to.size(1), 64}, {to.size(2), 1024}},
            .operands = {reads(from, {Reach::along(0), Reach::all(), Reach::along(2)}), writes(to)},
            .cost = 0.5},
           [divisor = static_cast<double>(plane_divisor(pooling))](const Block& block) {
               kernels<PlaneKernels>().fill(block, divisor);
           });
}

}  // namespace tilegrad::detail
