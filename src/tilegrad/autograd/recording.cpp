#include "tilegrad/autograd/recording.hpp"

#include <algorithm>
#include <atomic>
#include <memory>

#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {
namespace {

/// A list that once held a million ops should not keep their room for good.
constexpr std::size_t most_kept_capacity = 65536;

std::atomic<std::uint64_t> last_id = 0;
/// This thread's recordings, running or waiting to be used again.
thread_local std::vector<std::unique_ptr<Recording>> recordings;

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
         "input {} was overwritten after {} made it, so its gradient would be wrong; write to a clone(), or "
         "detach() it",
         position, maker.name());
}

template <class T>
void empty_out(std::vector<T>& list) noexcept {
    list.clear();
    if (list.capacity() > most_kept_capacity) list = std::vector<T>();
}

}  // namespace

[[gnu::noinline]] std::size_t Link::content_hash() const {
    const Storage& storage = *saved.body().storage;
    return std::hash<std::string_view>()({reinterpret_cast<const char*>(storage.data), storage.bytes});
}

Recording* Recording::join(Tape& tape) {
    Recording* recording = active_recording;
    if (recording == nullptr) {
        const auto idle = std::ranges::find_if(recordings, [](const auto& known) { return known->tapes_.empty(); });
        recording =
            (idle != recordings.end() ? *idle : recordings.emplace_back(std::make_unique<Recording>())).get();
        recording->id_ = ++last_id;
        recording->first_slot_ = 0;
    }
    recording->tapes_.push_back(&tape);
    tape.first_entry_ = recording->entries_.size();
    return active_recording = recording;
}

void Recording::leave(Tape& tape) noexcept {
    std::erase(tapes_, &tape);
    if (!tapes_.empty()) return;
    if (active_recording == this) active_recording = nullptr;
    clear();
    hooks.clear();
    id_ = 0;
}

[[gnu::noinline]] Recording* Recording::find(std::uint64_t id) noexcept {
    if (id == 0) return nullptr;
    const auto found = std::ranges::find_if(recordings, [id](const auto& known) { return known->id_ == id; });
    return found == recordings.end() ? nullptr : found->get();
}

bool Recording::tracks(const Tensor& x) const {
    const TensorBody& body = x.body();
    return body.requires_grad || body.mark.recording == id_ || find(body.mark.recording) != nullptr;
}

Slot* Recording::made_slot(const Tensor& x) const {
    const TapeMark& mark = x.body().mark;
    if (mark.recording != id_ || mark.slot < first_slot_) return nullptr;
    Slot* slot = slots_[mark.slot - first_slot_];
    return slot->origin == Slot::Origin::Op ? slot : nullptr;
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
        slot = add_slot(x, released ? Slot::Origin::Released : Slot::Origin::Outside);
        slot->source = x;
    }
    return slot;
}

Slot* Recording::add_slot(const Tensor& x, Slot::Origin origin) {
    const TensorBody& body = x.body();
    const Layout layout = body.row_major ? Layout::ChannelsFirst : x.layout();
    auto* slot = new (arena_.allocate(sizeof(Slot)))
        Slot{slots_.size(), entries_.size(), origin, body.dtype, layout, body.shape, Tensor()};
    return slots_.emplace_back(slot);
}

[[gnu::flatten]] void Recording::record(const OpCall& call) {
    const auto carries_gradient = [](const Tensor& y) { return y.defined() && is_floating(y.dtype()); };
    if (std::ranges::none_of(call.outputs, carries_gradient) ||
        std::ranges::none_of(call.inputs, [this](const Tensor* x) { return x->defined() && tracks(*x); })) {
        return;
    }
    const std::size_t input_count = call.inputs.size();
    const std::size_t output_count = call.outputs.size();
    auto* const inputs = static_cast<Link*>(arena_.allocate((input_count + output_count) * sizeof(Link)));
    Link* const outputs = inputs + input_count;
    for (std::size_t i = 0; i < input_count; ++i) {
        const Tensor& x = *call.inputs[i];
        Slot* slot = x.defined() ? slot_of(x) : nullptr;
        if (slot != nullptr && slot->origin == Slot::Origin::Op &&
            x.body().mark.version != x.body().storage->version) {
            fail_on_overwritten_input(call, i, *entries_[slot->entry]);
        }
        new (inputs + i) Link{slot};
    }
    for (std::size_t i = 0; i < output_count; ++i) {
        const Tensor& y = call.outputs[i];
        new (outputs + i) Link{carries_gradient(y) ? add_slot(y, Slot::Origin::Op) : nullptr};
    }
    void* op = arena_.allocate(call.type.size);
    entries_.push_back(new (arena_.allocate(sizeof(Entry)))
                           Entry{&call.type, op, {inputs, input_count}, {outputs, output_count}});

    // Nothing fails from here on, so the entry is whole before any tensor points to it.
    call.type.move_to(call.op, op);
    ++live_entries_;
    const Saves saves = call.type.saves;
    for (std::size_t i = 0; saves.inputs != 0 && i < input_count; ++i)
        save_if(saves.inputs, i, *call.inputs[i], inputs[i]);
    for (std::size_t i = 0; i < output_count; ++i) {
        save_if(saves.outputs, i, call.outputs[i], outputs[i]);
        if (outputs[i].slot == nullptr) continue;
        TensorBody& body = call.outputs[i].body();
        body.mark = {id_, first_slot_ + outputs[i].slot->index, body.storage->version};
    }
}

bool Recording::is_kept() const {
    return std::ranges::any_of(tapes_, [](const Tape* tape) { return tape->options_.keep; });
}

void Recording::release(Entry& entry) noexcept {
    if (entry.is_released()) return;
    entry.type->destroy(std::exchange(entry.op, nullptr));
    for (Link& link : entry.inputs) link.saved = Tensor();
    for (Link& link : entry.outputs) {
        link.saved = Tensor();
        if (link.slot != nullptr) link.slot->origin = Slot::Origin::Released;
    }
    --live_entries_;
}

void Recording::sweep() noexcept {
    const auto is_dead_end = [](const Link& link) {
        return link.slot != nullptr && link.slot->origin == Slot::Origin::Released;
    };
    for (auto entry = entries_.begin(); live_entries_ > 0 && entry != entries_.end(); ++entry) {
        if (std::ranges::any_of((*entry)->inputs, is_dead_end)) release(**entry);
    }
    if (live_entries_ == 0) clear();
}

void Recording::clear() noexcept {
    for (auto entry = entries_.begin(); live_entries_ > 0; ++entry) release(**entry);
    if (!hooks.empty()) std::erase_if(hooks, [](const Hook& hook) { return hook.made != nullptr; });
    for (Slot* slot : slots_) slot->~Slot();
    first_slot_ += slots_.size();
    empty_out(entries_);
    empty_out(slots_);
    sources_.clear();
    recent_sources_ = {};
    arena_.rewind();
    for (Tape* tape : tapes_) tape->first_entry_ = 0;
}

}  // namespace tilegrad::detail
