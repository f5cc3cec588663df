// The kernels under the pooling ops. Their tensors are float32 or float64, and contiguous in the pooling's layout.
//
// Most windows are swept: see sweep.hpp. Those too large for the smallest tile are folded in stages, source after
// source, which gives the same bits wherever the stages are cut.
#pragma once

#include "tilegrad/ops/pool/geometry.hpp"

namespace tilegrad::detail {

/// The mean of each window.
Tensor window_means(const Pooling& pooling, const Tensor& x);
/// The transpose of `window_means`.
Tensor spread_means(const Pooling& pooling, const Tensor& dy);

/// Maxima, and if wanted where they lie: as uint8 tap numbers, or as int64 positions in the plane.
struct Maxima {
    Tensor values;
    Tensor winners;
};
/// The maximum of each window. One without data gives -inf at position -1.
Maxima window_maxima(const Pooling& pooling, const Tensor& x, bool with_winners);
/// Adds each element of `dy` to zeros of the input's shape, at its winner.
Tensor route_to_winners(const Pooling& pooling, const Tensor& dy, const Tensor& winners);
/// `winners` as int64 positions in the plane.
Tensor winner_positions(const Pooling& pooling, const Tensor& winners);
/// One block of `route_to_winners` for tap numbers, by scattering.
void scatter_to_taps(const Pooling& pooling, const Block& block);
/// Its bytes of scratch, for rows of `dy` with this many elements.
std::size_t scatter_scratch(std::int64_t row_length);

/// Whether the windows are small and lie side by side, as `spread_disjoint` needs.
bool has_disjoint_windows(const Pooling& pooling);
/// `spread_means`, or with `taps` `route_to_winners`.
Tensor spread_disjoint(const Pooling& pooling, const Tensor& dy, const Tensor& taps);

/// `window_means` or `spread_means` for windows of any size.
Tensor staged_means(const Pooling& pooling, Direction direction, const Tensor& source);
/// `window_maxima` for windows of any size.
Maxima staged_maxima(const Pooling& pooling, const Tensor& x);

/// `window_means` for one window over each whole plane.
Tensor plane_means(const Pooling& pooling, const Tensor& x);
/// `spread_means` for one window over each whole plane.
Tensor fill_planes(const Pooling& pooling, const Tensor& dy);

}  // namespace tilegrad::detail
