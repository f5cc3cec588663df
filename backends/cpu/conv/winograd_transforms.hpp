// The transforms of Winograd's F(4x4, 3x3). A patch of 6x6 inputs and a kernel of 3x3 each become 36 values, whose
// 36 products give 4x4 outputs. Vectors run along the channels.
#pragma once

#include <cstdint>

#include "tilegrad/framework/device/block.hpp"

namespace tilegrad::detail {

inline constexpr std::int64_t winograd_side = 4;
inline constexpr std::int64_t winograd_points = 36;

/// A small grid of pixels, each a run of channels. Only `rows` and `columns` of it exist; the rest reads as zero.
struct PixelGrid {
    float* data;
    std::int64_t corner;  ///< The offset of cell (0, 0), which need not exist.
    std::int64_t row_step;
    std::int64_t column_step;
    Range rows;
    Range columns;
};

/// The 36 values of a grid, `step` apart, each a run of channels with room to the end of its last vector.
struct Spectrum {
    float* data;
    std::int64_t step;
};

struct WinogradTransforms {
    using Forth = void (*)(const PixelGrid& grid, const Spectrum& spectrum, std::int64_t channels);
    /// The pixels start from `bias` if there is one, or from themselves if `accumulates`.
    using Back = void (*)(const Spectrum& spectrum, const PixelGrid& grid, std::int64_t channels, const float* bias,
                          bool accumulates);
    /// For `count` grids that lie `step` apart, and whose channels are whole vectors. Those follow each other in
    /// the spectrum.
    using Sixth = void (*)(const PixelGrid& first, std::int64_t count, std::int64_t step, const Spectrum& spectrum,
                           std::int64_t channels);

    Forth from_inputs;
    Forth from_taps;
    Forth from_outputs;  ///< The transpose of `to_outputs`.
    Back to_outputs;
    Back to_taps;               ///< The transpose of `from_taps`.
    Sixth sixths_from_taps[6];  ///< Each gives six of the points of `from_taps`, in their order.
    std::int64_t lanes;
};

}  // namespace tilegrad::detail
