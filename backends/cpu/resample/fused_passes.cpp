#include "tilegrad/backends/cpu/resample/fused_passes.hpp"

#include <algorithm>

#include "tilegrad/backends/cpu/resample/pass.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/host_copy.hpp"

namespace tilegrad::detail {
namespace {

bool has_strides_of(const View& view, const MemoryBox& box) {
    for (int axis = 0; axis < view.rank; ++axis) {
        if (view.shape[axis] > 1 && view.strides[axis] != box.strides[axis]) return false;
    }
    return true;
}

MemoryBox box_of(const View& view) {
    return {view.bytes, Shape(view.shape, view.shape + view.rank), Ints(view.strides, view.strides + view.rank)};
}

/// Bytes are converted in one run. If their view has gaps, they pass through a quarter of the floats' memory.
void read_converted(const View& x, const MemoryBox& values, DType dtype) {
    if (x.dtype != DType::UInt8 || dtype == x.dtype) {
        return copy_box(values.shape, {x.bytes, x.dtype, x.strides}, {values.data, dtype, values.strides.data()});
    }
    const std::int64_t count = volume(values.shape);
    std::byte* bytes = has_strides_of(x, values) ? x.bytes : values.data + count * (sizeof(float) - 1);
    if (bytes != x.bytes) {
        copy_box(values.shape, {x.bytes, x.dtype, x.strides}, {bytes, x.dtype, values.strides.data()});
    }
    kernels<ResizeKernels>().from_bytes(reinterpret_cast<const std::uint8_t*>(bytes),
                                        reinterpret_cast<float*>(values.data), count);
}

void write_converted(const MemoryBox& sums, DType dtype, const View& y, ByteRounding rounding) {
    if (y.dtype != DType::UInt8) {
        return copy_box(sums.shape, {sums.data, dtype, sums.strides.data()}, {y.bytes, y.dtype, y.strides});
    }
    std::byte* bytes = has_strides_of(y, sums) ? y.bytes : sums.data;
    kernels<ResizeKernels>().to_bytes(reinterpret_cast<const float*>(sums.data),
                                      reinterpret_cast<std::uint8_t*>(bytes), volume(sums.shape), rounding);
    if (bytes != y.bytes) {
        copy_box(sums.shape, {bytes, y.dtype, sums.strides.data()}, {y.bytes, y.dtype, y.strides});
    }
}

}  // namespace

std::array<std::size_t, 2> FusedPasses::halves(Shape shape, const Shape& result) const {
    std::array<std::size_t, 2> bytes{};
    int half = 0;
    const auto keep = [&] {
        const auto needed = round_up(volume(shape) * static_cast<std::int64_t>(size_of(dtype)), 64);
        bytes[half] = std::max(bytes[half], static_cast<std::size_t>(needed));
        half = 1 - half;
    };
    if (stages_source) keep();
    for (const AxisTable& pass : passes) {
        shape[pass.axis] = result[pass.axis];
        if (&pass != &passes.back() || stages_target) keep();
    }
    return bytes;
}

std::size_t FusedPasses::scratch_bytes(const Shape& block) const {
    Shape source = block;
    for (const auto& [axis, table] : passes) source[axis] = table->longest_reach(block[axis]);
    const auto bytes = halves(source, block);
    return workspace_bytes + bytes[0] + bytes[1];
}

void FusedPasses::operator()(const Block& block) const {
    const View& x = block.views[0];
    const View& y = block.views[1];
    MemoryBox source = box_of(x);
    const MemoryBox result = box_of(y);
    std::byte* half = block.scratch + workspace_bytes;
    std::byte* other_half = half + halves(source.shape, result.shape)[0];
    const auto in_scratch = [&](const Shape& shape) {
        std::swap(half, other_half);
        return MemoryBox{other_half, shape, dense_strides(shape)};
    };

    if (stages_source) {
        source = in_scratch(source.shape);
        read_converted(x, source, dtype);
    }
    for (const AxisTable& pass : passes) {
        Shape shape = source.shape;
        shape[pass.axis] = result.shape[pass.axis];
        MemoryBox target = &pass != &passes.back() || stages_target ? in_scratch(shape) : result;
        // A pass along lanes is bound by arithmetic, and the others by memory.
        const Lookahead later = passes.size() == 1                   ? Lookahead()
                                : &pass == &passes.back() || streams ? Lookahead::after(x)
                                                                     : Lookahead::at(y);
        run_pass({*pass.table, pass.axis == lane_axis ? lane_table.get() : nullptr, pass.axis, x.origin[pass.axis],
                  block.ranges[pass.axis], dtype, streams && target.data == result.data, later},
                 source, target, {block.scratch, workspace_bytes});
        source = std::move(target);
    }
    if (stages_target) write_converted(source, dtype, y, rounding);
}

}  // namespace tilegrad::detail
