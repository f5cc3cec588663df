#include "tilegrad/autograd/write_log.hpp"

#include <algorithm>
#include <cstdlib>

#include "tilegrad/autograd/recording.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/framework/warn.hpp"

namespace tilegrad::detail {
namespace {

/// Whether the two differ in their addresses alone.
bool have_same_form(const Region& a, const Region& b) {
    return a.element_size == b.element_size && a.shape == b.shape && a.strides == b.strides;
}

/// Whether `write` is sure to leave nothing of `region`.
bool hides(const Region& write, const Region& region) {
    return write.address == region.address && have_same_form(write, region);
}

}  // namespace

std::span<const WriteLog::Write> WriteLog::History::after(std::uint32_t version) const {
    return {std::ranges::upper_bound(writes, version, {}, &Write::version), writes.end()};
}

void WriteLog::add(const Tensor& target, const Tensor& value) {
    const TensorBody& body = target.body();
    if (!covers(target)) {
        if (histories_.size() > 2 * used_histories_) drop_unused_histories();
        histories_.emplace(body.storage, History{alias(target), !recording_.tracks(target)});
    }
    Write write{Region(target), body.storage->version, body.family};
    if (value.defined()) {
        write.source = value.body().mark;
        write.cut = value.body().cut;
    }
    std::vector<Write>& writes = histories_.at(body.storage).writes;
    if (!writes.empty() && have_same_form(writes.back().region, write.region)) {
        write.run_step = write.region.address - writes.back().region.address;
        write.run_length = write.run_step == writes.back().run_step ? writes.back().run_length + 1 : 2;
    }
    writes.push_back(std::move(write));
}

bool WriteLog::any_overlaps(std::span<const Write> writes, const Region& region) {
    const auto overlaps = [&](const Write& write) { return may_overlap(region, write.region); };
    while (!writes.empty()) {
        const std::span<const Write> run = writes.last(std::min(writes.back().run_length, writes.size()));
        // A run is one region with another axis, so a single test passes over all later rows of a loop.
        Region whole = run.back().region;
        whole.address = std::min(whole.address, run.front().region.address);
        whole.shape.push_back(std::ssize(run));
        whole.strides.push_back(std::abs(run.back().run_step) / whole.element_size);
        if (may_overlap(region, whole) && std::ranges::any_of(run, overlaps)) return true;
        writes = writes.first(writes.size() - run.size());
    }
    return false;
}

void WriteLog::catch_up(const Tensor& x) {
    TensorBody& body = x.body();
    const auto found = histories_.find(body.storage);
    if (found == histories_.end()) return;
    const History& history = found->second;
    const bool is_made = body.mark.recording == recording_.id();
    const bool is_source = !is_made && recording_.tracks(x);

    // Whether the earlier values of `x` and the writes in `pending` still lead anywhere.
    bool has_gradient = is_made;
    std::vector<const Write*> pending;
    const auto make_constant = [&](Cut::Cause cause) {
        recording_.note_cut(x, cause);
        body.mark = {.version = body.mark.version};
        has_gradient = false;
        pending.clear();
    };
    constexpr Cut::Cause freed = Cut::Cause::Freed;
    if (history.is_buffer && !is_source && body.family == history.keeps_storage.body().family &&
        ((is_made && leads_to_freed_op(body.mark)) || body.mark.version < history.freed_version)) {
        make_constant(freed);
    }

    std::uint32_t seen = body.mark.version;
    // False if an op's result was overwritten unseen, which the op that takes it reports.
    const auto survives_unrecorded_write = [&] {
        if (!has_gradient) return true;
        if (is_made && !history.is_buffer) return false;
        make_constant(Cut::Cause::UnrecordedWrite);
        return true;
    };
    const Region region(x);
    for (const Write& write : history.after(seen)) {
        const bool overlaps = may_overlap(region, write.region);
        const bool is_foreign = overlaps && write.family != body.family;
        if ((std::exchange(seen, write.version) + 1 != write.version || is_foreign) && !survives_unrecorded_write())
            return;
        if (!overlaps || is_foreign) continue;
        if (hides(write.region, region)) body.cut = {};
        const bool has_source = write.source.recording != 0;
        if (has_source && history.is_buffer && leads_to_freed_op(write.source)) {
            make_constant(freed);
        } else if (has_source && is_source) {
            warn("copy_from",
                 "a tracked value was written into the data of a leaf of shape {}, and gets no gradient from it. "
                 "If it "
                 "is meant as a constant, write its detach()",
                 x.shape());
        } else {
            has_gradient |= has_source;
            pending.push_back(&write);
        }
    }
    if (seen != body.storage->version && !survives_unrecorded_write()) return;
    if (!pending.empty() && !is_source) record_overwrite(x, pending);
    if (!is_source || body.mark.recording == 0) body.mark.version = body.storage->version;
}

void WriteLog::record_overwrite(const Tensor& x, const std::vector<const Write*>& writes) {
    const TensorBody& body = x.body();
    Overwrite op{Region(x)};
    require(!op.tensor.may_overlap_itself(), "copy_from",
            "a tensor of shape {} and strides {} has elements that share memory, so a write to it cannot be "
            "differentiated; clone() it first",
            x.shape(), x.strides());
    // The values are gone, but an entry needs only a handle with the right mark for each input.
    Tensors inputs;
    const auto add_input = [&](const TapeMark& mark, const Cut& cut) {
        TensorBody& stand_in = inputs.emplace_back(alias(x)).body();
        stand_in.mark = {mark.recording, mark.slot, body.storage->version};
        stand_in.cut = cut;
    };
    add_input(body.mark, body.cut);
    for (const Write* write : writes) {
        add_input(write->source, write->cut);
        inputs.back().body().shape = write->region.shape;
        op.writes.push_back(write->region);
    }
    std::vector<const Tensor*> list;
    for (const Tensor& input : inputs) list.push_back(&input);
    Tensor output = x;
    recording_.record_as_is({op_type<Overwrite>, &op, list, {&output, 1}});
}

bool WriteLog::has_left_alone(const Link& link) const {
    const Storage& storage = *link.saved.body().storage;
    const auto found = histories_.find(&storage);
    if (found == histories_.end() || link.hashed) return false;
    const std::span<const Write> since = found->second.after(link.version);
    return since.size() == storage.version - link.version && !any_overlaps(since, Region(link.saved));
}

bool WriteLog::leads_to_freed_op(const TapeMark& mark) {
    const Slot* slot = recording_.made_slot(mark);
    if (slot == nullptr) return true;
    dead_ends_.resize(recording_.slots().size());
    const auto is_dead_end = [this](const Link& link) {
        return link.slot != nullptr &&
               (link.slot->origin == Slot::Origin::Released || dead_ends_[link.slot->index]);
    };
    for (; examined_entries_ <= slot->entry; ++examined_entries_) {
        const Entry& entry = *recording_.entries()[examined_entries_];
        if (std::ranges::none_of(entry.inputs, is_dead_end)) continue;
        for (const Link& link : entry.outputs) {
            if (link.slot != nullptr) dead_ends_[link.slot->index] = true;
        }
    }
    return dead_ends_[slot->index];
}

void WriteLog::drop_unused_histories() noexcept {
    std::erase_if(histories_, [](const auto& known) { return known.first->references.is_sole(); });
    used_histories_ = histories_.size();
}

void WriteLog::sweep() noexcept {
    dead_ends_.clear();
    examined_entries_ = 0;
    drop_unused_histories();
    // A tape around a whole loop must not collect the writes of every step.
    for (auto& [storage, history] : histories_) {
        if (!history.is_buffer) continue;
        auto first_needed = history.writes.begin();
        for (; first_needed != history.writes.end() && recording_.made_slot(first_needed->source) == nullptr;
             ++first_needed) {
            if (first_needed->source.recording != 0) history.freed_version = first_needed->version;
        }
        history.writes.erase(history.writes.begin(), first_needed);
    }
}

}  // namespace tilegrad::detail
