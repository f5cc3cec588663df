#include "tilegrad/optim/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/record/trace.hpp"
#include "tilegrad/framework/state.hpp"
#include "tilegrad/framework/warn.hpp"
#include "tilegrad/optim/group.hpp"

namespace tilegrad::optim {
namespace {

using detail::require;
using detail::ScheduledRate;

/// In the state of a schedule whose rates something else has changed too: each group's product and zeros.
constexpr const char* rates_key = "rates";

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

/// What stands in a product for `lr`, a value of a curve with that base. A zero is counted instead.
double nonzero(double lr, double base_lr) {
    if (lr > 0) return lr;
    return base_lr > 0 ? base_lr : 1;
}

/// The rate of a group that only one curve has changed, to `lr`.
ScheduledRate sole_rate(double lr, double base_lr) { return {nonzero(lr, base_lr), lr > 0 ? 0.0 : 1.0}; }

/// Replaces the factor of a curve whose value goes from `earlier` to `later`.
void move_rate(ScheduledRate& rate, double earlier, double later, double base_lr) {
    const double from = nonzero(earlier, base_lr);
    const double to = nonzero(later, base_lr);
    // A schedule that acts alone gives its curve's very values.
    rate.product = rate.product == from ? to : rate.product * (to / from);
    if (earlier == 0 && rate.zeros > 0) --rate.zeros;
    if (later == 0) ++rate.zeros;
}

ScheduledRate rate_of(const detail::ParameterGroup& group) {
    const double* values = group.scheduled.data<double>();
    return {values[0], values[1], values[2]};
}

void set_rate(const detail::ParameterGroup& group, const ScheduledRate& rate) {
    std::ranges::copy(std::array{rate.product, rate.zeros, rate.shared_base},
                      group.scheduled.mutable_data<double>());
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
    std::vector<double> bases;
    std::vector<ScheduledRate> rates;
    for (const detail::ParameterGroup& group : optimizer.groups_) {
        require(group.rule.has_momentum || !curve_.momentum, "Schedule",
                "the curve changes the momentum, but this {} has none; give it a momentum above 0, or one_cycle "
                "{{.cycle_momentum = false}}",
                group.rule.name);
        const auto lr = group.lr.item<double>();
        ScheduledRate& rate = rates.emplace_back(rate_of(group));
        if (rate.shared_base == 0 || rate.value() != lr) {
            rate = sole_rate(lr, lr);
            rate.shared_base = lr;
        }
        bases.push_back(rate.shared_base);
    }
    base_lrs_ = from_vector(bases, {std::ssize(bases)});
    curve_lrs_ = base_lrs_.clone();
    for (std::size_t i = 0; i < rates.size(); ++i) set_rate(optimizer.groups_[i], rates[i]);
    advance(0);
}

void Schedule::step() {
    if (detail::active_trace == nullptr) warn_of_other_rates();
    advance(1);
}

void Schedule::warn_of_other_rates() const {
    for (std::int64_t i = 0; i < std::min(base_lrs_.numel(), std::ssize(optimizer_.groups_)); ++i) {
        const double lr = *optimizer_.groups_[i].lr.data<double>();
        ScheduledRate rate = rate_of(optimizer_.groups_[i]);
        if (rate.value() != lr) {
            detail::warn(
                "Schedule",
                "the optimizer was loaded with the rate {}, but the schedule goes on from its own, {}. Load "
                "the schedule's state too, or call set_lr() to go on from the loaded rate",
                lr, rate.value());
        }
        const double on_curve = curve_lrs_.data<double>()[i];
        const double base_lr = base_lrs_.data<double>()[i];
        if (rate.value() <= on_curve) continue;
        const double next = checked_lr(curve_, steps_taken() + 1, base_lr);
        move_rate(rate, on_curve, next, base_lr);
        if (next > on_curve && next <= base_lr && rate.value() > base_lr * (1 + 1e-9)) {
            detail::warn(
                "Schedule",
                "the rate was raised while the curve is low, and now grows with it to {}, past the base of "
                "{}. To choose the peak, call set_lr() before making the schedule",
                rate.value(), base_lr);
        }
    }
}

void Schedule::advance(std::int64_t steps) {
    require(std::ssize(optimizer_.groups_) == base_lrs_.numel(), "Schedule",
            "it was made for {} groups, but the optimizer now has {}; add all groups first", base_lrs_.numel(),
            optimizer_.groups_.size());
    Work work{.name = "schedule_advance",
              .space = {Axis::whole(base_lrs_.numel())},
              .operands = {updates(steps_), reads(base_lrs_), updates(curve_lrs_)}};
    for (const detail::ParameterGroup& group : optimizer_.groups_) {
        work.operands.push_back(updates(group.lr));
        work.operands.push_back(updates(group.momentum));
        work.operands.push_back(updates(group.scheduled, {Reach::all()}));
    }
    launch(work, [steps, curve = curve_](const Block& block) {
        const std::int64_t step = *block.views[0].data<std::int64_t>() += steps;
        for (std::int64_t group = 0; group < block.ranges[0].end; ++group) {
            const View* own = &block.views[3 + 3 * group];
            const double base_lr = block.views[1].at<double>(group);
            const double lr = checked_lr(curve, step, base_lr);
            ScheduledRate& rate = *own[2].data<ScheduledRate>();
            move_rate(rate, std::exchange(block.views[2].at<double>(group), lr), lr, base_lr);
            if (steps > 0) rate.shared_base = 0;
            *own[0].data<double>() = rate.value();
            if (curve.momentum) *own[1].data<double>() = curve.momentum(step);
        }
    });
}

NamedTensors Schedule::state_dict() const {
    NamedTensors state{{"steps", steps_}, {"base_lrs", base_lrs_}};
    std::vector<double> rates;
    bool acts_alone = true;
    for (std::int64_t group = 0; group < base_lrs_.numel(); ++group) {
        const ScheduledRate rate = rate_of(optimizer_.group_at(group));
        const ScheduledRate sole = sole_rate(curve_lrs_.data<double>()[group], base_lrs_.data<double>()[group]);
        acts_alone &= rate.product == sole.product && rate.zeros == sole.zeros;
        rates.insert(rates.end(), {rate.product, rate.zeros});
    }
    if (!acts_alone) state[rates_key] = from_vector(rates, {base_lrs_.numel(), 2});
    return state;
}

void Schedule::load_state_dict(const NamedTensors& state) {
    const Tensor products = zeros({base_lrs_.numel(), 2}, DType::Float64);
    NamedTensors own{{"steps", steps_}, {"base_lrs", base_lrs_}};
    const bool acts_alone = !state.contains(rates_key);
    if (!acts_alone) own[rates_key] = products;
    detail::require_fit("Schedule", detail::compare_states(own, state));
    detail::require_step_counts("Schedule", state.at("steps"));
    // A state that is refused must change nothing.
    const std::vector<double> bases = state.at("base_lrs").to_vector<double>();
    std::vector<double> lrs;
    lrs.reserve(bases.size());
    for (const double base_lr : bases)
        lrs.push_back(checked_lr(curve_, state.at("steps").item<std::int64_t>(), base_lr));
    for (const double value : (acts_alone ? products : state.at(rates_key)).to_vector<double>()) {
        require(std::isfinite(value) && value >= 0, "Schedule",
                "the saved '{}' hold {}, so nothing was loaded; expected finite values of 0 or more", rates_key,
                value);
    }
    detail::copy_state(own, state);
    std::ranges::copy(lrs, curve_lrs_.mutable_data<double>());
    for (std::size_t group = 0; group < lrs.size(); ++group) {
        const double* saved = products.data<double>() + 2 * group;
        set_rate(optimizer_.group_at(group),
                 acts_alone ? sole_rate(lrs[group], bases[group]) : ScheduledRate{saved[0], saved[1]});
    }
    advance(0);
}

}  // namespace tilegrad::optim
