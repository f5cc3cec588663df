#include <cstring>

#include "tilegrad/backends/cpu/conv/problem.hpp"
#include "tilegrad/backends/cpu/matmul/product.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

void pack_block(const Block& block, bool flipped) {
    const View& weight = block.views[0];
    const View& packed = block.views[1];
    const std::int64_t panel = packed.shape[6];
    const auto from_size = static_cast<std::int64_t>(size_of(weight.dtype));
    const auto to_size = static_cast<std::int64_t>(size_of(packed.dtype));
    std::byte* first = weight.bytes;
    Ints from{weight.strides[0], weight.strides[3], weight.strides[4],
              weight.strides[5], weight.strides[2], weight.strides[1]};
    for (int axis = 1; flipped && axis <= 3; ++axis) {
        first += (weight.shape[2 + axis] - 1) * from[axis] * from_size;
        from[axis] = -from[axis];
    }
    Shape shape(packed.shape, packed.shape + 7);
    Ints to(packed.strides, packed.strides + 7);
    shape.erase(shape.begin() + 1);
    to.erase(to.begin() + 1);
    for (std::int64_t p = 0; p < packed.shape[1]; ++p) {
        const Strided target{packed.bytes + p * packed.strides[1] * to_size, packed.dtype, to.data()};
        if (weight.shape[1] - p * panel < panel) {
            fill_box(shape, 0, target);
            shape.back() = weight.shape[1] - p * panel;
        }
        copy_box(shape, {first + p * panel * weight.strides[1] * from_size, weight.dtype, from.data()}, target);
    }
}

}  // namespace

Tensor pack_weights(std::string_view op, const Tensor& weight, DType dtype, bool flipped) {
    const Shape& shape = weight.shape();
    const std::int64_t panel = product_kernel(dtype).panel;
    const std::int64_t panels = ceil_div(shape[1], panel);
    Tensor packed = new_tensor(op, {shape[0], panels, shape[3], shape[4], shape[5], shape[2], panel}, dtype);
    const Reach all = Reach::all();
    launch({.name = op,
            .space = {{shape[0]}, {panels}, {.length = shape[2], .grain = 16}},
            .operands = {reads(weight, {Reach::along(0), Reach::window(1, panel, 0, panel), Reach::along(2), all,
                                        all, all}),
                         writes(packed, {Reach::along(0), Reach::along(1), all, all, all, Reach::along(2), all})},
            .cost = 2 * static_cast<double>(shape[3] * shape[4] * shape[5] * panel)},
           [flipped](const Block& block) { pack_block(block, flipped); });
    return packed;
}

}  // namespace tilegrad::detail
