#include "tilegrad/autograd/recording.hpp"

#include <algorithm>
#include <atomic>
#include <memory>
#include <ranges>

#include "tilegrad/autograd/saved_index.hpp"
#include "tilegrad/autograd/write_log.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/record/trace.hpp"

namespace tilegrad::detail {
namespace {

/// A list that once held a million ops should not keep their room for good.
constexpr std::size_t most_kept_capacity = 65536;

std::atomic<std::uint64_t> last_id = 0;
// Plain data, so that tapes still work in the destructors that run as a thread or the program ends.
/// The list of this thread's recordings, running or waiting to be used again.
constinit thread_local Recording* first_recording = nullptr;
constinit thread_local bool thread_is_ending = false;

/// What a tensor's mark says of the slot that an op gave it.
std::uint64_t mark_of(const Slot& slot) { return std::uint64_t{slot.epoch} << 32U | slot.index; }

/// The hooks at `address`, from number `first` on.
auto hooks_at(const Hooks& hooks, const void* address, std::size_t first = 0) {
    return std::ranges::subrange(hooks.lower_bound({address, first}), hooks.lower_bound({address, SIZE_MAX}));
}

void save_if(std::uint32_t wanted, std::size_t position, const Tensor& x, Link& link) {
    if (((wanted >> std::min<std::size_t>(position, 31)) & 1U) == 0 || !x.defined()) return;
    const Storage& storage = *x.body().storage;
    link.saved = x;
    link.version = storage.version;
    link.hashed = storage.open_writers.load(std::memory_order_relaxed) > 0;
    if (link.hashed) link.hash = link.content_hash();
}

[[noreturn, gnu::noinline]] void fail_on_overwritten_input(const OpCall& call, std::size_t position,
                                                           const Entry& maker) {
    fail(call.name(),
         "input {} was overwritten after {} made it, in a way that no tape records (under NoGrad, through detach() "
         "or through a pointer), so its gradient would be wrong; write with copy_from() while the tape runs, or "
         "detach() it",
         position, maker.name());
}

bool carries_gradient(const Tensor& y) { return y.defined() && is_floating(y.dtype()); }

/// Makes sure that the next `push_back` cannot fail.
template <class T>
void make_room(std::vector<T>& list) {
    if (list.size() == list.capacity()) [[unlikely]] {
        list.reserve(2 * list.size() + 16);
    }
}

template <class T>
void drop_spare_room(std::vector<T>& list) noexcept {
    if (list.empty() && list.capacity() > most_kept_capacity) list = std::vector<T>();
}

}  // namespace

[[gnu::noinline]] std::size_t Link::content_hash() const {
    const Storage& storage = *saved.body().storage;
    return std::hash<std::string_view>()({reinterpret_cast<const char*>(storage.data), storage.bytes});
}

Recording::Recording() = default;
Recording::~Recording() = default;

Recording& Recording::idle() {
    for (Recording* known = first_recording; known != nullptr; known = known->next_) {
        if (known->tapes_.empty()) return *known;
    }
    struct Closer {
        ~Closer() { end_thread(); }
    };
    if (!thread_is_ending) thread_local const Closer closer;
    auto fresh = std::make_unique<Recording>();
    fresh->tapes_.reserve(1);  // So that `join` cannot fail, and leave it without an owner.
    fresh->home_ = thread_is_ending ? nullptr : &active_recording;
    fresh->next_ = first_recording;
    return *(first_recording = fresh.release());
}

void Recording::end_thread() noexcept {
    thread_is_ending = true;
    for (Recording* next = first_recording; next != nullptr;) {
        Recording* recording = std::exchange(next, next->next_);
        recording->home_ = nullptr;
        if (recording->tapes_.empty()) recording->unlink_and_delete();
    }
}

void Recording::unlink_and_delete() noexcept {
    Recording** link = &first_recording;
    while (*link != nullptr && *link != this) link = &(*link)->next_;
    if (*link == this) *link = next_;
    delete this;
}

Recording* Recording::join(Tape& tape) {
    Recording& recording = active_recording != nullptr ? *active_recording : idle();
    recording.tapes_.push_back(&tape);
    if (recording.id_ == 0) recording.id_ = ++last_id;
    recording.watches_inputs_ |= active_trace != nullptr;
    tape.first_entry_ = recording.entries_.size();
    tape.first_hook_ = recording.hooks_given_;
    return active_recording = &recording;
}

void Recording::leave(Tape& tape) noexcept {
    if (tapes_.back() == &tape) {
        for (; !inner_hooks_.empty() && inner_hooks_.back().second >= tape.first_hook_; inner_hooks_.pop_back())
            ended_hooks_.insert(hooks_.extract(inner_hooks_.back()));
    }
    std::erase(tapes_, &tape);
    if (!tapes_.empty()) return;
    // The tape may have been handed to another thread.
    if (Recording*& active = home_ != nullptr ? *home_ : active_recording; active == this) active = nullptr;
    for (auto entry = entries_.begin(); live_entries_ > 0; ++entry) release(**entry);
    writes_.reset();
    deferred_ = nullptr;
    watches_inputs_ = has_cuts_ = has_paused_sources_ = false;
    truncate(0);
    if (std::exchange(hooks_given_, 0) > 0) {
        hooks_.clear();
        ended_hooks_.clear();
        inner_hooks_ = decltype(inner_hooks_)();
    }
    id_ = 0;
    if (home_ == nullptr) unlink_and_delete();
}

[[gnu::noinline]] Recording* Recording::find(std::uint64_t id) noexcept {
    if (id == 0) return nullptr;
    Recording* known = first_recording;
    while (known != nullptr && known->id_ != id) known = known->next_;
    return known;
}

bool Recording::tracks(const Tensor& x) const {
    const TensorBody& body = x.body();
    return body.requires_grad || body.mark.recording == id_ || find(body.mark.recording) != nullptr;
}

Slot* Recording::made_slot(const TapeMark& mark) const {
    const auto index = static_cast<std::uint32_t>(mark.slot);
    if (mark.recording != id_ || index >= slots_.size()) return nullptr;
    Slot* slot = slots_[index];
    return slot->origin == Slot::Origin::Op && slot->epoch == mark.slot >> 32U ? slot : nullptr;
}

const Slot* Recording::known_slot(const Tensor& x) const {
    if (const Slot* slot = made_slot(x)) return slot;
    const auto source = sources_.find(&x.body());
    return source == sources_.end() ? nullptr : source->second;
}

bool Recording::has_released(const Tensor& x) const {
    return x.body().mark.recording == id_ && made_slot(x) == nullptr;
}

Slot* Recording::slot_of(const Tensor& x) {
    Slot* slot = made_slot(x);
    if (slot != nullptr) {
        if (x.requires_grad()) slot->source = x;
        return slot;
    }
    Slot*& recent = recent_sources_[reinterpret_cast<std::uintptr_t>(&x.body()) / 256 % recent_sources_.size()];
    if (recent != nullptr && x.requires_grad() && &recent->source.body() == &x.body()) return recent;
    return tracks(x) ? recent = source_slot(x) : nullptr;
}

[[gnu::noinline]] Slot* Recording::source_slot(const Tensor& x) {
    const TensorBody& body = x.body();
    Slot*& slot = sources_[&body];
    if (slot == nullptr) {
        const bool released = body.mark.recording == id_ && !body.requires_grad;
        slot = add_slot(x, released ? Slot::Origin::Released : Slot::Origin::Outside, entries_.size());
        slot->source = x;
        has_paused_sources_ |= !released && !body.requires_grad;
    }
    return slot;
}

Slot* Recording::add_slot(const Tensor& x, Slot::Origin origin, std::size_t earliest_entry) {
    const TensorBody& body = x.body();
    const Layout layout = body.row_major ? Layout::ChannelsFirst : x.layout();
    make_room(slots_);
    auto* slot = new (arena_.allocate(sizeof(Slot))) Slot{
        slots_.size(), entries_.size(), earliest_entry, origin, body.dtype, layout, epoch_, body.shape, Tensor()};
    return slots_.emplace_back(slot);
}

[[gnu::flatten]] void Recording::add_entry(const OpCall& call) {
    if (std::ranges::none_of(call.outputs, carries_gradient) ||
        std::ranges::none_of(call.inputs, [this](const Tensor* x) { return x->defined() && tracks(*x); })) {
        return;
    }
    const std::size_t input_count = call.inputs.size();
    const std::size_t output_count = call.outputs.size();
    auto* const inputs = static_cast<Link*>(arena_.allocate((input_count + output_count) * sizeof(Link)));
    Link* const outputs = inputs + input_count;
    std::size_t earliest_entry = entries_.size();
    for (std::size_t i = 0; i < input_count; ++i) {
        const Tensor& x = *call.inputs[i];
        Slot* slot = x.defined() ? slot_of(x) : nullptr;
        if (slot != nullptr && slot->origin == Slot::Origin::Op) {
            if (x.body().mark.version != x.body().storage->version)
                fail_on_overwritten_input(call, i, *entries_[slot->entry]);
            earliest_entry = std::min(earliest_entry, slot->earliest_entry);
        }
        new (inputs + i) Link{slot};
    }
    for (std::size_t i = 0; i < output_count; ++i) {
        const Tensor& y = call.outputs[i];
        new (outputs + i) Link{carries_gradient(y) ? add_slot(y, Slot::Origin::Op, earliest_entry) : nullptr};
    }
    void* op = arena_.allocate(call.type.size);
    void* entry = arena_.allocate(sizeof(Entry));
    make_room(entries_);
    call.type.move_to(call.op, op);

    // Nothing fails from here on, so the entry is whole before any tensor points to it.
    entries_.push_back(new (entry) Entry{&call.type, op, {inputs, input_count}, {outputs, output_count}});
    ++live_entries_;
    const Saves saves = call.type.saves;
    for (std::size_t i = 0; saves.inputs != 0 && i < input_count; ++i)
        save_if(saves.inputs, i, *call.inputs[i], inputs[i]);
    for (std::size_t i = 0; i < output_count; ++i) {
        save_if(saves.outputs, i, call.outputs[i], outputs[i]);
        if (outputs[i].slot == nullptr) continue;
        TensorBody& body = call.outputs[i].body();
        body.mark = {id_, mark_of(*outputs[i].slot), body.storage->version};
    }
}

void Recording::catch_up_and_record(const OpCall& call) {
    if (std::ranges::none_of(call.outputs, carries_gradient)) return;
    for (const Tensor* x : call.inputs) {
        if (!x->defined()) continue;
        catch_up(*x);
        if (active_trace != nullptr) active_trace->note_trainability(*x);
    }
    record_as_is(call);
}

void Recording::record_as_is(const OpCall& call) {
    const auto input =
        std::ranges::find_if(call.inputs, [this](const Tensor* x) { return x->defined() && is_cut(*x); });
    const std::size_t count = entries_.size();
    if (input == call.inputs.end()) return add_entry(call);
    const Cut cut = (*input)->body().cut;
    add_entry(call);
    if (entries_.size() > count) {
        entries_.back()->cut = cut.cause;
        has_cuts_ = true;
        return;
    }
    for (const Tensor& y : call.outputs) {
        if (carries_gradient(y)) y.body().cut = cut;
    }
}

void Recording::note_cut(const Tensor& x, Cut::Cause cause) {
    x.body().cut = {id_, cause};
    watches_inputs_ = true;
}

void Recording::defer(std::function<void()> check) {
    deferred_ = std::move(check);
    watches_inputs_ = true;
}

WriteLog& Recording::writes() {
    if (!writes_) writes_ = std::make_unique<WriteLog>(*this);
    watches_inputs_ = true;
    return *writes_;
}

SavedIndex& Recording::saved() {
    if (!saved_) saved_ = std::make_unique<SavedIndex>(*this);
    return *saved_;
}

void Recording::catch_up(const Tensor& x) {
    if (deferred_) std::exchange(deferred_, nullptr)();
    if (writes_) writes_->catch_up(x);
}

bool Recording::has_written(const Tensor& x) const { return writes_ && writes_->covers(x); }

bool Recording::is_source_data(const Tensor& x) const {
    const TensorBody& body = x.body();
    if (body.mark.recording != id_ && tracks(x)) return true;
    if (body.storage->references.is_sole() || has_written(x)) return false;
    // Most writes go to ordinary buffers, which need no search through all leaves.
    if (!has_paused_sources_ && !body.storage->holds_weights.load(std::memory_order_relaxed)) return false;
    return std::ranges::any_of(sources_, [&](const auto& source) {
        return source.second != nullptr && source.second->origin == Slot::Origin::Outside &&
               source.first->storage == body.storage && source.first->family == body.family;
    });
}

bool Recording::is_intact(const Link& link) const {
    return !link.is_stale() || (writes_ && writes_->has_left_alone(link));
}

bool Recording::is_kept() const {
    return std::ranges::any_of(tapes_, [](const Tape* tape) { return tape->options_.keep; });
}

void Recording::release(Entry& entry) noexcept {
    if (entry.is_released()) return;
    entry.type->destroy(std::exchange(entry.op, nullptr));
    for (Link& link : entry.inputs) drop(link.saved);
    for (Link& link : entry.outputs) {
        drop(link.saved);
        if (link.slot != nullptr) link.slot->origin = Slot::Origin::Released;
    }
    --live_entries_;
}

void Recording::add_hook(const Tensor& x, GradientHook call) {
    const Slot* made = made_slot(x);
    const HookKey key{made != nullptr ? static_cast<const void*>(made) : &x.body(), hooks_given_++};
    if (has_nested_tapes()) inner_hooks_.push_back(key);
    hooks_.emplace(key, Hook{made != nullptr ? Tensor() : x, std::move(call)});
}

std::vector<const Hooks::value_type*> Recording::hooks_for(const void* address, std::size_t first_hook) const {
    std::vector<const Hooks::value_type*> found;
    for (const auto& hook : hooks_at(hooks_, address)) found.push_back(&hook);
    for (const auto& hook : hooks_at(ended_hooks_, address, first_hook)) found.push_back(&hook);
    return found;
}

void Recording::sweep(std::size_t first_freed) noexcept {
    const auto is_dead_end = [](const Link& link) {
        return link.slot != nullptr && link.slot->origin == Slot::Origin::Released;
    };
    for (std::size_t i = std::min(first_freed, swept_entries_); live_entries_ > 0 && i < entries_.size(); ++i) {
        if (std::ranges::any_of(entries_[i]->inputs, is_dead_end)) release(*entries_[i]);
    }
    // An op that no pass reaches, as in a step that failed, must not keep those of all later steps on the list.
    std::size_t count = live_entries_ == 0 ? 0 : entries_.size();
    while (count > 0 && entries_[count - 1]->is_released()) --count;
    truncate(count);
    if (writes_) writes_->sweep();
}

void Recording::truncate(std::size_t entry_count) noexcept {
    std::size_t slot_count = 0;
    if (entry_count > 0) {
        for (const Link& link : entries_[entry_count - 1]->outputs) {
            if (link.slot != nullptr) slot_count = link.slot->index + 1;
        }
    }
    const auto dropped = std::span(slots_).subspan(slot_count);
    for (Hooks* hooks : {&hooks_, &ended_hooks_}) {
        for (std::size_t i = 0; i < dropped.size() && !hooks->empty(); ++i) {
            const auto [first, last] = hooks_at(*hooks, dropped[i]);
            hooks->erase(first, last);
        }
    }
    if (slot_count > 0) {
        for (const Slot* slot : dropped) {
            const auto source = slot->source.defined() ? sources_.find(&slot->source.body()) : sources_.end();
            if (source != sources_.end() && source->second == slot) sources_.erase(source);
        }
    } else if (sources_.bucket_count() > most_kept_capacity) {
        sources_ = decltype(sources_)();
    } else {
        sources_.clear();
    }
    recent_sources_ = {};
    saved_.reset();
    for (const Slot* slot : dropped) slot->~Slot();
    slots_.resize(slot_count);
    entries_.resize(entry_count);
    swept_entries_ = entry_count;
    drop_spare_room(slots_);
    drop_spare_room(entries_);
    entry_count > 0 ? arena_.rewind_to(entries_.back(), sizeof(Entry)) : arena_.rewind();
    ++epoch_;
    for (Tape* tape : tapes_) tape->first_entry_ = std::min(tape->first_entry_, entry_count);
}

}  // namespace tilegrad::detail
