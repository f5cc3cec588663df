#include "tilegrad/nn/moving_average.hpp"

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"

namespace tilegrad::nn {
namespace {

constexpr std::string_view average_name = "ExponentialMovingAverage";

}  // namespace

ExponentialMovingAverage::ExponentialMovingAverage(const Module& model, double decay)
    : model_(&model), decay_(decay), averages_(model.state_dict()) {
    detail::require(decay >= 0 && decay <= 1, average_name, "the decay is {}; expected 0 to 1", decay);
    for (auto& [key, value] : averages_)
        value = (is_floating(value.dtype()) ? detail::widened(value) : value).clone();
}

void ExponentialMovingAverage::update() {
    const NoGrad untracked;
    const NamedTensors now = model_->state_dict();
    const StateMismatch mismatch = detail::compare_states(averages_, now);
    detail::require(mismatch.empty(), average_name, "the model has changed since the average was made:\n{}",
                    mismatch);
    for (const auto& [key, average] : averages_) {
        const Tensor& value = now.at(key);
        if (!is_floating(value.dtype())) {
            average.copy_from(value);
            continue;
        }
        // A mask of infinities must not become NaN.
        const Tensor target = value.to(average.dtype());
        average.copy_from(where(target == average, average, average + (target - average) * (1 - decay_)));
    }
}

void ExponentialMovingAverage::load_state_dict(const NamedTensors& state) {
    detail::require_fit(average_name, detail::compare_states(averages_, state));
    detail::copy_state(averages_, state);
}

}  // namespace tilegrad::nn
