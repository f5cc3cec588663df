// What an optimizer holds. Whatever changes from step to step is in a tensor, which kernels read and advance.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string_view>
#include <vector>

#include "tilegrad/framework/primitives/update.hpp"
#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// The options that a schedule can change.
struct Pace {
    double lr = 0;
    double momentum = 0;
};

/// One optimizer with its options filled in.
struct UpdateRule {
    std::string_view name;
    Pace pace;  ///< At the start.
    primitive::Update::Method method{};
    std::vector<std::string> state_names;  ///< As in PyTorch, in the order of the rows.
    bool has_momentum = false;
    /// The constants for a parameter's update number `step`, counted from 1.
    std::function<UpdateConstants(Pace pace, std::int64_t step)> constants;
};

/// A parameter and what is kept for it.
struct OptimizedParameter {
    Tensor parameter;
    Tensors state;
    Tensor constants;  ///< Its row of the group's.
    Tensor master;     ///< The float32 values of a 16-bit parameter. They count where they round to it.
};

/// A group's learning rate as a product, to which each schedule gives one factor. Factors of zero are counted
/// apart, so that they can be taken out again.
struct ScheduledRate {
    double product = 0;
    double zeros = 0;
    double shared_base = 0;  ///< The rate before any schedule, until one of them takes a step. Otherwise 0.

    double value() const { return zeros > 0 ? 0 : product; }
};

/// Parameters that share a rule.
struct ParameterGroup {
    UpdateRule rule;
    std::vector<OptimizedParameter> members;
    Tensor lr;         ///< 0-D float64.
    Tensor momentum;   ///< 0-D float64.
    Tensor steps;      ///< The updates that each member has had, as int64.
    Tensor constants;  ///< One UpdateConstants per member, as float64.
    Tensor scheduled;  ///< One ScheduledRate, as float64.
    std::shared_ptr<bool> is_last = std::make_shared<bool>(true);  ///< For the Programs that have traced a step.
};

/// Finds the parameters that a new one may repeat or overlap. It holds no handles, since a step counts those.
struct ParameterIndex {
    std::set<const TensorBody*> bodies;
    std::multimap<const Storage*, const TensorBody*> by_storage;
};

inline constexpr std::string_view master_key = "master";

using Positions = SmallVector<std::int64_t, 16>;
/// The members that take part in this step.
Positions due_members(const ParameterGroup& group);
/// Counts the step of each due member, and works out its constants.
void advance(const ParameterGroup& group, const Positions& due);

/// Fails unless a run can have taken these numbers of steps, and can go on counting.
void require_step_counts(std::string_view subject, const Tensor& saved);

}  // namespace tilegrad::detail
