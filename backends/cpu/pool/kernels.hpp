// The ways in which Pool calls run. Each writes its last tensors.
//
// Most windows are swept: see sweep.hpp. Those too large for the smallest tile are folded in stages, source after
// source, which gives the same bits wherever the stages are cut.
#pragma once

#include "tilegrad/framework/primitives/call.hpp"

namespace tilegrad::detail {

/// Calls `visitor.template operator()<T>()` with float or double.
template <class Visitor>
decltype(auto) visit_pooling_dtype(DType dtype, const Visitor& visitor) {
    return dtype == DType::Float32 ? visitor.template operator()<float>() : visitor.template operator()<double>();
}

/// Whether a `pass` of means or maxima in `dtype` can be swept.
bool can_sweep(const PoolGeometry& pooling, PoolPass pass, DType dtype);
/// Such a pass. `taps` is an undefined tensor unless it asks for them.
void sweep_windows(const PoolGeometry& pooling, PoolPass pass, const Tensor& x, const Tensor& y,
                   const Tensor& taps);

/// The mean of each window, swept or in stages.
void window_means(const PoolGeometry& pooling, const Tensor& x, const Tensor& y);
/// The transpose of `window_means`.
void spread_means(const PoolGeometry& pooling, const Tensor& dy, const Tensor& dx);

/// Adds each element of `dy` to zeros, at its winner: a tap number or a position.
void route_to_winners(const PoolGeometry& pooling, const Tensor& dy, const Tensor& winners, const Tensor& dx);
/// Turns tap numbers into positions in the plane.
void tap_positions(const PoolGeometry& pooling, const Tensor& taps, const Tensor& positions);
/// One block of `route_to_winners` for tap numbers, by scattering.
void scatter_to_taps(const PoolGeometry& pooling, const Block& block);
/// Its bytes of scratch, for rows of `dy` with this many elements.
std::size_t scatter_scratch(std::int64_t row_length);

/// Whether the windows are small and lie side by side, as `spread_disjoint` needs.
bool has_disjoint_windows(const PoolGeometry& pooling);
/// `spread_means`, or with `taps` `route_to_winners`.
void spread_disjoint(const PoolGeometry& pooling, const Tensor& dy, const Tensor& taps, const Tensor& dx);

/// `window_means` or `spread_means` for windows of any size.
void staged_means(const PoolGeometry& pooling, Direction direction, const Tensor& source, const Tensor& target);
/// The maxima of windows of any size, and their positions.
void staged_maxima(const PoolGeometry& pooling, const Tensor& x, const Tensor& y, const Tensor& positions);

/// `window_means` for one window over each whole plane.
void plane_means(const PoolGeometry& pooling, const Tensor& x, const Tensor& y);
/// `spread_means` for one window over each whole plane.
void fill_planes(const PoolGeometry& pooling, const Tensor& dy, const Tensor& dx);

}  // namespace tilegrad::detail
