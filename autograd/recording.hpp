// The tape itself: a flat list of ops, which the nested Tape objects of one thread share.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "tilegrad/autograd/arena.hpp"
#include "tilegrad/autograd/inspect.hpp"
#include "tilegrad/autograd/op.hpp"
#include "tilegrad/framework/record/call_site.hpp"

namespace tilegrad::detail {

class SavedIndex;
class WriteLog;

/// Empties a handle, without the look for a trace that an assignment takes.
inline void drop(Tensor& x) noexcept { const Tensor last = std::move(x); }

/// A tensor whose gradient can be asked for. It keeps what rules need to know, not the data.
struct Slot {
    enum class Origin : std::uint8_t {
        Op,        ///< An entry of this recording made it.
        Outside,   ///< A leaf, or the result of an op on a tape that is paused.
        Released,  ///< Its entry was freed by an earlier pass.
    };

    std::size_t index;
    std::size_t entry;           ///< The position of the entry that made it, if one did.
    std::size_t earliest_entry;  ///< No entry before this position leads to it.
    Origin origin;
    DType dtype;
    Layout layout;
    std::uint32_t epoch;  ///< Tells it from the slots that had its index before.
    Shape shape;
    Tensor source;  ///< The tensor itself, if it came from outside or requires a gradient.
};

/// One input or output of an entry.
struct Link {
    Slot* slot;  ///< Null if no gradient flows here.
    Tensor saved;
    std::uint32_t version;
    bool hashed;  ///< A mutable view was open on it, so only its content can tell of a write.
    std::size_t hash;

    /// Whether the saved tensor was written since the op ran.
    bool is_stale() const { return saved.body().storage->version != version || (hashed && content_hash() != hash); }
    std::size_t content_hash() const;
};

/// One call of an op.
struct Entry {
    const OpType* type;
    void* op;  ///< Null once a pass has freed the entry.
    std::span<Link> inputs;
    std::span<Link> outputs;
    std::optional<Cut::Cause> cut;  ///< Why an input counts as a constant, if the user may not know that it does.
    const std::string* layer = call_site.layer;

    bool is_released() const { return op == nullptr; }
    std::string_view name() const { return type->name(op); }
};

/// A hook on the gradient of a tensor. A leaf's slot comes and goes with the passes, so the hook holds the leaf.
struct Hook {
    Tensor leaf;
    GradientHook call;
};

/// The address of the slot if an entry made the tensor, or else that of its body, and then the hook's number.
/// Numbers count up in the order in which hooks are given.
using HookKey = std::pair<const void*, std::size_t>;
using Hooks = std::map<HookKey, Hook>;

/// The entries and slots that a thread's tapes have gathered.
class Recording {
public:
    Recording();
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;
    ~Recording();

    /// Adds `tape` to the active recording, or to a new one that becomes active.
    static Recording* join(Tape& tape);
    /// Takes `tape` off. The recording ends with its last tape, and may then be gone.
    void leave(Tape& tape) noexcept;
    /// The recording of this thread with `id`, if it has not ended.
    static Recording* find(std::uint64_t id) noexcept;

    /// The recording that `tape` is on, and the position of its first entry.
    static std::pair<const Recording&, std::size_t> extent_of(const Tape& tape) {
        return {*tape.recording_, tape.first_entry_};
    }

    std::uint64_t id() const { return id_; }
    const std::vector<Entry*>& entries() const { return entries_; }
    const std::vector<Slot*>& slots() const { return slots_; }

    /// Records the writes that have changed `x`. The functions below know only of those that are recorded.
    void catch_up(const Tensor& x);
    /// Whether gradients flow to `x`.
    bool tracks(const Tensor& x) const;
    /// The slot of `x`, made if need be, or null if no gradient flows to it.
    Slot* slot_of(const Tensor& x);
    /// The slot of `x` if one of this recording's entries made it.
    Slot* made_slot(const Tensor& x) const { return made_slot(x.body().mark); }
    Slot* made_slot(const TapeMark& mark) const;
    /// The slot of `x`, or null if no entry has made or used it.
    const Slot* known_slot(const Tensor& x) const;
    /// Whether an entry made `x`, and a pass has freed it.
    bool has_released(const Tensor& x) const;

    /// Adds an entry for `call` if gradients flow through it.
    void record(const OpCall& call) { watches_inputs_ ? catch_up_and_record(call) : add_entry(call); }
    /// The same, without catching up on the inputs.
    void record_as_is(const OpCall& call);

    /// The log of writes, made if need be.
    WriteLog& writes();
    /// The index of saved tensors, made if need be.
    SavedIndex& saved();
    /// Whether the log has a write to the storage of `x`.
    bool has_written(const Tensor& x) const;
    /// Whether `x` is, or is a view of, a tensor whose gradient comes from outside, such as a leaf.
    bool is_source_data(const Tensor& x) const;
    /// Whether the tensor that `link` saved still has its values.
    bool is_intact(const Link& link) const;

    /// `x` depends on a leaf in a way that this recording has not seen, so later ops take it for a constant.
    void note_cut(const Tensor& x, Cut::Cause cause);
    /// Whether `x` is such a tensor, or was computed from one.
    bool is_cut(const Tensor& x) const { return x.body().cut.recording == id_ && !tracks(x); }
    /// Whether some entry has a `cut`.
    bool has_cuts() const { return has_cuts_; }
    /// Calls `check` before the next op or pass, when the temporaries of the running statement are gone.
    void defer(std::function<void()> check);

    /// Whether a tape that is older than `tape` shares the recording.
    bool has_outer(const Tape& tape) const { return tapes_.front() != &tape; }
    bool has_nested_tapes() const { return tapes_.size() > 1; }
    /// Whether one of the tapes allows several passes.
    bool is_kept() const;
    /// Frees the op and the saved tensors of `entry`.
    void release(Entry& entry) noexcept;
    /// Frees the entries that depend on freed ones, and takes the freed ones off the end. No entry before
    /// `first_freed` has been freed since the last sweep.
    void sweep(std::size_t first_freed) noexcept;

    void add_hook(const Tensor& x, GradientHook call);
    bool has_hooks() const { return !hooks_.empty() || !ended_hooks_.empty(); }
    /// The hooks at `address` for a pass of the tape whose own hooks begin at number `first_hook`.
    std::vector<const Hooks::value_type*> hooks_for(const void* address, std::size_t first_hook) const;

    int running_passes = 0;

private:
    void add_entry(const OpCall& call);
    void catch_up_and_record(const OpCall& call);
    Slot* add_slot(const Tensor& x, Slot::Origin origin, std::size_t earliest_entry);
    Slot* source_slot(const Tensor& x);
    /// Drops the entries from `entry_count` on, which are all freed, and the slots that came with them.
    void truncate(std::size_t entry_count) noexcept;
    /// A recording of this thread that has no tape, made if need be.
    static Recording& idle();
    /// Deletes this thread's idle recordings, and leaves the others to their tapes.
    static void end_thread() noexcept;
    void unlink_and_delete() noexcept;

    std::uint64_t id_ = 0;
    std::uint32_t epoch_ = 0;    ///< Goes up whenever slots are dropped.
    Recording* next_ = nullptr;  ///< In its thread's list.
    /// Its thread's `active_recording`, or null if that thread has ended.
    Recording** home_ = nullptr;
    std::size_t live_entries_ = 0;
    std::size_t swept_entries_ = 0;  ///< How many entries the last sweep left.
    std::size_t hooks_given_ = 0;
    /// There are writes, cuts, a deferred check or a trace. Without them, an op's inputs need no second look.
    bool watches_inputs_ = false;
    bool has_cuts_ = false;
    bool has_paused_sources_ = false;  ///< A tensor from outside is no leaf, but a result of a paused tape.
    std::function<void()> deferred_;
    std::unique_ptr<WriteLog> writes_;
    std::unique_ptr<SavedIndex> saved_;
    Arena arena_;
    std::vector<Entry*> entries_;
    std::vector<Slot*> slots_;
    /// Leaves carry no mark, since other threads' tapes may use them too.
    std::unordered_map<const TensorBody*, Slot*> sources_;
    std::array<Slot*, 16> recent_sources_{};  ///< Spares a leaf that is used again and again the hash table.
    Hooks hooks_;
    /// Those of inner tapes that have ended. Only the tapes around them run these, so the steps of a loop do not
    /// repeat each other's hooks.
    Hooks ended_hooks_;
    std::vector<HookKey> inner_hooks_;  ///< Those of `hooks_` that inner tapes were given, in order.
    std::vector<Tape*> tapes_;
};

}  // namespace tilegrad::detail
