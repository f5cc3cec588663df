#include "tilegrad/optim/optimizer.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/record/call_queue.hpp"
#include "tilegrad/framework/record/trace.hpp"
#include "tilegrad/framework/region.hpp"
#include "tilegrad/framework/state.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/framework/warn.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/optim/group.hpp"

namespace tilegrad::detail {

Positions due_members(const ParameterGroup& group) {
    Positions due;
    for (std::int64_t i = 0; i < std::ssize(group.members); ++i) {
        const TensorBody& body = group.members[i].parameter.body();
        if (body.requires_grad && body.grad.defined()) due.push_back(i);
    }
    return due;
}

void advance(const ParameterGroup& group, const Positions& due) {
    const Work work{.name = "optimizer_advance",
                    .space = {{.length = std::ssize(group.members)}},
                    .operands = {updates(group.steps), updates(group.constants, {Reach::along(0), Reach::all()}),
                                 reads(group.lr), reads(group.momentum)}};
    launch_with(KernelPromise::OnlyOperands, work, [due, constants_for = group.rule.constants](const Block& block) {
        const Pace pace{*block.views[2].data<double>(), *block.views[3].data<double>()};
        UpdateConstants constants;
        std::int64_t known_step = -1;
        for (const std::int64_t member : due) {
            if (member < block.ranges[0].begin || member >= block.ranges[0].end) continue;
            const std::int64_t step = ++block.views[0].at<std::int64_t>(member);
            if (std::exchange(known_step, step) != step) constants = constants_for(pace, step);
            std::memcpy(&block.views[1].at<double>(member, 0), &constants, sizeof constants);
        }
    });
}

namespace {

/// Takes over whatever has been written to the parameter since the last step.
void refresh_master(const OptimizedParameter& member) {
    const Tensor rounded = member.parameter.detach();
    member.master.copy_from(
        member.master.where(member.master.to(rounded.dtype()) == rounded, rounded.to(DType::Float32)));
}

/// Gets member `i` ready for a step, and says whether it takes part.
bool prepare(const ParameterGroup& group, std::size_t i) {
    const OptimizedParameter& member = group.members[i];
    const TensorBody& body = member.parameter.body();
    if (body.requires_grad && !body.grad.defined() && body.references.is_sole()) {
        warn(group.rule.name,
             "nothing else holds its parameter {} (shape {}), so that can get no gradient. If a layer was "
             "assigned another tensor, make the optimizer after that, or write the values with copy_from()",
             i, body.shape);
    }
    if (active_trace != nullptr) {
        active_trace->note_trainability(member.parameter);
        if (body.requires_grad) active_trace->note_gradient(member.parameter, GradientUse::Read);
    }
    if (!body.requires_grad || !body.grad.defined()) return false;
    if (member.master.defined()) {
        refresh_master(member);
    } else if (size_of(body.dtype) == 2) {
        warn(group.rule.name,
             "a parameter became {} after the optimizer was made, so it has no master weights, and small steps are "
             "lost. Make the optimizer after to()",
             body.dtype);
    }
    return true;
}

void update(const UpdateRule& rule, const OptimizedParameter& member) {
    const Tensor& gradient = member.parameter.body().grad;
    require(gradient.shape() == member.parameter.shape(), rule.name,
            "a parameter of shape {} has a gradient of shape {}", member.parameter.shape(), gradient.shape());
    const Tensor* const inputs[] = {&gradient, &member.constants};
    SmallVector<const Tensor*> targets{member.master.defined() ? &member.master : &member.parameter};
    for (const Tensor& state : member.state) targets.push_back(&state);
    for (const Tensor* target : targets) note_write(rule.name, *target);
    submit({rule.name, primitive::Update{rule.method}, inputs, {targets.data(), targets.size()}});
    if (!member.master.defined()) return;
    note_write(rule.name, member.parameter);
    copy(rule.name, member.master, member.parameter);
}

/// Whether two parameters on one storage share elements, and neither is frozen.
bool share_trained_memory(const TensorBody& a, const TensorBody& b) {
    const auto is_frozen = [](const TensorBody& x) { return x.is_declared && !x.requires_grad; };
    const auto region = [](const TensorBody& x) { return Region(x.data, x.dtype, x.shape, x.strides); };
    return !is_frozen(a) && !is_frozen(b) && may_overlap(region(a), region(b));
}

/// Checks `parameters` against each other and the `earlier` ones, and returns their own index.
ParameterIndex checked_index(std::string_view name, const Tensors& parameters, const ParameterIndex& earlier) {
    require(!parameters.empty(), name,
            "got no parameters; a module lists only what it declared with TILEGRAD_CHILD, add or add_parameter, "
            "and trainable_parameters() leaves out the frozen ones");
    ParameterIndex fresh;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
        const Tensor& parameter = parameters[i];
        require(parameter.defined(), name, "parameter {} is undefined", i);
        require_floating(name, "parameter", parameter);
        const TensorBody& body = parameter.body();
        require(!earlier.bodies.contains(&body) && fresh.bodies.insert(&body).second, name,
                "parameter {}, of shape {}, was given before and would be updated twice; give each once", i,
                parameter.shape());
        const auto has_overlap = [&](const ParameterIndex& index) {
            const auto [first, last] = index.by_storage.equal_range(body.storage);
            return std::any_of(first, last,
                               [&](const auto& other) { return share_trained_memory(*other.second, body); });
        };
        if (has_overlap(earlier) || has_overlap(fresh)) {
            warn(
                name,
                "parameter {}, of shape {}, shares memory with an earlier one, and no update would get their whole "
                "gradient. Share the parameter itself and take the view in forward(), or clone() it",
                i, parameter.shape());
        }
        fresh.by_storage.emplace(body.storage, &body);
    }
    return fresh;
}

}  // namespace

void require_step_counts(std::string_view subject, const Tensor& saved) {
    for (const std::int64_t count : saved.to_vector<std::int64_t>()) {
        require(count >= 0 && count <= max_elements, subject,
                "a saved step count is {}, so nothing was loaded; expected 0 to 2^48", count);
    }
}

}  // namespace tilegrad::detail

namespace tilegrad::optim {

Optimizer::Optimizer() = default;
Optimizer::Optimizer(Optimizer&& other) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&& other) noexcept {
    if (this == &other) return *this;
    if (!groups_.empty()) *groups_.back().is_last = false;
    groups_ = std::move(other.groups_);
    index_ = std::move(other.index_);
    own_state_ = std::move(other.own_state_);
    return *this;
}

Optimizer::~Optimizer() = default;

// The state is made here, not in the first step, which might be captured and would then clear it on every run.
void Optimizer::add(const Tensors& parameters, detail::UpdateRule rule) {
    if (!index_) index_ = std::make_unique<detail::ParameterIndex>();
    detail::ParameterIndex added = detail::checked_index(rule.name, parameters, *index_);
    const std::int64_t count = std::ssize(parameters);
    detail::ParameterGroup group;
    group.lr = full({}, rule.pace.lr, DType::Float64);
    group.momentum = full({}, rule.pace.momentum, DType::Float64);
    group.scheduled = from_vector({rule.pace.lr, 0.0, 0.0}, {3});
    group.steps = zeros({count}, DType::Int64);
    group.constants = zeros({count, detail::update_constant_count}, DType::Float64);
    for (std::int64_t i = 0; i < count; ++i) {
        Tensors state(rule.state_names.size());
        for (Tensor& tensor : state) {
            tensor = detail::new_tensor_like(parameters[i], detail::compute_dtype(parameters[i].dtype()));
            tensor.fill(0);
        }
        group.members.push_back({parameters[i], std::move(state),
                                 detail::strided_view(group.constants, {detail::update_constant_count}, {1},
                                                      i * detail::update_constant_count)});
        if (size_of(parameters[i].dtype()) == 2)
            group.members.back().master = parameters[i].detach().to(DType::Float32);
    }
    group.rule = std::move(rule);
    groups_.push_back(std::move(group));
    index_->bodies.merge(added.bodies);
    index_->by_storage.merge(added.by_storage);
    if (groups_.size() > 1) *groups_[groups_.size() - 2].is_last = false;
}

void Optimizer::step() {
    if (detail::active_trace != nullptr && !groups_.empty()) {
        detail::active_trace->note_flag(groups_.back().is_last,
                                        "its optimizer has got another group, or was replaced, since the Program "
                                        "was made. Its runs go on with the old groups; make the Program again");
    }
    bool any_due = false;
    for (const detail::ParameterGroup& group : groups_) {
        for (std::size_t i = 0; i < group.members.size(); ++i) any_due |= detail::prepare(group, i);
    }
    update_all();
    detail::require(
        any_due, group_at(0).rule.name,
        "no parameter has a gradient. In each step make a Tape, run the model, and call tape.backward(loss), "
        "step() and zero_grad(), in that order. Frozen parameters get no gradient");
}

void Optimizer::update_all() {
    // A step that fails must not leave some parameters a step ahead of the others.
    detail::CallQueue queue(groups_.empty() ? 0 : groups_[0].members.size() + 1);
    for (const detail::ParameterGroup& group : groups_) {
        const detail::Positions due = detail::due_members(group);
        if (due.empty()) continue;
        detail::advance(group, due);
        for (const std::int64_t member : due) detail::update(group.rule, group.members[member]);
    }
    queue.run();
}

void Optimizer::zero_grad() {
    for (const detail::ParameterGroup& group : groups_) {
        for (const detail::OptimizedParameter& member : group.members) member.parameter.set_grad({});
    }
}

const detail::ParameterGroup& Optimizer::group_at(std::size_t index) const {
    detail::require(index < groups_.size(), "optimizer", "there is no group {}, only {} from 0 on", index,
                    groups_.size());
    return groups_[index];
}

double Optimizer::lr(std::size_t group) const { return group_at(group).lr.item<double>(); }

double Optimizer::momentum(std::size_t group) const { return group_at(group).momentum.item<double>(); }

void Optimizer::set_lr(double lr) {
    for (std::size_t group = 0; group < groups_.size(); ++group) set_lr(lr, group);
}

void Optimizer::set_lr(double lr, std::size_t group) {
    detail::require(std::isfinite(lr) && lr >= 0, "set_lr", "lr is {}, expected a finite value of 0 or more", lr);
    const detail::ParameterGroup& target = group_at(group);
    launch({.name = "set_lr", .operands = {updates(target.lr), updates(target.scheduled, {Reach::all()})}},
           [lr](const Block& block) {
               *block.views[0].data<double>() = lr;
               *block.views[1].data<detail::ScheduledRate>() = {.product = lr};
           });
}

std::size_t Optimizer::group_count() const { return groups_.size(); }

Tensors Optimizer::parameters() const {
    Tensors all;
    for (const detail::ParameterGroup& group : groups_) {
        for (const detail::OptimizedParameter& member : group.members) all.push_back(member.parameter);
    }
    return all;
}

NamedTensors Optimizer::state_dict() const {
    NamedTensors state = own_state_;
    for (std::size_t g = 0; g < groups_.size(); ++g) {
        const detail::ParameterGroup& group = groups_[g];
        state[fmt::format("{}.lr", g)] = group.lr;
        state[fmt::format("{}.momentum", g)] = group.momentum;
        state[fmt::format("{}.steps", g)] = group.steps;
        for (std::size_t m = 0; m < group.members.size(); ++m) {
            const Tensor& master = group.members[m].master;
            if (master.defined()) state[fmt::format("{}.{}.{}", g, detail::master_key, m)] = master;
            for (std::size_t s = 0; s < group.rule.state_names.size(); ++s) {
                state[fmt::format("{}.{}.{}", g, group.rule.state_names[s], m)] = group.members[m].state[s];
            }
        }
    }
    return state;
}

void Optimizer::load_state_dict(const NamedTensors& state) {
    const NamedTensors own = state_dict();
    // A state may come from parameters of another dtype, or from a release without master weights.
    const auto is_master = [](const std::string& key) {
        return key.find(fmt::format(".{}.", detail::master_key)) != key.npos;
    };
    StateMismatch mismatch = detail::compare_states(own, state);
    std::erase_if(mismatch.missing, is_master);
    std::erase_if(mismatch.extra, is_master);
    detail::require_fit(group_at(0).rule.name, mismatch);
    for (std::size_t g = 0; g < groups_.size(); ++g) {
        detail::require_step_counts(groups_[g].rule.name, state.at(fmt::format("{}.steps", g)));
    }
    detail::copy_state(own, state);
    for (const auto& [key, master] : own) {
        // NaN rounds to no parameter, so the next step starts from that.
        if (!state.contains(key)) master.fill(NAN);
    }
}

}  // namespace tilegrad::optim
