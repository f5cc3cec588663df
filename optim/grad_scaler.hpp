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
    double init_scale = 65536;    ///< The first factor of the loss.
    double growth_factor = 2;     ///< What it is multiplied by after `growth_interval` steps without overflow.
    double backoff_factor = 0.5;  ///< What it is multiplied by after a step with overflow.
    std::int64_t growth_interval = 2000;  ///< See `growth_factor`.
    bool enabled = true;                  ///< If not, nothing is scaled and no step is left out.
};

/// Keeps the loss as large as the gradients can bear, and leaves out the steps in which they overflow. The host
/// reads whether they did, which a Program refuses.
class GradScaler {
public:
    explicit GradScaler(const GradScalerOptions& options = {});

    /// `loss` times the scale, in float32 or float64.
    Tensor scale(const Tensor& loss) const;
    /// Divides the gradients by the scale now, so that they can be clipped. Otherwise `step` does it.
    void unscale(Optimizer& optimizer);
    /// Takes the optimizer's step if all its gradients are finite, and says whether it did.
    bool step(Optimizer& optimizer);
    /// Moves the scale. Call it once after the steps of all optimizers.
    void update();
    /// The present scale.
    double get_scale() const { return scale_; }

    /// The scale, and the number of steps since it moved.
    NamedTensors state_dict() const;
    /// Puts back a `state_dict`.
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
