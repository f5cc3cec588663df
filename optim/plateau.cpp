#include "tilegrad/optim/plateau.hpp"

#include <algorithm>
#include <cmath>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/state.hpp"
#include "tilegrad/optim/group.hpp"

namespace tilegrad::optim {
namespace {

constexpr std::string_view plateau_name = "ReduceLROnPlateau";

}  // namespace

ReduceLROnPlateau::ReduceLROnPlateau(Optimizer& optimizer, const PlateauOptions& options)
    : optimizer_(&optimizer), options_(options), best_(options.maximize ? -HUGE_VAL : HUGE_VAL) {
    detail::require(options.factor >= 0 && options.factor < 1, plateau_name,
                    "factor is {}; expected a value in [0, 1)", options.factor);
    detail::require(options.patience >= 0 && options.cooldown >= 0 && options.threshold >= 0 && options.min_lr >= 0,
                    plateau_name,
                    "patience is {}, cooldown {}, threshold {} and min_lr {}; expected 0 or more of each",
                    options.patience, options.cooldown, options.threshold, options.min_lr);
}

void ReduceLROnPlateau::step(double score) {
    const double margin = options_.threshold * (options_.is_relative && std::isfinite(best_) ? std::abs(best_) : 1);
    const bool improves = options_.maximize ? score > best_ + margin : score < best_ - margin;
    if (improves) best_ = score;
    misses_ = improves || cooling_ > 0 ? 0 : misses_ + 1;
    if (cooling_ > 0) --cooling_;
    if (misses_ <= options_.patience) return;
    for (std::size_t group = 0; group < optimizer_->group_count(); ++group) {
        const double lower = std::max(optimizer_->lr(group) * options_.factor, options_.min_lr);
        if (optimizer_->lr(group) - lower > options_.eps) optimizer_->set_lr(lower, group);
    }
    misses_ = 0;
    cooling_ = options_.cooldown;
}

NamedTensors ReduceLROnPlateau::state_dict() const {
    return {{"best", from_vector({best_}, {})},
            {"num_bad_epochs", from_vector({misses_}, {})},
            {"cooldown_counter", from_vector({cooling_}, {})}};
}

void ReduceLROnPlateau::load_state_dict(const NamedTensors& state) {
    detail::require_fit(plateau_name, detail::compare_states(state_dict(), state));
    detail::require_step_counts(plateau_name, state.at("num_bad_epochs"));
    best_ = state.at("best").item<double>();
    misses_ = state.at("num_bad_epochs").item<std::int64_t>();
    cooling_ = state.at("cooldown_counter").item<std::int64_t>();
}

}  // namespace tilegrad::optim
