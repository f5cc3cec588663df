// The optimizers' row kernels. The rows are the gradient, the parameter, then the state in the order named here.
//
// A mean of squares that its dtype cannot hold is stored as its root, with a minus sign.
#pragma once

#include "tilegrad/framework/pointwise.hpp"

namespace tilegrad::detail {

/// The numbers in one parameter's update. A kernel works them out each step, so that replays follow a schedule.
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

struct UpdateRows {
    RowKernel float32 = nullptr;
    RowKernel float64 = nullptr;
};

struct UpdateKernels {
    UpdateRows sgd;            ///< No state.
    UpdateRows momentum[2];    ///< By [nesterov]. The velocity.
    UpdateRows adam[2];        ///< By [amsgrad]. The mean, the mean square, and with amsgrad its maximum.
    UpdateRows rmsprop[2][2];  ///< By [centered][momentum]. The mean square, then the mean and velocity if used.
};

}  // namespace tilegrad::detail
