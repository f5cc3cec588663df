#include "tilegrad/ops/resize/tap_cache.hpp"

#include <algorithm>
#include <list>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/process_lock.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::int64_t max_taps = 8 * max_resized_length;

TapTable table_of(const AxisRule& rule) {
    TapTable table(rule.in);
    table.reserve(rule.out, 2 * rule.out);
    Taps taps;
    for (std::int64_t position = 0; position < rule.out; ++position) {
        find_taps(rule, position, taps);
        require(table.tap_count() + std::ssize(taps) <= max_taps, "resize",
                "going from length {} to {} at scale {} takes more than {} weights", rule.in, rule.out,
                rule.scale.value(), max_taps);
        table.add_row(taps);
    }
    if (rule.fixed_point) table.round_to_fixed_point();
    return table;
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
        std::list<Entry> dropped;  // Freeing a table's tensors takes other locks, so it comes after this one.
        const ProcessLock<TableCache> lock;
        entries_.push_front({key, table});
        bytes_ += table->bytes();
        while (entries_.size() > max_entries || bytes_ > max_bytes) {
            bytes_ -= entries_.back().table->bytes();
            dropped.splice(dropped.end(), entries_, std::prev(entries_.end()));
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

std::shared_ptr<const TapTable> tap_table(const AxisRule& rule, bool transposed, DType dtype) {
    // Never destroyed: another thread, or the destructor of a static, may resize while the program exits.
    static TableCache& cache = *new TableCache;
    const TableKey key{rule, transposed, dtype};
    if (auto kept = cache.find(key)) return kept;
    auto table = (transposed ? table_of(rule).transposed() : table_of(rule)).finished(dtype);
    cache.add(key, table);
    return table;
}

}  // namespace tilegrad::detail
