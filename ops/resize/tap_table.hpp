#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/ops/resize/axis_rule.hpp"
#include "tilegrad/ops/resize/lane_table.hpp"

namespace tilegrad::detail {

/// The longest axis that can be resized. Its table takes a few GiB, and its taps can be counted in 32 bits.
inline constexpr std::int64_t max_resized_length = std::int64_t{1} << 27;

/// No output of a table from `tap_table` reaches over more inputs than this, so that it fits any tile.
inline constexpr std::int64_t max_tap_window = 256;

/// A sparse matrix that maps one axis to another: a row of taps for each output.
class TapTable final : public Reach::Table {
public:
    explicit TapTable(std::int64_t inputs) : inputs_(inputs) {}
    /// The table of every output of `rule`.
    explicit TapTable(const AxisRule& rule);

    /// Appends an output, whose taps come by rising index.
    void add_row(std::span<const Tap> taps);
    /// The map of the backward pass.
    TapTable transposed() const;
    /// The same map, ready for sums in `dtype` (float32 or float64). If its windows are long it is a chain: they
    /// are cut in parts, and the next table adds the parts.
    std::shared_ptr<const TapTable> finished(DType dtype) &&;

    std::int64_t inputs() const { return inputs_; }
    std::int64_t outputs() const { return static_cast<std::int64_t>(starts_.size()) - 1; }
    std::int64_t tap_count() const { return starts_.back(); }
    /// Whether every output is zero or a copy of one input.
    bool only_moves() const { return only_moves_; }
    bool is_identity() const { return only_moves_ && diagonal_ && inputs_ == outputs() && !next_; }
    /// The outputs from the first to the last that has a tap.
    Range covered() const;
    /// The table to apply after this one, if this is part of a chain.
    const std::shared_ptr<const TapTable>& next() const { return next_; }
    /// The most memory that the whole chain takes.
    std::size_t bytes() const;

    /// The inputs that the outputs in `piece` read. It is empty if they have no taps.
    Range reach(Range piece) const override;
    /// At least the size of `reach` for any piece of `length` outputs.
    std::int64_t longest_reach(std::int64_t length) const;

    /// What kernels do with this table.
    TapArithmetic arithmetic() const;
    /// The table as kernels read it.
    TapRows rows() const;
    double weight(std::int64_t tap) const { return weights_.empty() ? single_weights_[tap] : weights_[tap]; }
    /// This table for vectors along narrow lines, or null if that does not pay. The last one is kept.
    std::shared_ptr<const LaneTable> lane_table(std::int64_t width, std::int64_t element_bytes) const;

private:
    static constexpr std::int64_t group_size = 16;

    void round_to_fixed_point();
    /// The table of the windows' parts, and that of their sums.
    std::pair<TapTable, TapTable> in_parts() const;
    /// `range`, widened to hold the taps of one output.
    Range with_row(Range range, std::int64_t row) const;

    std::int64_t inputs_;
    std::vector<std::int32_t> starts_{0};
    std::vector<std::int32_t> indices_;
    std::vector<double> weights_;
    std::vector<float> single_weights_;  ///< Takes the place of `weights_` in a table for float32.
    std::vector<Range> group_reaches_;  ///< Of each `group_size` outputs, so that long pieces are quick to ask for.
    std::int64_t widest_row_ = 0;
    bool only_moves_ = true;
    bool diagonal_ = true;
    std::shared_ptr<const TapTable> next_;
    mutable std::shared_ptr<const LaneTable> lane_table_;
};

/// The finished table of `rule` or of its transpose. Recent ones come from a cache.
std::shared_ptr<const TapTable> tap_table(const AxisRule& rule, bool transposed, DType dtype);

}  // namespace tilegrad::detail
