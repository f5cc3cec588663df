// Writes into tensors, as a recording knows them.
//
// A write adds no entry to the recording, since it cannot find the handles that share its data. It is logged by
// storage. When an op next takes one of those handles, an `Overwrite` entry makes the handle's present values out
// of its earlier ones and of what has been written over them.
#pragma once

#include <unordered_map>
#include <vector>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/framework/region.hpp"

namespace tilegrad::detail {

struct Link;

/// Input 0 is a tensor before some writes, and input i + 1 is what write i put into its region.
struct Overwrite {
    static constexpr std::string_view name = "overwrite";
    static constexpr Saves saves = save::nothing;
    Region tensor;
    std::vector<Region> writes;

    /// Made of ops and of writes, so it stands with them, in ops/indexing/write.cpp.
    void backward(BackwardStep& step) const;
};

/// The writes of one recording. It keeps their storages alive, and lets go in batches of those that nothing
/// else holds.
class WriteLog {
public:
    explicit WriteLog(Recording& recording) : recording_(recording) {}

    /// Whether a write to the storage of `x` has been logged.
    bool covers(const Tensor& x) const { return histories_.contains(x.body().storage); }
    /// Logs the write that has just raised the version of `target`. `value` has its shape, or is an undefined
    /// tensor for a constant.
    void add(const Tensor& target, const Tensor& value);
    /// Records the writes that have changed `x` since an op last made or took it.
    void catch_up(const Tensor& x);
    /// Whether all writes since `link` was saved are logged, and went to other elements.
    bool has_left_alone(const Link& link) const;
    /// Drops what a pass has made needless.
    void sweep() noexcept;

private:
    struct Write {
        Region region;
        std::uint32_t version;  ///< Of the storage, after it.
        std::uint32_t family;
        TapeMark source;
        Cut cut;
        /// How many writes up to this one have the same shape and are evenly spaced, as in a loop over rows.
        std::size_t run_length = 1;
        std::int64_t run_step = 0;  ///< Their distance in bytes.
    };
    struct History {
        Tensor keeps_storage;
        /// No op made the data. When gradients can no longer reach what was written to it, it is a constant again.
        bool is_buffer;
        std::uint32_t freed_version = 0;  ///< That of the last write that `sweep` dropped with its source.
        std::vector<Write> writes;

        std::span<const Write> after(std::uint32_t version) const;
    };

    /// Whether one of `writes`, which follow each other in a history, may have changed `region`.
    static bool any_overlaps(std::span<const Write> writes, const Region& region);
    void drop_unused_histories() noexcept;
    void record_overwrite(const Tensor& x, const std::vector<const Write*>& writes);
    /// Whether a pass has freed the op behind `mark`, or one that it depends on.
    bool leads_to_freed_op(const TapeMark& mark);

    Recording& recording_;
    std::unordered_map<const Storage*, History> histories_;
    std::size_t used_histories_ = 0;  ///< How many the last search for unused ones left.
    std::vector<bool> dead_ends_;     ///< By slot, for the first `examined_entries_` entries.
    std::size_t examined_entries_ = 0;
};

}  // namespace tilegrad::detail
