// Loss scaling, which keeps small float16 gradients from rounding to 0:
//
//     tape.backward(scaler.scale(loss));
//     scaler.step(optimizer);
//     scaler.update();
#pragma once

#include <map>

#include "tilegrad/optim/optimizer.hpp"

namespace tilegrad::optim {

/// The arguments of PyTorch's GradScaler.
struct GradScalerOptions {
    double init_scale = 65536;            ///< The initial factor by which the loss is multiplied.
    double growth_factor = 2;             ///< Multiplies the scale after `growth_interval` steps without overflow.
    double backoff_factor = 0.5;          ///< Multiplies the scale after a step with overflow.
    std::int64_t growth_interval = 2000;  ///< The number of steps in a row without overflow before the scale grows.
    bool enabled = true;                  ///< If false, the loss is not scaled and no step is skipped.
};

/// Dynamic loss scaling for float16 training. It keeps the scale as large as possible, and skips the steps whose
/// gradients overflow. It cannot be used in a compiled function; use bfloat16 there, which needs no scaling.
class GradScaler {
public:
    explicit GradScaler(const GradScalerOptions& options = {});

    /// Returns `loss` times the scale, in float32 or float64.
    Tensor scale(const Tensor& loss) const;
    /// Divides the gradients by the scale. Call it if you want to clip them; otherwise `step` does it for you.
    void unscale(Optimizer& optimizer);
    /// Calls the optimizer's `step` if all its gradients are finite, and returns whether it did.
    bool step(Optimizer& optimizer);
    /// Adjusts the scale. Call it once per iteration, after `step` for every optimizer.
    void update();
    /// The current scale.
    double get_scale() const { return scale_; }

    /// The scale, and the number of steps since it last changed.
    NamedTensors state_dict() const;
    /// Restores a state that `state_dict` returned.
    void load_state_dict(const NamedTensors& state);

private:
    struct Turn {
        bool is_finite;
        bool has_stepped = false;
    };

    GradScalerOptions options_;
    double scale_;
    std::int64_t good_steps_ = 0;
    std::map<const Optimizer*, Turn> turns_;  ///< Since the last `update`.
};

}  // namespace tilegrad::optim
