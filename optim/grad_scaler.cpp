#include "tilegrad/optim/grad_scaler.hpp"

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/record/trace.hpp"
#include "tilegrad/framework/state.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/optim/group.hpp"

namespace tilegrad::optim {
namespace {

constexpr std::string_view scaler_name = "GradScaler";

double checked_scale(double scale) {
    detail::require(std::isfinite(scale) && scale > 0, scaler_name,
                    "the scale is {}; expected a finite one above 0", scale);
    return scale;
}

}  // namespace

GradScaler::GradScaler(const GradScalerOptions& options)
    : options_(options), scale_(options.enabled ? checked_scale(options.init_scale) : 1) {
    detail::require(options.growth_factor > 1 && options.backoff_factor > 0 && options.backoff_factor < 1 &&
                        options.growth_interval > 0,
                    scaler_name,
                    "growth_factor is {}, backoff_factor {} and growth_interval {}; expected above 1, between 0 "
                    "and 1, and above 0",
                    options.growth_factor, options.backoff_factor, options.growth_interval);
}

Tensor GradScaler::scale(const Tensor& loss) const {
    detail::require(!options_.enabled || detail::active_trace == nullptr, scaler_name,
                    "a Program would keep the present scale for ever. Use bfloat16, which needs no scaler");
    return detail::widened(loss) * scale_;
}

void GradScaler::unscale(Optimizer& optimizer) {
    if (!options_.enabled) return;
    detail::require(
        !turns_.contains(&optimizer), scaler_name,
        "this optimizer's gradients have been unscaled since the last update(); call that after each step");
    const NoGrad untracked;
    Tensors parameters = optimizer.parameters();
    std::erase_if(parameters, [](const Tensor& parameter) { return !parameter.grad().defined(); });
    for (const Tensor& parameter : parameters) {
        detail::require(parameter.dtype() != DType::Float16, scaler_name,
                        "a parameter is float16, whose gradient would lose what the scale has saved. Keep the "
                        "parameters in float32, and run the model under an Autocast");
    }
    Tensor is_finite = ones({}, DType::Bool);
    for (const Tensor& parameter : parameters) {
        parameter.set_grad(parameter.grad() / scale_);
        is_finite = is_finite & isfinite(parameter.grad()).all();
    }
    detail::require_readable(scaler_name, is_finite, "Use bfloat16, which needs no scaler");
    turns_[&optimizer] = {is_finite.item<bool>()};
}

bool GradScaler::step(Optimizer& optimizer) {
    if (options_.enabled) {
        if (!turns_.contains(&optimizer) || turns_[&optimizer].has_stepped) unscale(optimizer);
        turns_[&optimizer].has_stepped = true;
        if (!turns_[&optimizer].is_finite) return false;
    }
    optimizer.step();
    return true;
}

void GradScaler::update() {
    if (!options_.enabled) return;
    detail::require(!turns_.empty(), scaler_name, "update() comes before any step(optimizer); expected it after");
    const bool is_finite = std::ranges::all_of(turns_, [](const auto& turn) { return turn.second.is_finite; });
    turns_.clear();
    good_steps_ = is_finite ? good_steps_ + 1 : 0;
    if (!is_finite) {
        // Otherwise every further step would be left out without a word.
        detail::require(
            scale_ > 0x1p-64, scaler_name,
            "the gradients are not finite even at a scale of {}, so the model or the loss gives NaN or infinity",
            scale_);
        scale_ *= options_.backoff_factor;
    } else if (good_steps_ >= options_.growth_interval) {
        good_steps_ = 0;
        if (scale_ * options_.growth_factor < 0x1p127) scale_ *= options_.growth_factor;
    }
}

NamedTensors GradScaler::state_dict() const {
    return {{"scale", from_vector({scale_}, {})}, {"_growth_tracker", from_vector({good_steps_}, {})}};
}

void GradScaler::load_state_dict(const NamedTensors& state) {
    detail::require_fit(scaler_name, detail::compare_states(state_dict(), state));
    detail::require_step_counts(scaler_name, state.at("_growth_tracker"));
    if (options_.enabled) scale_ = checked_scale(state.at("scale").item<double>());
    good_steps_ = state.at("_growth_tracker").item<std::int64_t>();
}

}  // namespace tilegrad::optim
