#include "tilegrad/ops/resize/tap_table.hpp"

#include <algorithm>
#include <list>
#include <numeric>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/process_lock.hpp"
#include "tilegrad/framework/simd/dispatch.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::int64_t max_taps = 8 * max_resized_length;

Range joined(Range a, Range b) {
    if (a.size() == 0) return b;
    return b.size() == 0 ? a : Range{std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

struct TableKey {
    AxisRule rule;
    bool transposed;
    DType dtype;

    bool operator==(const TableKey&) const = default;
};

/// The tables used last, within a limit on their number and their bytes.
class TableCache {
public:
    std::shared_ptr<const TapTable> find(const TableKey& key) {
        const ProcessLock<TableCache> lock;
        const auto entry = std::ranges::find(entries_, key, &Entry::key);
        if (entry == entries_.end()) return nullptr;
        entries_.splice(entries_.begin(), entries_, entry);
        return entry->table;
    }

    void add(const TableKey& key, const std::shared_ptr<const TapTable>& table) {
        if (table->bytes() > max_bytes) return;
        const ProcessLock<TableCache> lock;
        entries_.push_front({key, table});
        bytes_ += table->bytes();
        while (entries_.size() > max_entries || bytes_ > max_bytes) {
            bytes_ -= entries_.back().table->bytes();
            entries_.pop_back();
        }
    }

private:
    static constexpr std::size_t max_entries = 128;
    static constexpr std::size_t max_bytes = std::size_t{64} << 20U;

    struct Entry {
        TableKey key;
        std::shared_ptr<const TapTable> table;
    };

    std::list<Entry> entries_;
    std::size_t bytes_ = 0;
};

}  // namespace

TapTable::TapTable(const AxisRule& rule) : inputs_(rule.in) {
    Taps taps;
    starts_.reserve(static_cast<std::size_t>(rule.out) + 1);
    indices_.reserve(2 * rule.out);
    weights_.reserve(2 * rule.out);
    for (std::int64_t position = 0; position < rule.out; ++position) {
        find_taps(rule, position, taps);
        require(tap_count() + std::ssize(taps) <= max_taps, "resize",
                "going from length {} to {} at scale {} takes more than {} weights", rule.in, rule.out,
                rule.scale.value(), max_taps);
        add_row(taps);
    }
    if (rule.fixed_point) round_to_fixed_point();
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
    Taps sorted(indices_.size());
    for (std::int64_t row = 0; row < outputs(); ++row) {
        for (auto tap = starts_[row]; tap < starts_[row + 1]; ++tap) {
            sorted[ends[indices_[tap]]++] = {row, weights_[tap]};
        }
    }
    TapTable result(outputs());
    result.indices_.reserve(indices_.size());
    result.weights_.reserve(indices_.size());
    for (std::int64_t input = 0; input < inputs_; ++input) {
        result.add_row({sorted.begin() + (input == 0 ? 0 : ends[input - 1]), sorted.begin() + ends[input]});
    }
    return result;
}

std::pair<TapTable, TapTable> TapTable::in_parts() const {
    TapTable parts(inputs_);
    TapTable sums(0);
    Taps part;
    Taps terms;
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
           group_reaches_.capacity() * sizeof(Range) + LaneTable::max_bytes + (next_ ? next_->bytes() : 0);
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

std::shared_ptr<const LaneTable> TapTable::lane_table(std::int64_t width, std::int64_t element_bytes) const {
    const ResizeKernels& level = kernels<ResizeKernels>();
    if (width * element_bytes >= level.vector_bytes || level.lane_kernel(arithmetic(), element_bytes) == nullptr) {
        return nullptr;
    }
    const ProcessLock<LaneTable> lock;
    if (!lane_table_ || !lane_table_->is_for(width, element_bytes)) {
        lane_table_ = std::make_shared<const LaneTable>(*this, width, element_bytes);
    }
    return lane_table_->is_worthwhile() ? lane_table_ : nullptr;
}

std::shared_ptr<const TapTable> tap_table(const AxisRule& rule, bool transposed, DType dtype) {
    // Never destroyed: another thread, or the destructor of a static, may resize while the program exits.
    static TableCache& cache = *new TableCache;
    const TableKey key{rule, transposed, dtype};
    if (auto kept = cache.find(key)) return kept;
    auto table = (transposed ? TapTable(rule).transposed() : TapTable(rule)).finished(dtype);
    cache.add(key, table);
    return table;
}

}  // namespace tilegrad::detail
