#pragma once

#include <array>
#include <memory>
#include <vector>

#include "tilegrad/backends/cpu/resample/lane_table.hpp"
#include "tilegrad/framework/primitives/resample.hpp"

namespace tilegrad::detail {

/// The kernel of one launch: passes over distinct axes, which a block runs from one half of its scratch to the
/// other.
///
/// Its operands are the source and the target. Their axes lie in order, the outermost first.
struct FusedPasses {
    std::vector<AxisTable> passes;
    int lane_axis;
    std::shared_ptr<const LaneTable> lane_table;  ///< For the pass over `lane_axis`, or null.
    DType dtype;                                  ///< That the passes work in.
    bool stages_source;  ///< The source is first copied to the scratch, for its dtype or its gaps.
    bool stages_target;  ///< The last pass writes to the scratch, and the result is converted from there.
    bool streams;        ///< The target is written with non-temporal stores.
    ByteRounding rounding;
    std::size_t workspace_bytes;

    /// The scratch for any block with these lengths.
    std::size_t scratch_bytes(const Shape& block) const;
    /// The bytes of the two halves, for a block that has these lengths on the way in and on the way out.
    std::array<std::size_t, 2> halves(Shape shape, const Shape& result) const;

    void operator()(const Block& block) const;
};

/// The elements of a box.
inline std::int64_t volume(const Shape& shape) {
    std::int64_t count = 1;
    for (const std::int64_t length : shape) count *= length;
    return count;
}

}  // namespace tilegrad::detail
