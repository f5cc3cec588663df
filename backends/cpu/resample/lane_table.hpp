#pragma once

#include <memory>
#include <vector>

#include "tilegrad/backends/cpu/resample/kernels.hpp"

namespace tilegrad::detail {

class TapTable;

/// A tap table laid out for vectors that run along a whole narrow line, with one output element in each lane.
///
/// A vector of outputs takes a few steps. Each loads one vector of inputs and permutes it, so that as many lanes as
/// possible get their next tap. That beats transposing unless the axis shrinks a lot.
class LaneTable {
public:
    /// For lines with `width` elements of `element_bytes` (4 or 8) at each position.
    LaneTable(const TapTable& table, std::int64_t width, std::int64_t element_bytes);

    bool is_for(std::int64_t width, std::int64_t element_bytes) const {
        return width == width_ && element_bytes == element_bytes_;
    }
    /// False where the line is too short, or the steps are too many. Then the table is empty.
    bool is_worthwhile() const { return !steps_.empty(); }
    LaneSteps steps() const;

private:
    template <class Real, class Integer>
    bool add_steps(const TapTable& table);

    std::int64_t width_;
    std::int64_t element_bytes_;
    std::int64_t line_bytes_ = 0;
    std::vector<std::int32_t> starts_{0};
    std::vector<LaneSteps::Step> steps_;
    struct alignas(64) CacheLine {
        std::byte bytes[64];
    };
    std::vector<CacheLine> vectors_;
};

/// `table` for vectors along narrow lines, or null if that does not pay. The last one is kept.
std::shared_ptr<const LaneTable> lane_table_of(const TapTable& table, std::int64_t width,
                                               std::int64_t element_bytes);

}  // namespace tilegrad::detail
