#include "tilegrad/optim/custom.hpp"

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/autocast.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/optim/group.hpp"

namespace tilegrad::optim {

void CustomOptimizer::add_group(const Tensors& parameters, const CustomOptions& options) {
    constexpr std::string_view name = "CustomOptimizer";
    detail::require(std::isfinite(options.lr) && options.lr >= 0, name,
                    "lr is {}, expected a finite value of 0 or more", options.lr);
    for (const std::string& key : options.state) {
        detail::require(std::ranges::count(options.state, key) == 1 && key != detail::master_key, name,
                        "the state's name '{}' is taken", key);
    }
    add(parameters,
        {.name = name,
         .pace = {options.lr, options.momentum.value_or(0)},
         .state_names = options.state,
         .has_momentum = options.momentum.has_value(),
         .constants = [](detail::Pace /*pace*/, std::int64_t /*step*/) { return detail::UpdateConstants(); }});
}

void CustomOptimizer::update_all() {
    const NoGrad untracked;
    const Autocast exact(std::nullopt);
    for (std::size_t number = 0; number < groups_.size(); ++number) {
        const detail::ParameterGroup& group = groups_[number];
        const detail::Positions due = detail::due_members(group);
        if (!due.empty()) detail::advance(group, due);
        for (const std::int64_t position : due) {
            const detail::OptimizedParameter& member = group.members[position];
            const Tensor values = member.master.defined() ? member.master : member.parameter.detach();
            update({values, member.parameter.grad().to(values.dtype()), member.state, group.lr, group.momentum,
                    group.steps[position], number});
            if (member.master.defined()) member.parameter.copy_from(values);
        }
    }
}

}  // namespace tilegrad::optim
