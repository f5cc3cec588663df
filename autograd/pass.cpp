#include "tilegrad/autograd/pass.hpp"

#include <algorithm>
#include <memory>

#include "tilegrad/autograd/accumulate.hpp"
#include "tilegrad/autograd/cut_paths.hpp"
#include "tilegrad/autograd/nan_watch.hpp"
#include "tilegrad/autograd/unrecorded_reads.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/record/trace.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/framework/warn.hpp"

namespace tilegrad {
namespace detail {
namespace {

Tensor zeros_for(const Slot& slot) { return empty(slot.shape, slot.dtype, slot.layout).fill(0); }

/// `gradient` with data of its own, laid out as `leaf` is, so that the user may write to it.
Tensor owned_like(Tensor gradient, const Tensor& leaf) {
    if (is_tracked(gradient)) return gradient.clone();
    const bool alike = leaf.body().row_major ? gradient.body().row_major : gradient.strides() == leaf.strides();
    if (alike && is_sole_owner(gradient) && !gradient.requires_grad()) return gradient;
    Tensor result = empty_like(leaf);
    copy("copy", gradient, result);
    return result;
}

/// `leaf.grad()` plus `gradient`. The leaf keeps its own as it is, in case a later leaf's sum fails.
Tensor new_total(const Tensor& leaf, Tensor gradient) {
    const Tensor earlier_in_run =
        active_trace != nullptr ? active_trace->note_gradient(leaf, GradientUse::Add) : Tensor();
    Tensor total = owned_like(std::move(gradient), leaf);
    if (const Tensor& earlier = leaf.body().grad; earlier.defined()) accumulate(total, earlier);
    // A run that finds no gradient skips this kernel, so the sum must be where the first term was.
    if (earlier_in_run.defined()) accumulate_in_place(total, earlier_in_run);
    return total;
}

/// Tells the observers of a rule's start, and of its end even if it throws.
class ObservedRule {
public:
    explicit ObservedRule(std::string_view name) : name_(name) {
        for (auto* observer = innermost_observer; observer != nullptr; observer = observer->outer()) {
            observer->before_backward(name_);
        }
    }
    void end() const {
        for (auto* observer = innermost_observer; observer != nullptr; observer = observer->outer()) {
            observer->after_backward(name_);
        }
    }

private:
    std::string_view name_;
};

/// As in `Saves`, the last bit stands for all later positions too.
std::uint32_t bit_for(std::size_t position) { return 1U << std::min<std::size_t>(position, 31); }

// Rules ask these things for every op, so the errors are kept out of line.

[[noreturn, gnu::noinline]] void fail_on_position(const Entry& entry, const char* kind, int position,
                                                  std::size_t count) {
    fail(entry.name(), "its backward rule asked for {} {}, but the op has {}", kind, position, count);
}

[[noreturn, gnu::noinline]] void fail_on_saved_tensor(const Entry& entry, const Link& link, const char* kind,
                                                      int position) {
    require(link.saved.defined(), entry.name(),
            "its backward rule reads {0} {1}, which was not saved; add save::{0}({1}) to the op's `saves`", kind,
            position);
    fail(entry.name(),
         "its {} {} (shape {}) was saved for the backward pass and has been written since, directly or through "
         "a view; write to a clone(), or after the backward pass",
         kind, position, link.saved.shape());
}

[[noreturn, gnu::noinline]] void fail_on_untracked(const Entry& entry, int position) {
    fail(entry.name(), "its backward rule asked about input {0}, which gets no gradient; ask needs({0}) first",
         position);
}

[[noreturn, gnu::noinline]] void fail_on_gradient(const Entry& entry, int position, const Tensor& gradient) {
    fail(entry.name(),
         "its backward rule gave input {} a gradient that is {} with shape {}; expected a floating one "
         "with the input's shape {}. Give the gradients in the order of the inputs, and undo broadcasting with "
         "sum_to()",
         position, gradient.dtype(), gradient.shape(), entry.inputs[position].slot->shape);
}

[[gnu::noinline]] const Tensor& zeros_in_place(const Entry& entry, int output, SlotMap<Tensor>& gradients) {
    const Slot* slot = entry.outputs[output].slot;
    require(slot != nullptr, entry.name(),
            "its backward rule asked for the gradient of output {}, which is not floating", output);
    return gradients[*slot] = zeros_for(*slot);
}

const Link& link_at(const Entry& entry, std::span<const Link> links, const char* kind, int position) {
    if (static_cast<std::size_t>(position) >= links.size()) fail_on_position(entry, kind, position, links.size());
    return links[position];
}

const Tensor& saved_tensor(const Recording& recording, const Entry& entry, std::span<const Link> links,
                           std::uint32_t saves, const char* kind, int position) {
    const Link& link = link_at(entry, links, kind, position);
    if (link.saved.defined() ? link.is_stale() && !recording.is_intact(link) : (saves & bit_for(position)) == 0) {
        fail_on_saved_tensor(entry, link, kind, position);
    }
    return link.saved;
}

/// A saved output gets a gradient in higher derivatives, even if nothing but the op's own rule uses it.
[[gnu::noinline]] void warn_of_ignored_outputs(const Entry& entry, std::uint32_t asked,
                                               SlotMap<Tensor>& gradients) {
    for (std::size_t i = 0; i < entry.outputs.size(); ++i) {
        const Link& link = entry.outputs[i];
        if (link.slot == nullptr || !link.saved.defined() || !gradients[*link.slot].defined()) continue;
        if ((asked & bit_for(i)) != 0) continue;
        warn(entry.name(),
             "a gradient has reached its saved output {0}, but its backward rule ignores dy({0}), so derivatives "
             "through that output are lost. Use dy({0}), compute the tensor again when step.is_recorded(), or "
             "detach() it where it is used",
             i);
    }
}

const Slot& input_slot(const Entry& entry, int position) {
    const Slot* slot = link_at(entry, entry.inputs, "input", position).slot;
    if (slot == nullptr) fail_on_untracked(entry, position);
    return *slot;
}

}  // namespace

void Pass::each_slot(const auto& visitor) const {
    for (const Slot* slot : older_inputs_) visitor(slot);
    for (std::size_t i = range_.first_slot; i < range_.end_slot; ++i) visitor(recording_.slots()[i]);
}

Pass::Pass(Recording& recording, const PassOptions& options, const Slot& y)
    : recording_(recording),
      options_(options),
      y_(y),
      range_(recording, y, options.first_entry),
      interrupted_(active_recording),
      gradients_(range_),
      interest_(range_) {
    if (range_.first_slot > 0) find_older_inputs();
    if (recording.has_hooks()) find_hooks();
    active_recording = options.recorded ? &recording : nullptr;
    ++recording.running_passes;
}

Pass::~Pass() {
    active_recording = interrupted_;
    --recording_.running_passes;
    if (options_.frees) recording_.sweep(range_.first_entry);
}

void Pass::find_older_inputs() {
    for (std::size_t position = range_.first_entry; position < range_.end_entry; ++position) {
        for (const Link& link : recording_.entries()[position]->inputs) {
            if (link.slot != nullptr && link.slot->index < range_.first_slot) older_inputs_.push_back(link.slot);
        }
    }
    std::ranges::sort(older_inputs_, {}, &Slot::index);
    older_inputs_.erase(std::ranges::unique(older_inputs_).begin(), older_inputs_.end());
}

void Pass::find_hooks() {
    std::map<std::size_t, std::pair<const Slot*, const Hook*>> by_number;
    const auto find = [&](const Slot* slot, const void* address) {
        for (const auto* hook : recording_.hooks_for(address, options_.first_hook))
            by_number[hook->first.second] = {slot, &hook->second};
    };
    each_slot([&](const Slot* slot) {
        find(slot, slot);
        if (slot->source.defined()) find(slot, &slot->source.body());
    });
    for (const auto& [number, found] : by_number) {
        const auto [slot, hook] = found;
        hooks_[slot].push_back(hook->call);
        hooked_.push_back(slot);
    }
}

void Pass::into_leaves(const Tensor& dy) {
    std::vector<const Slot*> leaves;
    each_slot([&](const Slot* slot) {
        const bool is_leaf = slot->source.defined() && slot->source.requires_grad();
        if (is_leaf) leaves.push_back(slot);
        const bool leads_on = slot->origin != Slot::Origin::Outside;
        interest_[*slot] = is_leaf ? Interest::Target : leads_on ? Interest::OnPath : Interest::None;
    });
    warn_of_cut_paths(recording_, options_, y_, std::nullopt);
    walk(dy);
    for (const Slot* slot : leaves) {
        Tensor& gradient = gradients_[*slot];
        if (gradient.defined()) gradient = new_total(slot->source, std::move(gradient));
    }
    for (const Slot* slot : leaves) {
        Tensor& total = gradients_[*slot];
        if (!total.defined()) continue;
        if (!options_.recorded) recording_.note_cut(total, Cut::Cause::Gradient);
        slot->source.body().grad = std::move(total);
    }
}

Tensors Pass::for_inputs(const Tensor& dy, std::span<Slot* const> inputs) {
    each_slot([this](const Slot* slot) {
        if (slot->origin == Slot::Origin::Released) interest_[*slot] = Interest::OnPath;
    });
    for (const Slot* slot : inputs) interest_[*slot] = Interest::Target;
    find_paths();
    warn_of_cut_paths(recording_, options_, y_, inputs);
    walk(dy);
    Tensors results;
    for (const Slot* slot : inputs) {
        const Tensor& gradient = gradients_[*slot];
        if (!gradient.defined()) {
            results.push_back(zeros_for(*slot));
        } else {
            results.push_back(is_dense(gradient) && is_sole_owner(gradient) ? gradient : gradient.clone());
            if (!options_.recorded) recording_.note_cut(results.back(), Cut::Cause::Gradient);
        }
    }
    return results;
}

void Pass::find_paths() {
    for (std::size_t position = range_.first_entry; position < range_.end_entry; ++position) {
        const Entry& entry = *recording_.entries()[position];
        if (std::ranges::none_of(entry.inputs, [this](const Link& link) { return wants(link.slot); })) continue;
        for (const Link& link : entry.outputs) {
            if (link.slot != nullptr && !wants(link.slot)) interest_[*link.slot] = Interest::OnPath;
        }
    }
}

void Pass::walk(const Tensor& dy) {
    gradients_[y_] = dy.dtype() == y_.dtype ? dy : dy.to(y_.dtype);
    const auto has_gradient = [this](const Link& link) {
        return link.slot != nullptr && gradients_[*link.slot].defined();
    };
    for (std::size_t position = range_.end_entry; position-- > range_.first_entry;) {
        Entry& entry = *recording_.entries()[position];
        if (entry.is_released() || std::ranges::none_of(entry.outputs, has_gradient)) continue;
        if (!hooks_.empty()) [[unlikely]] {
            for (const Link& link : entry.outputs) {
                if (link.slot != nullptr) run_hooks(*link.slot);
            }
        }
        if (std::ranges::any_of(entry.inputs, [this](const Link& link) { return wants(link.slot); }))
            run_rule(entry);
        if (options_.frees) recording_.release(entry);
    }
    for (const Slot* slot : hooked_) run_hooks(*slot);
}

void Pass::run_hooks(const Slot& slot) {
    const auto pending = hooks_.extract(&slot);
    Tensor& gradient = gradients_[slot];
    if (pending.empty() || !gradient.defined()) return;
    for (const GradientHook& hook : pending.mapped()) {
        // A copy, since the gradient may be shared with other tensors' and the hook may write to it.
        const Tensor own = gradient.clone();
        const Tensor result = hook(own);
        require(!result.defined() || (result.shape() == slot.shape && is_floating(result.dtype())), "on_gradient",
                "the hook returned a tensor that is not floating or not of the gradient's shape, {}", slot.shape);
        gradient = result.defined() ? result.to(slot.dtype) : own;
    }
}

void Pass::run_observed_rule(const Entry& entry, BackwardStep& step) {
    const ObservedRule observed(entry.name());
    try {
        entry.type->backward(entry.op, step);
    } catch (...) {
        observed.end();
        throw;
    }
    observed.end();
    const NanWatch* watch = NanWatch::current();
    for (std::size_t i = 0; watch != nullptr && i < entry.inputs.size(); ++i) {
        if (const Slot* slot = entry.inputs[i].slot) watch->check_gradient(entry.name(), i, gradients_[*slot]);
    }
}

[[gnu::noinline]] void Pass::run_recorded_rule(const Entry& entry, BackwardStep& step) {
    UnrecordedReads reads;
    reads_ = &reads;
    run_observed_rule(entry, step);
    reads_ = nullptr;
}

void Pass::run_rule(Entry& entry) {
    if (entry.type->backward == nullptr) [[unlikely]] {
        fail(entry.name(),
             "a gradient has to pass through this op, but it has no backward rule; give it one, or detach() its "
             "input");
    }
    // A second handle keeps the rule from overwriting a gradient that is itself a result.
    Tensors results;
    for (const Link& link : entry.outputs) {
        if (link.slot != nullptr && interest_[*link.slot] == Interest::Target) {
            results.push_back(gradients_[*link.slot]);
        }
    }
    const CallSiteScope site({entry.layer, true});
    BackwardStep step(*this, entry);
    if (options_.recorded) {
        run_recorded_rule(entry, step);
    } else if (innermost_observer == nullptr) {
        entry.type->backward(entry.op, step);
    } else {
        run_observed_rule(entry, step);
    }
    if (entry.outputs.size() > 1) warn_of_ignored_outputs(entry, step.asked_outputs_, gradients_);
    for (const Link& link : entry.outputs) {
        if (link.slot != nullptr && interest_[*link.slot] != Interest::Target) {
            drop(gradients_[*link.slot]);
        }
    }
}

const Tensor* Pass::own_total(const BackwardStep& step, int input) {
    const Tensor& total = step.pass_.gradients_[input_slot(step.entry_, input)];
    return total.defined() && may_add_in_place(total) && is_dense(total) ? &total : nullptr;
}

inline void Pass::add(const Slot& slot, Tensor& gradient) {
    if (slot.origin == Slot::Origin::Released && interest_[slot] != Interest::Target) [[unlikely]] {
        fail(options_.caller,
             "the gradient reaches a tensor of shape {} whose ops an earlier pass has freed; make the tape with "
             "Tape({{.keep = true}}), or detach() that tensor",
             slot.shape);
    }
    if (gradient.dtype() != slot.dtype) gradient = gradient.to(slot.dtype);
    Tensor& total = gradients_[slot];
    if (!total.defined()) {
        // The handle is empty, and an assignment would look for a trace.
        std::construct_at(&total, std::move(gradient));
    } else {
        if (!is_sole_owner(total)) std::swap(total, gradient);
        accumulate(total, gradient);
    }
}

}  // namespace detail

bool BackwardStep::has_dy(int output) const {
    const detail::Slot* slot = detail::link_at(entry_, entry_.outputs, "output", output).slot;
    asked_outputs_ |= detail::bit_for(output);
    return slot != nullptr && pass_.gradients_[*slot].defined();
}

const Tensor& BackwardStep::dy(int output) const {
    const detail::Slot* slot = detail::link_at(entry_, entry_.outputs, "output", output).slot;
    asked_outputs_ |= detail::bit_for(output);
    if (slot != nullptr && pass_.gradients_[*slot].defined()) return pass_.gradients_[*slot];
    return detail::zeros_in_place(entry_, output, pass_.gradients_);
}

const Tensor& BackwardStep::input(int position) const {
    return detail::saved_tensor(pass_.recording_, entry_, entry_.inputs, entry_.type->saves.inputs, "input",
                                position);
}

const Tensor& BackwardStep::output(int position) const {
    return detail::saved_tensor(pass_.recording_, entry_, entry_.outputs, entry_.type->saves.outputs, "output",
                                position);
}

int BackwardStep::input_count() const { return static_cast<int>(entry_.inputs.size()); }
int BackwardStep::output_count() const { return static_cast<int>(entry_.outputs.size()); }

bool BackwardStep::needs(int input) const {
    return input >= 0 && input < input_count() && pass_.wants(entry_.inputs[input].slot);
}

const Shape& BackwardStep::input_shape(int input) const { return detail::input_slot(entry_, input).shape; }
DType BackwardStep::input_dtype(int input) const { return detail::input_slot(entry_, input).dtype; }
Layout BackwardStep::input_layout(int input) const { return detail::input_slot(entry_, input).layout; }

void BackwardStep::give(int input, Tensor gradient) {
    const detail::Slot* slot = detail::link_at(entry_, entry_.inputs, "input", input).slot;
    if (!pass_.wants(slot) || !gradient.defined()) return;
    if (gradient.shape() != slot->shape || !is_floating(gradient.dtype()))
        detail::fail_on_gradient(entry_, input, gradient);
    if (pass_.reads_ != nullptr) [[unlikely]] {
        gradient = pass_.reads_->guarded(entry_.name(), gradient);
    }
    pass_.add(*slot, gradient);
}

}  // namespace tilegrad
