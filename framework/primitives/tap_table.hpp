#pragma once

#include <array>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/primitives/taps.hpp"

namespace tilegrad::detail {

class LaneTable;
inline constexpr std::size_t max_lane_table_bytes = 256 << 10;

/// No output of a finished table reads a wider range of inputs than this, so that it fits any tile.
inline constexpr std::int64_t max_tap_window = 256;

/// A sparse matrix that resamples one axis. Each output has a row of taps, which are (input index, weight) pairs.
class TapTable final : public Reach::Table {
public:
    explicit TapTable(std::int64_t inputs) : inputs_(inputs) {}

    void reserve(std::int64_t outputs, std::int64_t taps);
    /// Appends an output. Its taps must be sorted by index.
    void add_row(std::span<const Tap> taps);
    /// Rounds the weights to 16-bit integers over a common power of two.
    void round_to_fixed_point();
    /// The map of the backward pass.
    TapTable transposed() const;
    /// This table, prepared for sums in `dtype` (float32 or float64). Long windows give a chain of tables: the
    /// first sums parts of each window, and the next adds those partial sums.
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

    /// The CPU back end's cached form of this table, for narrow lines.
    mutable std::shared_ptr<const LaneTable> lane_table;
    /// The GPU back end's cached form of this table: the starts and indices, and the weights.
    mutable std::array<Tensor, 2> gpu_tensors;

private:
    static constexpr std::int64_t group_size = 16;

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
};

}  // namespace tilegrad::detail
