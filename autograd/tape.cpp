#include "tilegrad/autograd/tape.hpp"

#include <algorithm>

#include "tilegrad/autograd/autocast.hpp"
#include "tilegrad/autograd/cut_paths.hpp"
#include "tilegrad/autograd/pass.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad {

using detail::active_recording;
using detail::Recording;
using detail::require;
using detail::Slot;

namespace {

Tensor unit_gradient(std::string_view caller, const Tensor& y) {
    require(y.defined(), caller, "the loss is undefined; expected a tensor with one element");
    require(y.numel() == 1, caller,
            "the loss has shape {}; expected one element. Reduce it with sum() or mean(), or pass its gradient too",
            y.shape());
    return ones_like(y);
}

/// The slot where a pass from `y` starts.
const Slot& start_of_pass(std::string_view caller, const Tape& tape, Recording& recording, const Tensor& y,
                          const Tensor& dy) {
    require(Recording::find(recording.id()) == &recording, caller,
            "this tape belongs to another thread; expected each thread to make its own");
    require(y.defined() && dy.defined(), caller, "the output or its gradient is undefined; expected tensors");
    require(is_floating(y.dtype()), caller, "the loss is {}; expected a floating dtype", y.dtype());
    recording.catch_up(y);
    require(!recording.has_released(y), caller,
            "an earlier pass has freed the ops that made this tensor; for several passes, make the tape with "
            "Tape({{.keep = true}})");
    if (recording.is_cut(y))
        detail::fail(caller, "this tape did not record the loss, which {}", detail::explain(y.body().cut.cause));
    require(
        tape.recorded(y), caller,
        "this tape did not record the loss. Make the Tape before the forward pass, outside any NoGrad, and call "
        "set_requires_grad() on at least one tensor that the loss depends on. No gradient passes through "
        "argmax, comparisons, item() or detach()");
    require(y.body().mark.version == y.body().storage->version, caller,
            "the loss was overwritten after its op ran; write to a clone(), or after the backward pass");
    require(dy.shape() == y.shape(), caller, "the gradient has shape {}; expected the output's, {}", dy.shape(),
            y.shape());
    return *recording.made_slot(y);
}

detail::PassOptions pass_options(std::string_view caller, const Tape& tape, const Recording& recording,
                                 std::size_t first_entry, std::size_t first_hook) {
    const bool is_inner = recording.has_outer(tape);
    return {caller, first_entry, first_hook, is_inner && active_recording == &recording,
            !is_inner && !recording.is_kept() && recording.running_passes == 0};
}

}  // namespace

Tape::Tape(TapeOptions options) : recording_(nullptr), options_(options) { recording_ = Recording::join(*this); }

Tape::~Tape() { recording_->leave(*this); }

void Tape::backward(const Tensor& loss) { backward(loss, unit_gradient("backward", loss)); }

void Tape::backward(const Tensor& y, const Tensor& dy) {
    const Autocast as_recorded(std::nullopt);
    const Slot& start = start_of_pass("backward", *this, *recording_, y, dy);
    detail::Pass(*recording_, pass_options("backward", *this, *recording_, first_entry_, first_hook_), start)
        .into_leaves(dy);
}

Tensors Tape::gradient(const Tensor& y, const Tensors& inputs) {
    return gradient(y, inputs, unit_gradient("gradient", y));
}

Tensors Tape::gradient(const Tensor& y, const Tensors& inputs, const Tensor& dy) {
    const Autocast as_recorded(std::nullopt);
    const Slot& start = start_of_pass("gradient", *this, *recording_, y, dy);
    SmallVector<Slot*> slots;
    for (const Tensor& input : inputs) {
        require(input.defined(), "gradient", "input {} is undefined; expected a tensor", slots.size());
        recording_->catch_up(input);
        Slot* slot = recording_->slot_of(input);
        require(slot != nullptr, "gradient",
                "the tape does not track input {} ({} {}); call set_requires_grad() on it before the forward pass",
                slots.size(), input.dtype(), input.shape());
        slots.push_back(slot);
    }
    return detail::Pass(*recording_, pass_options("gradient", *this, *recording_, first_entry_, first_hook_), start)
        .for_inputs(dy, {slots.data(), slots.size()});
}

bool Tape::recorded(const Tensor& y) const {
    if (!y.defined()) return false;
    recording_->catch_up(y);
    const Slot* slot = recording_->made_slot(y);
    return slot != nullptr && slot->entry >= first_entry_;
}

std::size_t Tape::size() const {
    const auto& entries = recording_->entries();
    return std::count_if(entries.begin() + static_cast<std::ptrdiff_t>(first_entry_), entries.end(),
                         [](const detail::Entry* entry) { return !entry->is_released(); });
}

NoGrad::NoGrad() noexcept
    : paused_(std::exchange(active_recording, nullptr)), paused_id_(paused_ == nullptr ? 0 : paused_->id()) {}

// The paused tape may have ended in the meantime.
NoGrad::~NoGrad() { active_recording = Recording::find(paused_id_) == paused_ ? paused_ : nullptr; }

bool is_tracked(const Tensor& x) {
    if (active_recording == nullptr || !x.defined()) return false;
    active_recording->catch_up(x);
    return active_recording->tracks(x);
}

void on_gradient(const Tensor& x, GradientHook hook) {
    require(hook != nullptr, "on_gradient", "the hook is empty; expected a callable");
    require(is_tracked(x), "on_gradient",
            "no running tape tracks this tensor, so it gets no gradient; make the Tape first, and call "
            "set_requires_grad() on the tensor or on one that it comes from. is_tracked() tells");
    active_recording->add_hook(x, std::move(hook));
}

}  // namespace tilegrad
