#include "tilegrad/framework/primitives/tap_table.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tilegrad/framework/shape.hpp"

namespace tilegrad::detail {
namespace {

Range joined(Range a, Range b) {
    if (a.size() == 0) return b;
    return b.size() == 0 ? a : Range{std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

}  // namespace

void TapTable::reserve(std::int64_t outputs, std::int64_t taps) {
    starts_.reserve(outputs + 1);
    indices_.reserve(taps);
    weights_.reserve(taps);
}

void TapTable::add_row(std::span<const Tap> taps) {
    const std::int64_t row = outputs();
    for (const Tap& tap : taps) {
        indices_.push_back(static_cast<std::int32_t>(tap.index));
        weights_.push_back(tap.weight);
    }
    starts_.push_back(static_cast<std::int32_t>(indices_.size()));

    only_moves_ = only_moves_ && (taps.empty() || (taps.size() == 1 && taps[0].weight == 1));
    diagonal_ = diagonal_ && taps.size() == 1 && taps[0].index == row;
    widest_row_ = std::max(widest_row_, with_row({}, row).size());
    if (row % group_size == 0) group_reaches_.emplace_back();
    group_reaches_.back() = with_row(group_reaches_.back(), row);
}

void TapTable::round_to_fixed_point() {
    if (weights_.empty()) return;
    const double largest = std::ranges::max(weights_);
    double one = 1;
    while (one < 0x1p22 && std::round(largest * one * 2) < 0x1p15) one *= 2;
    for (double& weight : weights_) weight = std::round(weight * one) / one;
}

TapTable TapTable::transposed() const {
    std::vector<std::int32_t> ends(static_cast<std::size_t>(inputs_) + 1);
    for (const std::int32_t index : indices_) ++ends[index + 1];
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    std::vector<Tap> sorted(indices_.size());
    for (std::int64_t row = 0; row < outputs(); ++row) {
        for (auto tap = starts_[row]; tap < starts_[row + 1]; ++tap) {
            sorted[ends[indices_[tap]]++] = {row, weights_[tap]};
        }
    }
    TapTable result(outputs());
    result.reserve(inputs_, tap_count());
    for (std::int64_t input = 0; input < inputs_; ++input) {
        result.add_row({sorted.begin() + (input == 0 ? 0 : ends[input - 1]), sorted.begin() + ends[input]});
    }
    return result;
}

std::pair<TapTable, TapTable> TapTable::in_parts() const {
    TapTable parts(inputs_);
    TapTable sums(0);
    std::vector<Tap> part;
    std::vector<Tap> terms;
    for (std::int64_t row = 0; row < outputs(); ++row) {
        terms.clear();
        for (auto tap = starts_[row]; tap < starts_[row + 1];) {
            part.clear();
            const std::int64_t end = indices_[tap] + max_tap_window;
            for (; tap < starts_[row + 1] && indices_[tap] < end; ++tap) {
                part.push_back({indices_[tap], weights_[tap]});
            }
            terms.push_back({parts.outputs(), 1});
            parts.add_row(part);
        }
        sums.add_row(terms);
    }
    sums.inputs_ = parts.outputs();
    return {std::move(parts), std::move(sums)};
}

std::shared_ptr<const TapTable> TapTable::finished(DType dtype) && {
    if (widest_row_ > max_tap_window) {
        auto [parts, sums] = in_parts();
        parts.next_ = std::move(sums).finished(dtype);
        return std::move(parts).finished(dtype);
    }
    if (dtype != DType::Float64) {
        single_weights_.assign(weights_.begin(), weights_.end());
        weights_.clear();
    }
    starts_.shrink_to_fit();
    indices_.shrink_to_fit();
    weights_.shrink_to_fit();
    return std::make_shared<const TapTable>(std::move(*this));
}

Range TapTable::covered() const {
    if (tap_count() == 0) return {};
    return {std::ranges::upper_bound(starts_, 0) - starts_.begin() - 1,
            std::ranges::lower_bound(starts_, starts_.back()) - starts_.begin()};
}

std::size_t TapTable::bytes() const {
    return (starts_.capacity() + indices_.capacity()) * sizeof(std::int32_t) +
           weights_.capacity() * sizeof(double) + single_weights_.capacity() * sizeof(float) +
           group_reaches_.capacity() * sizeof(Range) + max_lane_table_bytes + (next_ ? next_->bytes() : 0);
}

Range TapTable::with_row(Range range, std::int64_t row) const {
    if (starts_[row] == starts_[row + 1]) return range;
    return joined(range, {indices_[starts_[row]], indices_[starts_[row + 1] - 1] + 1});
}

Range TapTable::reach(Range piece) const {
    Range range;
    for (std::int64_t row = piece.begin; row < piece.end;) {
        if (row % group_size == 0 && std::min(row + group_size, outputs()) <= piece.end) {
            range = joined(range, group_reaches_[row / group_size]);
            row += group_size;
        } else {
            range = with_row(range, row++);
        }
    }
    return range;
}

std::int64_t TapTable::longest_reach(std::int64_t length) const {
    if (length <= 1) return widest_row_;
    // Every piece lies inside one of these slightly longer ones.
    const std::int64_t step = length >= 4 * group_size ? round_up(length / 8, group_size) : ceil_div(length, 4);
    std::int64_t longest = 0;
    for (std::int64_t begin = 0; begin == 0 || begin + length <= outputs(); begin += step) {
        longest = std::max(longest, reach({begin, std::min(begin + step - 1 + length, outputs())}).size());
    }
    return longest;
}

TapArithmetic TapTable::arithmetic() const {
    if (only_moves_) return TapArithmetic::Move;
    return weights_.empty() ? TapArithmetic::Single : TapArithmetic::Double;
}

TapRows TapTable::rows() const {
    return {starts_.data(), indices_.data(),
            weights_.empty() ? static_cast<const void*>(single_weights_.data()) : weights_.data()};
}

}  // namespace tilegrad::detail
