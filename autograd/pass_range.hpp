// The part of a recording that one pass looks at. A pass takes time in proportion to this part, however many ops
// of earlier steps the recording still holds.
#pragma once

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "tilegrad/autograd/recording.hpp"

namespace tilegrad::detail {

/// The entries from the earliest that `y` depends on to the one that made `y`, and the slots that came with them.
struct PassRange {
    /// Entries before `tape_start` belong to an outer tape, and are left out.
    PassRange(const Recording& recording, const Slot& y, std::size_t tape_start)
        : first_entry(std::max(tape_start, y.earliest_entry)), end_entry(y.entry + 1) {
        const auto slots_before = [&slots = recording.slots()](std::size_t entry) -> std::size_t {
            return std::ranges::lower_bound(slots, entry, {}, &Slot::entry) - slots.begin();
        };
        first_slot = slots_before(first_entry);
        end_slot = slots_before(end_entry);
    }

    std::size_t first_entry;
    std::size_t end_entry;
    std::size_t first_slot;
    std::size_t end_slot;
};

/// A value for each slot: in an array for those of a range, and in a hash table for others, such as older leaves.
/// References to the values stay valid.
template <class T>
class SlotMap {
public:
    explicit SlotMap(const PassRange& range) : first_(range.first_slot), inside_(range.end_slot - first_) {}

    T& operator[](const Slot& slot) {
        // An index before the range wraps around.
        const std::size_t place = slot.index - first_;
        if (place < inside_.size()) [[likely]] {
            return inside_[place];
        }
        return outside(slot);
    }

private:
    [[gnu::noinline]] T& outside(const Slot& slot) { return outside_[&slot]; }

    std::size_t first_;
    std::vector<T> inside_;
    std::unordered_map<const Slot*, T> outside_;
};

}  // namespace tilegrad::detail
