// Turns the tap numbers of maxima back into places.
#include <algorithm>

#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/pool/kernels.hpp"
#include "tilegrad/ops/pool/sweep.hpp"

namespace tilegrad::detail {
namespace {

using TapTable = std::array<std::int64_t, max_tagged_taps>;
using Strides = std::array<std::int64_t, 3>;

/// How far each tap lies from the start of its window, when the spatial axes have `strides`.
TapTable tap_offsets(const Pooling& pooling, const Strides& strides) {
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

/// Adds to a block of inputs what the windows over it send there. The windows come in row-major order for any
/// block.
template <class T>
class Scatter {
public:
    Scatter(const Pooling& pooling, const Block& block)
        : axes_(pooling.axes),
          dy_(block.views[0]),
          dx_(block.views[1]),
          taps_(block.views[2].data<std::uint8_t>()),
          column_starts_(reinterpret_cast<std::int64_t*>(block.scratch)),
          offsets_(tap_offsets(pooling, {dx_.strides[1], dx_.strides[2], dx_.strides[3]})),
          steps_{tap_offsets(pooling, {1, 0, 0}), tap_offsets(pooling, {0, 1, 0}),
                 tap_offsets(pooling, {0, 0, 1})} {
        for (std::int64_t column = 0; column < dy_.shape[3]; ++column) column_starts_[column] = start(2, column);
    }

    void run() const {
        for (std::int64_t plane = 0; plane < dx_.shape[0]; ++plane) {
            T* const target = dx_.data<T>() + plane * dx_.strides[0];
            clear(target, 1);
            for (std::int64_t slice = 0; slice < dy_.shape[1]; ++slice) {
                for (std::int64_t row = 0; row < dy_.shape[2]; ++row) {
                    const std::int64_t source =
                        plane * dy_.strides[0] + slice * dy_.strides[1] + row * dy_.strides[2];
                    if (stays_inside(0, slice) && stays_inside(1, row) && dx_.shape[3] == axes_[2].input) {
                        add_row<false>(source, target, start(0, slice), start(1, row));
                    } else {
                        add_row<true>(source, target, start(0, slice), start(1, row));
                    }
                }
            }
        }
    }

private:
    /// Where a window of the source box starts, counted from the start of the block.
    std::int64_t start(int axis, std::int64_t window) const {
        return axes_[axis].start(dy_.origin[axis + 1] + window) - dx_.origin[axis + 1];
    }
    bool holds(int axis, std::int64_t position) const { return position >= 0 && position < dx_.shape[axis + 1]; }
    bool stays_inside(int axis, std::int64_t window) const {
        const std::int64_t first = start(axis, window);
        return dx_.shape[axis + 1] == axes_[axis].input ||
               (holds(axis, first) && holds(axis, first + axes_[axis].extent() - 1));
    }

    void clear(T* target, int axis) const {
        std::int64_t run = 1;
        int outer = 4;
        while (outer >= axis && (dx_.strides[outer] == run || dx_.shape[outer] == 1)) run *= dx_.shape[outer--];
        if (outer < axis) {
            std::fill_n(target, run, 0);
            return;
        }
        for (std::int64_t i = 0; i < dx_.shape[axis]; ++i) clear(target + i * dx_.strides[axis], axis + 1);
    }

    template <bool Checked>
    void add_row(std::int64_t source, T* target, std::int64_t slice, std::int64_t row) const {
        const T* const values = dy_.data<T>() + source;
        const std::uint8_t* const taps = taps_ + source;
        const std::int64_t corner = slice * dx_.strides[1] + row * dx_.strides[2];
        const auto add = [&](std::int64_t element, std::int64_t column, std::int64_t window) {
            const std::uint8_t tap = taps[element];
            if (Checked && !(holds(0, slice + steps_[0][tap]) && holds(1, row + steps_[1][tap]) &&
                             holds(2, column_starts_[column] + steps_[2][tap]))) {
                return;
            }
            target[corner + window + offsets_[tap]] += values[element];
        };
        if (dx_.strides[3] == 1 && dy_.strides[3] == 1) {
            for (std::int64_t column = 0; column < dy_.shape[3]; ++column)
                add(column, column, column_starts_[column]);
            return;
        }
        for (std::int64_t column = 0; column < dy_.shape[3]; ++column) {
            for (std::int64_t channel = 0; channel < dy_.shape[4]; ++channel) {
                add(column * dy_.strides[3] + channel, column, column_starts_[column] * dx_.strides[3] + channel);
            }
        }
    }

    const std::array<PoolAxis, 3>& axes_;
    const View& dy_;
    const View& dx_;
    const std::uint8_t* taps_;
    std::int64_t* column_starts_;
    TapTable offsets_;
    TapTable steps_[3];  ///< The positions from the start of a window to each tap, along each axis.
};

void list_positions(const Pooling& pooling, const Block& block) {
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

void scatter_to_taps(const Pooling& pooling, const Block& block) {
    visit_pooling_dtype(block.views[0].dtype, [&]<class T> { Scatter<T>(pooling, block).run(); });
}

Tensor winner_positions(const Pooling& pooling, const Tensor& winners) {
    if (winners.dtype() == DType::Int64) return winners;
    Tensor positions = new_tensor(pooling.op, winners.shape(), DType::Int64, pooling.layout);
    const Tensor from = by_axes(winners, pooling.layout);
    const Tensor to = by_axes(positions, pooling.layout);
    const Shape& shape = to.shape();
    launch({.name = pooling.op,
            .space = {{shape[0]}, {shape[1]}, {shape[2]}, {shape[3]}, {shape[4], shape[4]}},
            .operands = {reads(from), writes(to)},
            .cost = 3},
           [=](const Block& block) { list_positions(pooling, block); });
    return positions;
}

}  // namespace tilegrad::detail
