// What both kernels of Winograd's method share: their space of patches, and the way around the transforms.
#pragma once

#include "tilegrad/backends/cpu/conv/problem.hpp"
#include "tilegrad/backends/cpu/conv/winograd_transforms.hpp"
#include "tilegrad/backends/cpu/matmul/product.hpp"
#include "tilegrad/framework/device/launch.hpp"

namespace tilegrad::detail::winograd {

/// The axes of the iteration space. Rows and columns count patches.
enum PatchSpace : std::uint8_t { Images, Row, Column, OutChannel, InChannel };
/// A patch is 6x6 inputs, or 4x4 outputs.
enum class Side : std::uint8_t { Inputs, Outputs };

/// The time to transform one channel of one patch, in copies of one float.
inline constexpr double transform_cost = 50;

const WinogradTransforms& transforms();

/// Values whose magnitudes add up to less are so far from overflow that no transform or product gets there.
inline constexpr double least_immoderate = 1e15;
bool is_moderate(const View& box);

/// The step between the 36 matrices of `elements` each: an odd number of cache lines, so that they fall into
/// different sets.
inline std::int64_t point_step(std::int64_t elements) { return 16 * (ceil_div(elements, 16) | 1); }

/// The patches of a whole problem.
struct Patching {
    explicit Patching(const ConvProblem& problem);

    std::int64_t count() const { return images * rows * columns; }
    /// The first three axes of the space, with pieces of about `grain` patches.
    SmallVector<Axis> space(std::int64_t grain, bool summed = false) const;
    /// The box of the inputs or the outputs, whose channels follow this axis of the space.
    Box box(Side side, int channels) const;

    std::int64_t images;
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t pad_top;
    std::int64_t pad_left;
};

/// The inputs of `problem` as float32, contiguous along the channels.
Tensor float_inputs(const ConvProblem& problem);

/// The patches of one block, in row-major order.
struct Patches {
    std::int64_t count() const {
        return block.ranges[Images].size() * block.ranges[Row].size() * block.ranges[Column].size();
    }

    /// Calls `visit(i, grid)` for the `length` patches from `first` on.
    void for_each(const View& view, Side side, std::int64_t first, std::int64_t length, const auto& visit) const {
        const Range rows = block.ranges[Row];
        const Range columns = block.ranges[Column];
        const std::int64_t above = view.origin[HeightAxis] + (side == Side::Inputs ? whole.pad_top : 0);
        const std::int64_t before = view.origin[WidthAxis] + (side == Side::Inputs ? whole.pad_left : 0);
        std::int64_t column = first % columns.size();
        std::int64_t row = first / columns.size() % rows.size();
        std::int64_t image = first / columns.size() / rows.size();
        for (std::int64_t i = 0; i < length; ++i) {
            const std::int64_t top = (rows.begin + row) * winograd_side - above;
            const std::int64_t left = (columns.begin + column) * winograd_side - before;
            visit(i, PixelGrid{view.data<float>(),
                               image * view.strides[BatchAxis] + top * view.strides[HeightAxis] +
                                   left * view.strides[WidthAxis],
                               view.strides[HeightAxis],
                               view.strides[WidthAxis],
                               {-top, view.shape[HeightAxis] - top},
                               {-left, view.shape[WidthAxis] - left}});
            if (++column < columns.size()) continue;
            column = 0;
            if (++row < rows.size()) continue;
            row = 0;
            ++image;
        }
    }

    // These go window by window, for values that the transforms would spread. The block's first operands are the
    // inputs and the outputs, and in `product` those start at the first pixel of their boxes. The weights of two
    // taps lie `tap_step` apart.

    /// `a` is the inputs, `b` the weights and `c` the outputs.
    void convolve_windows(const Product& product, std::int64_t tap_step) const;
    /// `a` is the inputs, `b` the outputs and `c` the weights, which it adds to.
    void correlate_windows(const Product& product, std::int64_t tap_step, StrongZeros zeros) const;

    const Block& block;
    const Patching& whole;
};

}  // namespace tilegrad::detail::winograd
