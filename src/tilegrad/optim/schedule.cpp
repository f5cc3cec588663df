#include "tilegrad/optim/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/state.hpp"
#include "tilegrad/optim/group.hpp"

namespace tilegrad::optim {
namespace {

using detail::require;

void require_positive(std::string_view curve, std::string_view option, double value) {
    require(std::isfinite(value) && value > 0, curve, "{} is {}, expected a finite value above 0", option, value);
}

void require_fraction(std::string_view curve, std::string_view option, double value) {
    require(value >= 0 && value <= 1, curve, "{} is {}, expected a value from 0 to 1", option, value);
}

/// `from` at progress 0 and `to` at 1.
double along_cosine(double from, double to, double progress) {
    return to + (from - to) * (1 + std::cos(std::numbers::pi * progress)) / 2;
}

double checked_lr(const Curve& curve, std::int64_t step, double base_lr) {
    const double lr = curve.lr(step, base_lr);
    require(std::isfinite(lr) && lr >= 0, "Schedule",
            "the curve gives the rate {} at step {}, expected a finite value of 0 or more", lr, step);
    return lr;
}

}  // namespace

Curve constant() {
    return {[](std::int64_t /*step*/, double base_lr) { return base_lr; }};
}

Curve step_decay(std::int64_t period, double gamma) {
    require_positive("step_decay", "period", period);
    require_positive("step_decay", "gamma", gamma);
    return {[=](std::int64_t step, double base_lr) {
        const std::int64_t periods = step / period;
        return base_lr * std::pow(gamma, periods);
    }};
}

Curve milestone_decay(const Ints& milestones, double gamma) {
    require_positive("milestone_decay", "gamma", gamma);
    return {[=](std::int64_t step, double base_lr) {
        return base_lr * std::pow(gamma, std::ranges::count_if(milestones, [=](auto at) { return at <= step; }));
    }};
}

Curve cosine(std::int64_t steps, double min_lr) {
    require_positive("cosine", "steps", steps);
    require(std::isfinite(min_lr) && min_lr >= 0, "cosine", "min_lr is {}, expected 0 or more", min_lr);
    return {[=](std::int64_t step, double base_lr) {
        return along_cosine(base_lr, min_lr, static_cast<double>(step) / steps);
    }};
}

Curve warm_up(std::int64_t steps, Curve then, double start_factor) {
    require(steps >= 0, "warm_up", "steps is {}, expected 0 or more", steps);
    require_fraction("warm_up", "start_factor", start_factor);
    require(then.lr != nullptr, "warm_up", "the curve that follows has no lr function");
    Curve curve{[=, lr = std::move(then.lr)](std::int64_t step, double base_lr) {
        if (step >= steps) return lr(step - steps, base_lr);
        return lr(0, base_lr) * std::lerp(start_factor, 1.0, static_cast<double>(step) / steps);
    }};
    if (then.momentum) {
        curve.momentum = [=, momentum = std::move(then.momentum)](std::int64_t step) {
            return momentum(std::max<std::int64_t>(step - steps, 0));
        };
    }
    return curve;
}

Curve one_cycle(std::int64_t steps, const OneCycleOptions& options) {
    require_positive("one_cycle", "steps", steps);
    require_positive("one_cycle", "div_factor", options.div_factor);
    require_positive("one_cycle", "final_div_factor", options.final_div_factor);
    require_fraction("one_cycle", "pct_start", options.pct_start);
    require_fraction("one_cycle", "base_momentum", options.base_momentum);
    require_fraction("one_cycle", "max_momentum", options.max_momentum);
    const double peak_at = options.pct_start * steps - 1;
    const double end_at = static_cast<double>(steps - 1);
    const auto cycle = [=](std::int64_t step, double first, double peak, double last) {
        const double at = std::min(static_cast<double>(step), end_at);
        if (at == peak_at) return peak;
        if (at < peak_at) return along_cosine(first, peak, at / peak_at);
        return along_cosine(peak, last, (at - peak_at) / (end_at - peak_at));
    };
    Curve curve{[=](std::int64_t step, double peak) {
        const double first = peak / options.div_factor;
        return cycle(step, first, peak, first / options.final_div_factor);
    }};
    if (options.cycle_momentum) {
        curve.momentum = [=](std::int64_t step) {
            return cycle(step, options.max_momentum, options.base_momentum, options.max_momentum);
        };
    }
    return curve;
}

Schedule::Schedule(Optimizer& optimizer, Curve curve)
    : optimizer_(optimizer), curve_(std::move(curve)), steps_(zeros({}, DType::Int64)) {
    require(curve_.lr != nullptr, "Schedule", "the curve has no lr function");
    std::vector<double> rates;
    for (const detail::ParameterGroup& group : optimizer.groups_) {
        require(group.rule.has_momentum || !curve_.momentum, "Schedule",
                "the curve changes the momentum, but this {} has none; give it a momentum above 0, or one_cycle "
                "{{.cycle_momentum = false}}",
                group.rule.name);
        rates.push_back(group.lr.item<double>());
    }
    base_lrs_ = from_vector(rates, {std::ssize(rates)});
    advance(0);
}

void Schedule::step() { advance(1); }

void Schedule::advance(std::int64_t steps) {
    require(std::ssize(optimizer_.groups_) == base_lrs_.numel(), "Schedule",
            "it was made for {} groups, but the optimizer now has {}; add all groups first", base_lrs_.numel(),
            optimizer_.groups_.size());
    Work work{.name = "schedule_advance",
              .space = {Axis::whole(base_lrs_.numel())},
              .operands = {updates(steps_), reads(base_lrs_)}};
    for (const detail::ParameterGroup& group : optimizer_.groups_) {
        work.operands.push_back(updates(group.lr));
        work.operands.push_back(updates(group.momentum));
    }
    launch(work, [steps, curve = curve_](const Block& block) {
        const std::int64_t step = *block.views[0].data<std::int64_t>() += steps;
        for (std::int64_t group = 0; group < block.ranges[0].end; ++group) {
            *block.views[2 + 2 * group].data<double>() = checked_lr(curve, step, block.views[1].at<double>(group));
            if (curve.momentum) *block.views[3 + 2 * group].data<double>() = curve.momentum(step);
        }
    });
}

NamedTensors Schedule::state_dict() const { return {{"steps", steps_}, {"base_lrs", base_lrs_}}; }

void Schedule::load_state_dict(const NamedTensors& state) {
    const NamedTensors own = state_dict();
    detail::require_fit("Schedule", detail::compare_states(own, state));
    detail::require_step_counts("Schedule", state.at("steps"));
    // A state that the curve refuses must change nothing.
    for (const double base_lr : state.at("base_lrs").to_vector<double>()) {
        checked_lr(curve_, state.at("steps").item<std::int64_t>(), base_lr);
    }
    detail::copy_state(own, state);
    advance(0);
}

}  // namespace tilegrad::optim
