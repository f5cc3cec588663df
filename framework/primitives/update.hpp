#pragma once

#include <cstdint>

namespace tilegrad::detail {

/// The scalars of one parameter's update. A kernel computes them in each step, so that a replayed program follows
/// the schedule.
struct UpdateConstants {
    double step_size = 0;
    double weight_decay = 0;     ///< This much of the parameter is added to the gradient.
    double shrink = 1;           ///< The factor of the parameter before the step.
    double momentum = 0;         ///< The factor of the old running mean or velocity.
    double gradient_weight = 1;  ///< The factor of the gradient that joins it.
    double square_rate = 0;      ///< The weight of the newest value in the running mean of squares.
    double root_scale = 1;       ///< The factor of that mean's root.
    double eps = 0;
};
inline constexpr std::int64_t update_constant_count = sizeof(UpdateConstants) / sizeof(double);

namespace primitive {

/// One optimizer step for one parameter. The inputs are its gradient, and its `UpdateConstants` as a float64
/// vector. The outputs are updated in place: the parameter, and then the state that each `Method` lists.
///
/// If a mean of squares does not fit its dtype, its negated square root is stored instead.
struct Update {
    enum class Method {
        Sgd,                      ///< No state.
        Momentum,                 ///< The velocity.
        Nesterov,                 ///< The velocity.
        Adam,                     ///< The mean, the mean square.
        AmsGrad,                  ///< The mean, the mean square, its maximum.
        RmsProp,                  ///< The mean square.
        RmsPropMomentum,          ///< The mean square, the velocity.
        CenteredRmsProp,          ///< The mean square, the mean.
        CenteredRmsPropMomentum,  ///< The mean square, the mean, the velocity.
    };

    Method method;
};

}  // namespace primitive
}  // namespace tilegrad::detail
