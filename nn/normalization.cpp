#include "tilegrad/nn/normalization.hpp"

#include "tilegrad/nn/layer_support.hpp"
#include "tilegrad/nn/recompute.hpp"
#include "tilegrad/ops/conv/channels.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/normalization/normalization.hpp"

namespace tilegrad::nn {
namespace {

constexpr std::string_view batch_norm_names[] = {"", "BatchNorm1d", "BatchNorm2d", "BatchNorm3d"};

/// `value` everywhere if `wanted`, else an undefined tensor.
Tensor filled_if(bool wanted, std::string_view layer, const Shape& shape, double value) {
    detail::require(!shape.empty(), layer, "got no lengths to normalize over");
    for (const std::int64_t length : shape) detail::checked_count(layer, "the number of features", length);
    return wanted ? full(shape, value) : Tensor();
}

void require_channels(std::string_view layer, const Tensor& x, std::int64_t channels) {
    if (x.rank() >= 2 && x.size(1) == channels) return;
    detail::fail(layer, "the input has shape {}, expected {} channels on axis 1. {}", x.shape(), channels,
                 x.rank() >= 2 ? detail::channels_cure(x, channels) : "unsqueeze(x, 0) makes a batch of one");
}

}  // namespace

template <int Rank>
BatchNorm<Rank>::BatchNorm(std::int64_t channels, const BatchNormLayerOptions& options)
    : weight(add_parameter("weight", filled_if(options.affine, batch_norm_names[Rank], {channels}, 1))),
      bias(add_parameter("bias", options.affine ? zeros({channels}) : Tensor())),
      running_mean(add_buffer("running_mean", options.track_running_stats ? zeros({channels}) : Tensor())),
      running_var(add_buffer("running_var", options.track_running_stats ? ones({channels}) : Tensor())),
      // Files from before PyTorch 0.4.1 lack the count, and PyTorch loads them.
      num_batches_tracked(add_buffer("num_batches_tracked",
                                     options.track_running_stats ? zeros({}, DType::Int64) : Tensor(),
                                     Persistence::Optional)),
      channels_(channels),
      options_(options) {
    to(options.dtype);
}

template <int Rank>
Tensor BatchNorm<Rank>::forward(Tensor x) {
    if (Rank != 1 || x.rank() != 2) detail::require_batch(batch_norm_names[Rank], x, Rank);
    require_channels(batch_norm_names[Rank], x, channels_);
    const BatchNormOptions options{is_training() || !options_.track_running_stats, options_.momentum, options_.eps};
    if (options.training && (is_recomputing() || !options_.track_running_stats)) {
        return batch_norm(x, {}, {}, weight, bias, options);
    }
    Tensor y = batch_norm(x, running_mean, running_var, weight, bias, options);
    if (options.training) num_batches_tracked += 1;
    return y;
}

template <int Rank>
std::string BatchNorm<Rank>::describe() const {
    return fmt::format("{}({})", batch_norm_names[Rank], channels_);
}

template class BatchNorm<1>;
template class BatchNorm<2>;
template class BatchNorm<3>;

LayerNorm::LayerNorm(const PerAxis& shape, const NormOptions& options)
    : weight(add_parameter("weight", filled_if(options.affine, "LayerNorm", shape, 1))),
      bias(add_parameter("bias", options.affine && options.bias ? zeros(shape) : Tensor())),
      shape_(shape),
      eps_(options.eps) {
    to(options.dtype);
}

Tensor LayerNorm::forward(Tensor x) { return layer_norm(x, shape_, weight, bias, eps_); }

std::string LayerNorm::describe() const { return "LayerNorm" + to_string(shape_); }

RMSNorm::RMSNorm(const PerAxis& shape, const RMSNormOptions& options)
    : weight(add_parameter("weight", filled_if(options.affine, "RMSNorm", shape, 1))),
      shape_(shape),
      eps_(options.eps) {
    to(options.dtype);
}

Tensor RMSNorm::forward(Tensor x) { return rms_norm(x, shape_, weight, eps_); }

std::string RMSNorm::describe() const { return "RMSNorm" + to_string(shape_); }

GroupNorm::GroupNorm(std::int64_t groups, std::int64_t channels, const NormOptions& options)
    : weight(add_parameter("weight", filled_if(options.affine, "GroupNorm", {channels}, 1))),
      bias(add_parameter("bias", options.affine && options.bias ? zeros({channels}) : Tensor())),
      groups_(detail::checked_count("GroupNorm", "groups", groups)),
      channels_(channels),
      eps_(options.eps) {
    detail::require(channels % groups == 0, "GroupNorm", "{} groups do not divide {} channels", groups, channels);
    to(options.dtype);
}

Tensor GroupNorm::forward(Tensor x) {
    require_channels("GroupNorm", x, channels_);
    return group_norm(x, groups_, weight, bias, eps_);
}

std::string GroupNorm::describe() const { return fmt::format("GroupNorm({}, {})", groups_, channels_); }

}  // namespace tilegrad::nn
