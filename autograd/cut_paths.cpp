#include "tilegrad/autograd/cut_paths.hpp"

#include <algorithm>

#include "tilegrad/framework/warn.hpp"

namespace tilegrad::detail {
namespace {

/// By slot: whether it is in a set.
class SlotSet {
public:
    explicit SlotSet(const PassRange& range) : members_(range) {}

    bool has(const Slot& slot) { return members_[slot] != 0; }
    bool has_any(std::span<const Link> links) {
        return std::ranges::any_of(links, [this](const Link& link) { return link.slot && has(*link.slot); });
    }
    void set(const Slot& slot, bool is_member = true) { members_[slot] = is_member ? 1 : 0; }
    void add(std::span<const Link> links) {
        for (const Link& link : links) {
            if (link.slot != nullptr) set(*link.slot);
        }
    }

private:
    SlotMap<char> members_;
};

/// What the entries before `end` have computed from `inputs`, without the inputs themselves.
SlotSet computed_from(const Recording& recording, std::span<Slot* const> inputs, std::size_t end,
                      const PassRange& range) {
    SlotSet computed(range);
    std::size_t position = end;
    for (const Slot* input : inputs) {
        computed.set(*input);
        position = std::min(position, input->entry);
    }
    for (; position < end; ++position) {
        const Entry& entry = *recording.entries()[position];
        if (computed.has_any(entry.inputs)) computed.add(entry.outputs);
    }
    for (const Slot* input : inputs) computed.set(*input, false);
    return computed;
}

}  // namespace

std::string_view explain(Cut::Cause cause) {
    switch (cause) {
        case Cut::Cause::Gradient:
            return "comes from a gradient that this tape gave. To differentiate a gradient, take it with a second "
                   "Tape, made inside this one";
        case Cut::Cause::Recomputed:
            return "comes from inside recompute(), and is not its result. Make it a part of the result, or compute "
                   "it outside";
        case Cut::Cause::Freed:
            return "comes from a write whose ops an earlier pass has freed. To keep them, make the tape with "
                   "Tape({.keep = true})";
        case Cut::Cause::UnrecordedWrite: break;
    }
    return "comes from a tensor that was also written under NoGrad, through detach() or through a pointer, which "
           "no "
           "tape records. Write with copy_from() while the tape runs";
}

void warn_of_cut_paths(const Recording& recording, const PassOptions& options, const Slot& y,
                       std::optional<std::span<Slot* const>> inputs) {
    if (options.first_entry == 0 && !recording.has_cuts()) return;
    const PassRange range(recording, y, options.first_entry);
    std::optional<SlotSet> computed;
    const auto is_cut = [&](const Slot& slot) {
        if (slot.origin != Slot::Origin::Op || slot.entry >= options.first_entry) return false;
        if (!inputs) return !slot.source.defined();
        // This walks the outer tape's ops, so it waits until a result of one is met.
        if (!computed) computed = computed_from(recording, *inputs, options.first_entry, range);
        return computed->has(slot);
    };
    SlotSet reached(range);
    reached.set(y);
    for (std::size_t position = range.end_entry; position-- > range.first_entry;) {
        const Entry& entry = *recording.entries()[position];
        if (entry.is_released() || !reached.has_any(entry.outputs)) continue;
        reached.add(entry.inputs);
        if (entry.cut) {
            const std::string_view reason = explain(*entry.cut);
            warn_at(reason.data(), options.caller,
                    "an input of {} gives no gradient, since it {}. If it is meant as a constant, detach() it",
                    entry.name(), reason);
        }
        for (const Link& link : entry.inputs) {
            if (link.slot == nullptr || !is_cut(*link.slot)) continue;
            warn(options.caller,
                 "{} takes a result of {} (shape {}) that an outer tape recorded before this one was made, and the "
                 "gradient stops there. Make this Tape before that op, or use the outer one. If it is meant as a "
                 "constant, detach() it",
                 entry.name(), recording.entries()[link.slot->entry]->name(), link.slot->shape);
        }
    }
}

}  // namespace tilegrad::detail
