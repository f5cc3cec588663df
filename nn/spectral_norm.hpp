#pragma once

#include "tilegrad/nn/conv.hpp"

namespace tilegrad::nn {

/// The arguments of PyTorch's `spectral_norm`.
struct SpectralNormOptions {
    std::int64_t n_power_iterations = 1;  ///< The number of power iterations per call in training mode.
    double eps = 1e-12;                   ///< The lower bound of the norm when a vector is normalized.
};

}  // namespace tilegrad::nn

namespace tilegrad::detail {

/// The axis of a layer's weight that counts its outputs.
template <int Rank>
constexpr int output_axis(const nn::ConvTranspose<Rank>* /*layer*/) {
    return 1;
}
constexpr int output_axis(const nn::Module* /*layer*/) { return 0; }

/// A random unit vector for the outputs of `weight`, or for all its other axes.
Tensor first_singular_vector(const Tensor& weight, int axis, bool of_outputs);
/// `weight` over its largest singular value, as `u` and `v` estimate it. If `improves`, they are improved first.
Tensor spectrally_normalized(const Tensor& weight, int axis, const Tensor& u, const Tensor& v, bool improves,
                             const nn::SpectralNormOptions& options);

}  // namespace tilegrad::detail

namespace tilegrad::nn {

/// Wraps a layer so that each call divides its weight by that weight's largest singular value. Its state has the
/// keys of `torch.nn.utils.spectral_norm`. Between calls, `weight` is undefined.
template <std::derived_from<Module> Layer>
class SpectralNorm : public Layer {
public:
    explicit SpectralNorm(Layer layer, const SpectralNormOptions& options = {})
        : Layer(std::move(layer)), description_("SpectralNorm " + Layer::describe()), options_(options) {
        if (!this->weight.requires_grad()) weight_orig.set_requires_grad(false);
        this->weight = Tensor();
    }

    Tensor forward(Tensor x) override {
        const struct Lent {
            Tensor& place;
            ~Lent() { place = Tensor(); }
        } lent{this->weight};
        this->weight = detail::spectrally_normalized(weight_orig, detail::output_axis(this), weight_u, weight_v,
                                                     this->is_training(), options_);
        return Layer::forward(std::move(x));
    }
    std::string describe() const override { return description_; }

    /// The trainable weight, before normalization.
    Tensor& weight_orig = this->add_parameter("weight_orig", this->weight);
    /// The estimate of the weight's first left singular vector.
    Tensor& weight_u =
        this->add_buffer("weight_u", detail::first_singular_vector(weight_orig, detail::output_axis(this), true));
    /// The estimate of the weight's first right singular vector.
    Tensor& weight_v =
        this->add_buffer("weight_v", detail::first_singular_vector(weight_orig, detail::output_axis(this), false));

private:
    std::string description_;
    SpectralNormOptions options_;
};

/// Wraps `layer` in a `SpectralNorm`, as in `TILEGRAD_CHILD(conv, nn::spectral_norm(nn::Conv2d(3, 8, 3)))`.
template <std::derived_from<Module> Layer>
SpectralNorm<Layer> spectral_norm(Layer layer, const SpectralNormOptions& options = {}) {
    return SpectralNorm<Layer>(std::move(layer), options);
}

}  // namespace tilegrad::nn
