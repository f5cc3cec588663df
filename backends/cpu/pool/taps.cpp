// Turns the tap numbers of maxima back into places.
#include <algorithm>

#include "tilegrad/backends/cpu/pool/blocks.hpp"
#include "tilegrad/backends/cpu/pool/kernels.hpp"
#include "tilegrad/backends/cpu/tiles/lookahead.hpp"

namespace tilegrad::detail {
namespace {

using TapTable = std::array<std::int64_t, max_tagged_taps>;
using Strides = std::array<std::int64_t, 3>;

/// How far each tap lies from the start of its window, when the spatial axes have `strides`.
TapTable tap_offsets(const PoolGeometry& pooling, const Strides& strides) {
    TapTable offsets;
    offsets[0] = 0;
    std::int64_t known = 1;
    for (int axis = 2; axis >= 0; --axis) {
        const PoolAxis& windows = pooling.axes[axis];
        for (std::int64_t tap = known; tap < known * windows.kernel; ++tap) {
            offsets[tap] = offsets[tap - known] + windows.dilation * strides[axis];
        }
        known *= windows.kernel;
    }
    return offsets;
}

/// Where the window of one element of a row starts, counted from the start of the block.
struct WindowStart {
    std::int32_t column;
    std::int32_t offset;
};

/// Adds to a block of inputs what the windows over it send there. The windows come in row-major order for any
/// block.
template <class T>
class Scatter {
public:
    Scatter(const PoolGeometry& pooling, const Block& block)
        : axes_(pooling.axes),
          dy_(block.views[0]),
          dx_(block.views[1]),
          taps_(block.views[2].data<std::uint8_t>()),
          starts_(reinterpret_cast<WindowStart*>(block.scratch), dy_.shape[3] * dy_.shape[4]),
          offsets_(tap_offsets(pooling, {dx_.strides[1], dx_.strides[2], dx_.shape[4]})),
          steps_{tap_offsets(pooling, {1, 0, 0}), tap_offsets(pooling, {0, 1, 0}),
                 tap_offsets(pooling, {0, 0, 1})} {
        const auto channels = static_cast<std::int32_t>(dy_.shape[4]);
        for (std::int64_t i = 0; i < dy_.shape[3]; ++i) {
            const auto column = static_cast<std::int32_t>(start(2, i));
            for (std::int32_t c = 0; c < channels; ++c) starts_[i * channels + c] = {column, column * channels + c};
        }
    }

    /// Neighbouring windows often share a winner, so that one addition waits for the other. Other planes fill the
    /// gap.
    void run() {
        constexpr int together = 4;
        std::int64_t plane = 0;
        for (; plane + together <= dx_.shape[0]; plane += together) add_planes<together>(plane);
        for (; plane < dx_.shape[0]; ++plane) add_planes<1>(plane);
    }

private:
    /// Where a window of the source box starts, counted from the start of the block.
    std::int64_t start(int axis, std::int64_t window) const {
        return axes_[axis].start(dy_.origin[axis + 1] + window) - dx_.origin[axis + 1];
    }
    int holds(int axis, std::int64_t position) const {
        return static_cast<std::uint64_t>(position) < static_cast<std::uint64_t>(dx_.shape[axis + 1]);
    }
    bool stays_inside(int axis, std::int64_t window) const {
        const std::int64_t first = start(axis, window);
        return dx_.shape[axis + 1] == axes_[axis].input ||
               (holds(axis, first) && holds(axis, first + axes_[axis].extent() - 1));
    }

    template <int Planes>
    void add_planes(std::int64_t plane) {
        T* const target = dx_.data<T>() + plane * dx_.strides[0];
        for (int i = 0; i < Planes; ++i) clear_box(dx_, target + i * dx_.strides[0], 1);
        for (std::int64_t slice = 0; slice < dy_.shape[1]; ++slice) {
            for (std::int64_t row = 0; row < dy_.shape[2]; ++row) {
                const std::int64_t source = plane * dy_.strides[0] + slice * dy_.strides[1] + row * dy_.strides[2];
                later_.fetch(Planes * std::ssize(starts_) / 4);
                if (stays_inside(0, slice) && stays_inside(1, row) && dx_.shape[3] == axes_[2].input) {
                    add_row<Planes, false>(source, target, start(0, slice), start(1, row));
                } else {
                    add_row<Planes, true>(source, target, start(0, slice), start(1, row));
                }
            }
        }
    }

    template <int Planes, bool Checked>
    [[gnu::noinline]] void add_row(std::int64_t source, T* target, std::int64_t slice, std::int64_t row) const {
        const std::int64_t corner = slice * dx_.strides[1] + row * dx_.strides[2];
        const std::int64_t source_plane = dy_.strides[0];
        const std::int64_t target_plane = dx_.strides[0];
        const T* values = dy_.data<T>() + source;
        const std::uint8_t* taps = taps_ + source;
        // Winners in other blocks come at random, so they go to a dummy: a branch would be mispredicted.
        T dummy = 0;
        T* const choices[] = {&dummy, target};
        for (const WindowStart window : starts_) {
#pragma GCC unroll 4
            for (int i = 0; i < Planes; ++i) {
                const std::uint8_t tap = taps[i * source_plane];
                const int inside = !Checked || (holds(0, slice + steps_[0][tap]) & holds(1, row + steps_[1][tap]) &
                                                holds(2, window.column + steps_[2][tap]));
                choices[inside][inside * (corner + window.offset + i * target_plane + offsets_[tap])] +=
                    values[i * source_plane];
            }
            ++values;
            ++taps;
        }
    }

    const std::array<PoolAxis, 3>& axes_;
    const View& dy_;
    const View& dx_;
    const std::uint8_t* taps_;
    std::span<WindowStart> starts_;
    TapTable offsets_;
    TapTable steps_[3];  ///< The positions from the start of a window to each tap, along each axis.
    Lookahead later_ = Lookahead::after(dx_);
};

void list_positions(const PoolGeometry& pooling, const Block& block) {
    const auto& [depth, height, width] = pooling.axes;
    const TapTable offsets = tap_offsets(pooling, {height.input * width.input, width.input, 1});
    const Range* const ranges = block.ranges;
    const std::int64_t channels = ranges[4].size();
    for (auto plane = ranges[0].begin; plane < ranges[0].end; ++plane) {
        for (auto slice = ranges[1].begin; slice < ranges[1].end; ++slice) {
            for (auto row = ranges[2].begin; row < ranges[2].end; ++row) {
                const std::int64_t corner = (depth.start(slice) * height.input + height.start(row)) * width.input;
                const auto* taps =
                    &block.views[0].at<std::uint8_t>(plane, slice, row, ranges[3].begin, ranges[4].begin);
                auto* positions =
                    &block.views[1].at<std::int64_t>(plane, slice, row, ranges[3].begin, ranges[4].begin);
                for (auto column = ranges[3].begin; column < ranges[3].end; ++column) {
                    const std::int64_t start = corner + width.start(column);
                    for (std::int64_t i = 0; i < channels; ++i) *positions++ = start + offsets[*taps++];
                }
            }
        }
    }
}

}  // namespace

void scatter_to_taps(const PoolGeometry& pooling, const Block& block) {
    visit_pooling_dtype(block.views[0].dtype, [&]<class T> { Scatter<T>(pooling, block).run(); });
}

std::size_t scatter_scratch(std::int64_t row_length) { return row_length * sizeof(WindowStart); }

void tap_positions(const PoolGeometry& pooling, const Tensor& taps, const Tensor& positions) {
    const Tensor from = by_axes(taps, pooling.layout);
    const Tensor to = by_axes(positions, pooling.layout);
    const Shape& shape = to.shape();
    launch({.name = pooling.op,
            .space = {{shape[0]}, {shape[1]}, {shape[2]}, {shape[3]}, {shape[4], shape[4]}},
            .operands = {reads(from), writes(to)},
            .cost = 3},
           [=](const Block& block) { list_positions(pooling, block); });
}

}  // namespace tilegrad::detail
