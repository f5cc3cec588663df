// The two passes over memory that batch and group normalization take, forward and backward alike: one sums each
// channel, the other maps each element by its channel's coefficients.
//
// The space is (sets, outer, channels, inner). A set has statistics of its own: the whole batch, or one sample.
// Channels-last tensors have inner = 1, and there the vectors run along the channels.
#pragma once

#include "tilegrad/framework/device/block.hpp"

namespace tilegrad::detail {

/// The rows of a tensor of coefficients, which has shape (coefficient_rows, sets, channels). The unit is a power of
/// two that keeps deviations and their factors in range.
enum Coefficient { unit_row, center_row, scale_row, shift_row, slope_row, coefficient_rows };

template <class T>
struct ChannelKernels {
    using Run = void (*)(const Block& block);

    /// x, no dy, centers (sets, channels); float64 sums (2, sets, channels) of d and d * d, where d = x - center.
    Run sum_forward;
    /// As `sum_forward`, with dy: the sums of dy and dy * d, to which a dy of 0 adds nothing.
    Run sum_backward;
    /// x, no dy, coefficients; y = d * scale + shift, where d = x * unit - center.
    Run map_forward;
    /// As `map_forward`, with dy: dx = dy * scale + d * slope + shift. A slope of 0 leaves x out.
    Run map_backward;
};

}  // namespace tilegrad::detail
