// Written by ./run docs from the headers in ops/. Edit those.
// clang-format off
#include "tilegrad/ops/conv/conv.hpp"
#include "tilegrad/ops/depth_space/depth_space.hpp"
#include "tilegrad/ops/elementwise/activation.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/dropout.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/indexing/searching.hpp"
#include "tilegrad/ops/linear/attention.hpp"
#include "tilegrad/ops/linear/matmul.hpp"
#include "tilegrad/ops/loss/loss.hpp"
#include "tilegrad/ops/normalization/normalization.hpp"
#include "tilegrad/ops/pool/pool.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/reduction/softmax.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/resize/blocked.hpp"
#include "tilegrad/ops/resize/resize.hpp"
#include "tilegrad/ops/sequence/rotary.hpp"
#include "tilegrad/ops/shape/grids.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/unfold.hpp"
#include "tilegrad/ops/shape/views.hpp"
#include "tilegrad/ops/vision/boxes.hpp"
#include "tilegrad/ops/vision/grid_sample.hpp"

namespace tilegrad::detail::methods {
namespace {

const Tensor& self(const Methods& methods) { return static_cast<const Tensor&>(methods); }

}  // namespace

Tensor Methods::conv(const Tensor& weight) const { return tilegrad::conv(self(*this), weight); }
Tensor Methods::conv(const Tensor& weight, const Tensor& bias) const { return tilegrad::conv(self(*this), weight, bias); }
Tensor Methods::conv(const Tensor& weight, const Tensor& bias, const ConvOptions& options) const { return tilegrad::conv(self(*this), weight, bias, options); }
Tensor Methods::conv_transpose(const Tensor& weight) const { return tilegrad::conv_transpose(self(*this), weight); }
Tensor Methods::conv_transpose(const Tensor& weight, const Tensor& bias) const { return tilegrad::conv_transpose(self(*this), weight, bias); }
Tensor Methods::conv_transpose(const Tensor& weight, const Tensor& bias, const ConvTransposeOptions& options) const { return tilegrad::conv_transpose(self(*this), weight, bias, options); }
Tensor Methods::depth_to_space(std::int64_t block) const { return tilegrad::depth_to_space(self(*this), block); }
Tensor Methods::depth_to_space(std::int64_t block, BlockOrder order) const { return tilegrad::depth_to_space(self(*this), block, order); }
Tensor Methods::space_to_depth(std::int64_t block) const { return tilegrad::space_to_depth(self(*this), block); }
Tensor Methods::space_to_depth(std::int64_t block, BlockOrder order) const { return tilegrad::space_to_depth(self(*this), block, order); }
Tensor Methods::pixel_shuffle(std::int64_t factor) const { return tilegrad::pixel_shuffle(self(*this), factor); }
Tensor Methods::pixel_unshuffle(std::int64_t factor) const { return tilegrad::pixel_unshuffle(self(*this), factor); }
Tensor Methods::relu() const& { return tilegrad::relu(self(*this)); }
Tensor Methods::relu() && { return tilegrad::relu(std::move(static_cast<Tensor&>(*this))); }
Tensor Methods::relu6() const { return tilegrad::relu6(self(*this)); }
Tensor Methods::leaky_relu(double negative_slope) const { return tilegrad::leaky_relu(self(*this), negative_slope); }
Tensor Methods::prelu(const Tensor& weight) const { return tilegrad::prelu(self(*this), weight); }
Tensor Methods::elu(double alpha) const { return tilegrad::elu(self(*this), alpha); }
Tensor Methods::selu() const { return tilegrad::selu(self(*this)); }
Tensor Methods::tanh() const { return tilegrad::tanh(self(*this)); }
Tensor Methods::sigmoid() const { return tilegrad::sigmoid(self(*this)); }
Tensor Methods::log_sigmoid() const { return tilegrad::log_sigmoid(self(*this)); }
Tensor Methods::softplus(double beta, double threshold) const { return tilegrad::softplus(self(*this), beta, threshold); }
Tensor Methods::gelu() const { return tilegrad::gelu(self(*this)); }
Tensor Methods::gelu(GeluApproximation approximation) const { return tilegrad::gelu(self(*this), approximation); }
Tensor Methods::silu() const { return tilegrad::silu(self(*this)); }
Tensor Methods::mish() const { return tilegrad::mish(self(*this)); }
Tensor Methods::glu(std::int64_t axis) const { return tilegrad::glu(self(*this), axis); }
Tensor Methods::hardtanh(Number low, Number high) const { return tilegrad::hardtanh(self(*this), low, high); }
Tensor Methods::hardsigmoid() const { return tilegrad::hardsigmoid(self(*this)); }
Tensor Methods::hardswish() const { return tilegrad::hardswish(self(*this)); }
Tensor Methods::isnan() const { return tilegrad::isnan(self(*this)); }
Tensor Methods::isinf() const { return tilegrad::isinf(self(*this)); }
Tensor Methods::isfinite() const { return tilegrad::isfinite(self(*this)); }
Tensor Methods::logical_and(const Tensor& b) const { return tilegrad::logical_and(self(*this), b); }
Tensor Methods::logical_or(const Tensor& b) const { return tilegrad::logical_or(self(*this), b); }
Tensor Methods::logical_xor(const Tensor& b) const { return tilegrad::logical_xor(self(*this), b); }
Tensor Methods::logical_not() const { return tilegrad::logical_not(self(*this)); }
Tensor Methods::masked_fill(const Tensor& mask, Number value) const { return tilegrad::masked_fill(self(*this), mask, value); }
Tensor Methods::dropout(double p, bool training) const { return tilegrad::dropout(self(*this), p, training); }
Tensor Methods::channel_dropout(double p, bool training) const { return tilegrad::channel_dropout(self(*this), p, training); }
Tensor Methods::drop_path(double p, bool training) const { return tilegrad::drop_path(self(*this), p, training); }
Tensor Methods::multinomial(std::int64_t count, bool replacement) const { return tilegrad::multinomial(self(*this), count, replacement); }
Tensor Methods::abs() const { return tilegrad::abs(self(*this)); }
Tensor Methods::sign() const { return tilegrad::sign(self(*this)); }
Tensor Methods::square() const { return tilegrad::square(self(*this)); }
Tensor Methods::sqrt() const { return tilegrad::sqrt(self(*this)); }
Tensor Methods::rsqrt() const { return tilegrad::rsqrt(self(*this)); }
Tensor Methods::reciprocal() const { return tilegrad::reciprocal(self(*this)); }
Tensor Methods::exp() const { return tilegrad::exp(self(*this)); }
Tensor Methods::expm1() const { return tilegrad::expm1(self(*this)); }
Tensor Methods::log() const { return tilegrad::log(self(*this)); }
Tensor Methods::log1p() const { return tilegrad::log1p(self(*this)); }
Tensor Methods::log2() const { return tilegrad::log2(self(*this)); }
Tensor Methods::log10() const { return tilegrad::log10(self(*this)); }
Tensor Methods::logaddexp(const Tensor& b) const { return tilegrad::logaddexp(self(*this), b); }
Tensor Methods::pow(const Tensor& exponent) const { return tilegrad::pow(self(*this), exponent); }
Tensor Methods::pow(Number exponent) const { return tilegrad::pow(self(*this), exponent); }
Tensor Methods::sin() const { return tilegrad::sin(self(*this)); }
Tensor Methods::cos() const { return tilegrad::cos(self(*this)); }
Tensor Methods::tan() const { return tilegrad::tan(self(*this)); }
Tensor Methods::asin() const { return tilegrad::asin(self(*this)); }
Tensor Methods::acos() const { return tilegrad::acos(self(*this)); }
Tensor Methods::atan() const { return tilegrad::atan(self(*this)); }
Tensor Methods::atan2(const Tensor& x) const { return tilegrad::atan2(self(*this), x); }
Tensor Methods::sinh() const { return tilegrad::sinh(self(*this)); }
Tensor Methods::cosh() const { return tilegrad::cosh(self(*this)); }
Tensor Methods::asinh() const { return tilegrad::asinh(self(*this)); }
Tensor Methods::acosh() const { return tilegrad::acosh(self(*this)); }
Tensor Methods::atanh() const { return tilegrad::atanh(self(*this)); }
Tensor Methods::erf() const { return tilegrad::erf(self(*this)); }
Tensor Methods::lgamma() const { return tilegrad::lgamma(self(*this)); }
Tensor Methods::digamma() const { return tilegrad::digamma(self(*this)); }
Tensor Methods::floor() const { return tilegrad::floor(self(*this)); }
Tensor Methods::ceil() const { return tilegrad::ceil(self(*this)); }
Tensor Methods::round() const { return tilegrad::round(self(*this)); }
Tensor Methods::trunc() const { return tilegrad::trunc(self(*this)); }
Tensor Methods::floor_divide(const Tensor& b) const { return tilegrad::floor_divide(self(*this), b); }
Tensor Methods::floor_divide(Number b) const { return tilegrad::floor_divide(self(*this), b); }
Tensor Methods::remainder(const Tensor& b) const { return tilegrad::remainder(self(*this), b); }
Tensor Methods::remainder(Number b) const { return tilegrad::remainder(self(*this), b); }
Tensor Methods::fmod(const Tensor& b) const { return tilegrad::fmod(self(*this), b); }
Tensor Methods::fmod(Number b) const { return tilegrad::fmod(self(*this), b); }
Tensor Methods::minimum(const Tensor& b) const { return tilegrad::minimum(self(*this), b); }
Tensor Methods::minimum(Number b) const { return tilegrad::minimum(self(*this), b); }
Tensor Methods::maximum(const Tensor& b) const { return tilegrad::maximum(self(*this), b); }
Tensor Methods::maximum(Number b) const { return tilegrad::maximum(self(*this), b); }
Tensor Methods::clamp(std::optional<Number> low, std::optional<Number> high) const { return tilegrad::clamp(self(*this), low, high); }
Tensor Methods::clamp(detail::GivenTensor low, std::optional<Number> high) const { return tilegrad::clamp(self(*this), low, high); }
Tensor Methods::clamp(std::optional<Number> low, detail::GivenTensor high) const { return tilegrad::clamp(self(*this), low, high); }
Tensor Methods::clamp(detail::GivenTensor low, detail::GivenTensor high) const { return tilegrad::clamp(self(*this), low, high); }
Tensor Methods::lerp(const Tensor& end, const Tensor& weight) const { return tilegrad::lerp(self(*this), end, weight); }
Tensor Methods::lerp(const Tensor& end, double weight) const { return tilegrad::lerp(self(*this), end, weight); }
Tensor Methods::nan_to_num(double nan, std::optional<double> positive, std::optional<double> negative) const { return tilegrad::nan_to_num(self(*this), nan, positive, negative); }
Tensor Methods::gather(std::int64_t axis, const Tensor& index) const { return tilegrad::gather(self(*this), axis, index); }
Tensor Methods::scatter(std::int64_t axis, const Tensor& index, const Tensor& source) const { return tilegrad::scatter(self(*this), axis, index, source); }
Tensor Methods::scatter_add(std::int64_t axis, const Tensor& index, const Tensor& source) const { return tilegrad::scatter_add(self(*this), axis, index, source); }
Tensor Methods::scatter_reduce(std::int64_t axis, const Tensor& index, const Tensor& source, ScatterReduce reduce, bool include_self) const { return tilegrad::scatter_reduce(self(*this), axis, index, source, reduce, include_self); }
Tensor Methods::index_select(std::int64_t axis, const Tensor& index) const { return tilegrad::index_select(self(*this), axis, index); }
Tensor Methods::index_copy(std::int64_t axis, const Tensor& index, const Tensor& source) const { return tilegrad::index_copy(self(*this), axis, index, source); }
Tensor Methods::index_add(std::int64_t axis, const Tensor& index, const Tensor& source, Number alpha) const { return tilegrad::index_add(self(*this), axis, index, source, alpha); }
Tensor Methods::index_put(const Tensors& indices, const Tensor& values, bool accumulate) const { return tilegrad::index_put(self(*this), indices, values, accumulate); }
Tensor Methods::embedding(const Tensor& weight, std::optional<std::int64_t> padding_index) const { return tilegrad::embedding(self(*this), weight, padding_index); }
Tensor Methods::one_hot(std::int64_t classes) const { return tilegrad::one_hot(self(*this), classes); }
Tensor Methods::one_hot(std::int64_t classes, DType dtype) const { return tilegrad::one_hot(self(*this), classes, dtype); }
Tensor Methods::nonzero() const { return tilegrad::nonzero(self(*this)); }
Tensor Methods::masked_select(const Tensor& mask) const { return tilegrad::masked_select(self(*this), mask); }
Tensor Methods::unique(std::optional<std::int64_t> axis) const { return tilegrad::unique(self(*this), axis); }
UniqueValues Methods::unique_all(std::optional<std::int64_t> axis) const { return tilegrad::unique_all(self(*this), axis); }
Tensor Methods::bincount() const { return tilegrad::bincount(self(*this)); }
Tensor Methods::bincount(const Tensor& weights, std::int64_t min_length) const { return tilegrad::bincount(self(*this), weights, min_length); }
Tensor Methods::searchsorted(const Tensor& values, bool right) const { return tilegrad::searchsorted(self(*this), values, right); }
Tensor Methods::scaled_dot_product_attention(const Tensor& key, const Tensor& value) const { return tilegrad::scaled_dot_product_attention(self(*this), key, value); }
Tensor Methods::scaled_dot_product_attention(const Tensor& key, const Tensor& value, const AttentionOptions& options) const { return tilegrad::scaled_dot_product_attention(self(*this), key, value, options); }
Tensor Methods::matmul(const Tensor& b) const { return tilegrad::matmul(self(*this), b); }
Tensor Methods::linear(const Tensor& weight) const { return tilegrad::linear(self(*this), weight); }
Tensor Methods::linear(const Tensor& weight, const Tensor& bias) const { return tilegrad::linear(self(*this), weight, bias); }
Tensor Methods::outer(const Tensor& b) const { return tilegrad::outer(self(*this), b); }
Tensor Methods::cdist(const Tensor& b, double p) const { return tilegrad::cdist(self(*this), b, p); }
Tensor Methods::mse_loss(const Tensor& target) const { return tilegrad::mse_loss(self(*this), target); }
Tensor Methods::mse_loss(const Tensor& target, Reduction reduction) const { return tilegrad::mse_loss(self(*this), target, reduction); }
Tensor Methods::l1_loss(const Tensor& target) const { return tilegrad::l1_loss(self(*this), target); }
Tensor Methods::l1_loss(const Tensor& target, Reduction reduction) const { return tilegrad::l1_loss(self(*this), target, reduction); }
Tensor Methods::huber_loss(const Tensor& target) const { return tilegrad::huber_loss(self(*this), target); }
Tensor Methods::huber_loss(const Tensor& target, Reduction reduction, double delta) const { return tilegrad::huber_loss(self(*this), target, reduction, delta); }
Tensor Methods::smooth_l1_loss(const Tensor& target) const { return tilegrad::smooth_l1_loss(self(*this), target); }
Tensor Methods::smooth_l1_loss(const Tensor& target, Reduction reduction, double beta) const { return tilegrad::smooth_l1_loss(self(*this), target, reduction, beta); }
Tensor Methods::cross_entropy(const Tensor& target) const { return tilegrad::cross_entropy(self(*this), target); }
Tensor Methods::cross_entropy(const Tensor& target, const CrossEntropyOptions& options) const { return tilegrad::cross_entropy(self(*this), target, options); }
Tensor Methods::nll_loss(const Tensor& target) const { return tilegrad::nll_loss(self(*this), target); }
Tensor Methods::nll_loss(const Tensor& target, const CrossEntropyOptions& options) const { return tilegrad::nll_loss(self(*this), target, options); }
Tensor Methods::binary_cross_entropy_with_logits(const Tensor& target) const { return tilegrad::binary_cross_entropy_with_logits(self(*this), target); }
Tensor Methods::binary_cross_entropy_with_logits(const Tensor& target, const BinaryCrossEntropyOptions& options) const { return tilegrad::binary_cross_entropy_with_logits(self(*this), target, options); }
Tensor Methods::binary_cross_entropy(const Tensor& target) const { return tilegrad::binary_cross_entropy(self(*this), target); }
Tensor Methods::binary_cross_entropy(const Tensor& target, const BinaryCrossEntropyOptions& options) const { return tilegrad::binary_cross_entropy(self(*this), target, options); }
Tensor Methods::kl_div(const Tensor& target) const { return tilegrad::kl_div(self(*this), target); }
Tensor Methods::kl_div(const Tensor& target, Reduction reduction) const { return tilegrad::kl_div(self(*this), target, reduction); }
Tensor Methods::sigmoid_focal_loss(const Tensor& target) const { return tilegrad::sigmoid_focal_loss(self(*this), target); }
Tensor Methods::sigmoid_focal_loss(const Tensor& target, const FocalLossOptions& options) const { return tilegrad::sigmoid_focal_loss(self(*this), target, options); }
Tensor Methods::ctc_loss(const Tensor& targets, const Tensor& input_lengths, const Tensor& target_lengths) const { return tilegrad::ctc_loss(self(*this), targets, input_lengths, target_lengths); }
Tensor Methods::ctc_loss(const Tensor& targets, const Tensor& input_lengths, const Tensor& target_lengths, const CtcOptions& options) const { return tilegrad::ctc_loss(self(*this), targets, input_lengths, target_lengths, options); }
Tensor Methods::batch_norm(const Tensor& running_mean, const Tensor& running_var) const { return tilegrad::batch_norm(self(*this), running_mean, running_var); }
Tensor Methods::batch_norm(const Tensor& running_mean, const Tensor& running_var, const Tensor& weight) const { return tilegrad::batch_norm(self(*this), running_mean, running_var, weight); }
Tensor Methods::batch_norm(const Tensor& running_mean, const Tensor& running_var, const Tensor& weight, const Tensor& bias) const { return tilegrad::batch_norm(self(*this), running_mean, running_var, weight, bias); }
Tensor Methods::batch_norm(const Tensor& running_mean, const Tensor& running_var, const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) const { return tilegrad::batch_norm(self(*this), running_mean, running_var, weight, bias, options); }
Tensor Methods::layer_norm(const Shape& normalized_shape) const { return tilegrad::layer_norm(self(*this), normalized_shape); }
Tensor Methods::layer_norm(const Shape& normalized_shape, const Tensor& weight) const { return tilegrad::layer_norm(self(*this), normalized_shape, weight); }
Tensor Methods::layer_norm(const Shape& normalized_shape, const Tensor& weight, const Tensor& bias, double eps) const { return tilegrad::layer_norm(self(*this), normalized_shape, weight, bias, eps); }
Tensor Methods::rms_norm(const Shape& normalized_shape) const { return tilegrad::rms_norm(self(*this), normalized_shape); }
Tensor Methods::rms_norm(const Shape& normalized_shape, const Tensor& weight, std::optional<double> eps) const { return tilegrad::rms_norm(self(*this), normalized_shape, weight, eps); }
Tensor Methods::group_norm(std::int64_t groups) const { return tilegrad::group_norm(self(*this), groups); }
Tensor Methods::group_norm(std::int64_t groups, const Tensor& weight) const { return tilegrad::group_norm(self(*this), groups, weight); }
Tensor Methods::group_norm(std::int64_t groups, const Tensor& weight, const Tensor& bias, double eps) const { return tilegrad::group_norm(self(*this), groups, weight, bias, eps); }
Tensor Methods::instance_norm() const { return tilegrad::instance_norm(self(*this)); }
Tensor Methods::instance_norm(const Tensor& weight) const { return tilegrad::instance_norm(self(*this), weight); }
Tensor Methods::instance_norm(const Tensor& weight, const Tensor& bias, double eps) const { return tilegrad::instance_norm(self(*this), weight, bias, eps); }
Tensor Methods::normalize(double p, std::int64_t axis, double eps) const { return tilegrad::normalize(self(*this), p, axis, eps); }
Tensor Methods::cosine_similarity(const Tensor& b, std::int64_t axis, double eps) const { return tilegrad::cosine_similarity(self(*this), b, axis, eps); }
Tensor Methods::max_pool(const PoolOptions& options) const { return tilegrad::max_pool(self(*this), options); }
Tensor Methods::avg_pool(const PoolOptions& options) const { return tilegrad::avg_pool(self(*this), options); }
Tensor Methods::lp_pool(double p, const PoolOptions& options) const { return tilegrad::lp_pool(self(*this), p, options); }
Tensor Methods::adaptive_avg_pool(const Ints& size) const { return tilegrad::adaptive_avg_pool(self(*this), size); }
Tensor Methods::adaptive_max_pool(const Ints& size) const { return tilegrad::adaptive_max_pool(self(*this), size); }
Tensor Methods::global_avg_pool() const { return tilegrad::global_avg_pool(self(*this)); }
Tensor Methods::global_max_pool() const { return tilegrad::global_max_pool(self(*this)); }
Tensor Methods::global_lp_pool(double p) const { return tilegrad::global_lp_pool(self(*this), p); }
PooledMaxima Methods::max_pool_with_indices(const PoolOptions& options) const { return tilegrad::max_pool_with_indices(self(*this), options); }
PooledMaxima Methods::max_pool_with_indices(const PoolOptions& options, IndexNumbering numbering) const { return tilegrad::max_pool_with_indices(self(*this), options, numbering); }
PooledMaxima Methods::adaptive_max_pool_with_indices(const Ints& size) const { return tilegrad::adaptive_max_pool_with_indices(self(*this), size); }
PooledMaxima Methods::adaptive_max_pool_with_indices(const Ints& size, IndexNumbering numbering) const { return tilegrad::adaptive_max_pool_with_indices(self(*this), size, numbering); }
Tensor Methods::max_unpool(const Tensor& indices, const PoolOptions& options) const { return tilegrad::max_unpool(self(*this), indices, options); }
Tensor Methods::max_unpool(const Tensor& indices, const PoolOptions& options, const Ints& size) const { return tilegrad::max_unpool(self(*this), indices, options, size); }
Tensor Methods::max_unpool(const Tensor& indices, const PoolOptions& options, const Ints& size, IndexNumbering numbering) const { return tilegrad::max_unpool(self(*this), indices, options, size, numbering); }
Tensor Methods::sum() const { return tilegrad::sum(self(*this)); }
Tensor Methods::sum(const Axes& axes, bool keep_axes) const { return tilegrad::sum(self(*this), axes, keep_axes); }
Tensor Methods::mean() const { return tilegrad::mean(self(*this)); }
Tensor Methods::mean(const Axes& axes, bool keep_axes) const { return tilegrad::mean(self(*this), axes, keep_axes); }
Tensor Methods::sum_to(const Shape& shape) const { return tilegrad::sum_to(self(*this), shape); }
Tensor Methods::softmax(std::int64_t axis) const { return tilegrad::softmax(self(*this), axis); }
Tensor Methods::log_softmax(std::int64_t axis) const { return tilegrad::log_softmax(self(*this), axis); }
Tensor Methods::logsumexp(const Axes& axes, bool keep_axes) const { return tilegrad::logsumexp(self(*this), axes, keep_axes); }
Tensor Methods::max() const { return tilegrad::max(self(*this)); }
ValuesAndIndices Methods::max(std::int64_t axis, bool keep_axis) const { return tilegrad::max(self(*this), axis, keep_axis); }
Tensor Methods::amax(const Axes& axes, bool keep_axes) const { return tilegrad::amax(self(*this), axes, keep_axes); }
Tensor Methods::argmax() const { return tilegrad::argmax(self(*this)); }
Tensor Methods::argmax(std::int64_t axis, bool keep_axis) const { return tilegrad::argmax(self(*this), axis, keep_axis); }
Tensor Methods::min() const { return tilegrad::min(self(*this)); }
ValuesAndIndices Methods::min(std::int64_t axis, bool keep_axis) const { return tilegrad::min(self(*this), axis, keep_axis); }
Tensor Methods::amin(const Axes& axes, bool keep_axes) const { return tilegrad::amin(self(*this), axes, keep_axes); }
Tensor Methods::argmin() const { return tilegrad::argmin(self(*this)); }
Tensor Methods::argmin(std::int64_t axis, bool keep_axis) const { return tilegrad::argmin(self(*this), axis, keep_axis); }
Tensor Methods::any(const Axes& axes, bool keep_axes) const { return tilegrad::any(self(*this), axes, keep_axes); }
Tensor Methods::all(const Axes& axes, bool keep_axes) const { return tilegrad::all(self(*this), axes, keep_axes); }
Tensor Methods::var() const { return tilegrad::var(self(*this)); }
Tensor Methods::var(const Axes& axes) const { return tilegrad::var(self(*this), axes); }
Tensor Methods::var(const Axes& axes, const VarianceOptions& options) const { return tilegrad::var(self(*this), axes, options); }
Tensor Methods::stddev() const { return tilegrad::stddev(self(*this)); }
Tensor Methods::stddev(const Axes& axes) const { return tilegrad::stddev(self(*this), axes); }
Tensor Methods::stddev(const Axes& axes, const VarianceOptions& options) const { return tilegrad::stddev(self(*this), axes, options); }
Tensor Methods::norm(double p, const Axes& axes, bool keep_axes) const { return tilegrad::norm(self(*this), p, axes, keep_axes); }
Tensor Methods::prod(const Axes& axes, bool keep_axes) const { return tilegrad::prod(self(*this), axes, keep_axes); }
Tensor Methods::cumsum(std::int64_t axis) const { return tilegrad::cumsum(self(*this), axis); }
Tensor Methods::cumprod(std::int64_t axis) const { return tilegrad::cumprod(self(*this), axis); }
Tensor Methods::logcumsumexp(std::int64_t axis) const { return tilegrad::logcumsumexp(self(*this), axis); }
ValuesAndIndices Methods::sort(std::int64_t axis, bool descending) const { return tilegrad::sort(self(*this), axis, descending); }
ValuesAndIndices Methods::topk(std::int64_t k, std::int64_t axis, bool largest) const { return tilegrad::topk(self(*this), k, axis, largest); }
Tensor Methods::median() const { return tilegrad::median(self(*this)); }
ValuesAndIndices Methods::median(std::int64_t axis, bool keep_axis) const { return tilegrad::median(self(*this), axis, keep_axis); }
Tensor Methods::quantile(const Tensor& q) const { return tilegrad::quantile(self(*this), q); }
Tensor Methods::quantile(const Tensor& q, std::optional<std::int64_t> axis) const { return tilegrad::quantile(self(*this), q, axis); }
Tensor Methods::quantile(const Tensor& q, std::optional<std::int64_t> axis, bool keep_axis) const { return tilegrad::quantile(self(*this), q, axis, keep_axis); }
Tensor Methods::quantile(const Tensor& q, std::optional<std::int64_t> axis, bool keep_axis, QuantileInterpolation interpolation) const { return tilegrad::quantile(self(*this), q, axis, keep_axis, interpolation); }
Tensor Methods::quantile(double q) const { return tilegrad::quantile(self(*this), q); }
Tensor Methods::quantile(double q, std::optional<std::int64_t> axis) const { return tilegrad::quantile(self(*this), q, axis); }
Tensor Methods::quantile(double q, std::optional<std::int64_t> axis, bool keep_axis) const { return tilegrad::quantile(self(*this), q, axis, keep_axis); }
Tensor Methods::quantile(double q, std::optional<std::int64_t> axis, bool keep_axis, QuantileInterpolation interpolation) const { return tilegrad::quantile(self(*this), q, axis, keep_axis, interpolation); }
Tensor Methods::to_blocked(std::int64_t block) const { return tilegrad::to_blocked(self(*this), block); }
Tensor Methods::from_blocked(std::int64_t channels) const { return tilegrad::from_blocked(self(*this), channels); }
Tensor Methods::resize(const ResizeOptions& options) const { return tilegrad::resize(self(*this), options); }
Tensor Methods::interpolate(const InterpolateOptions& options) const { return tilegrad::interpolate(self(*this), options); }
Tensor Methods::rotary_embedding() const { return tilegrad::rotary_embedding(self(*this)); }
Tensor Methods::rotary_embedding(const Tensor& positions) const { return tilegrad::rotary_embedding(self(*this), positions); }
Tensor Methods::rotary_embedding(const Tensor& positions, const RotaryOptions& options) const { return tilegrad::rotary_embedding(self(*this), positions, options); }
Tensor Methods::diag_embed(std::int64_t offset) const { return tilegrad::diag_embed(self(*this), offset); }
Tensor Methods::diag(std::int64_t offset) const { return tilegrad::diag(self(*this), offset); }
Tensors Methods::unbind(std::int64_t axis) const { return tilegrad::unbind(self(*this), axis); }
Tensors Methods::split(std::int64_t length, std::int64_t axis) const { return tilegrad::split(self(*this), length, axis); }
Tensors Methods::split(const Ints& lengths, std::int64_t axis) const { return tilegrad::split(self(*this), lengths, axis); }
Tensors Methods::chunk(std::int64_t count, std::int64_t axis) const { return tilegrad::chunk(self(*this), count, axis); }
Tensor Methods::pad(const Ints& padding) const { return tilegrad::pad(self(*this), padding); }
Tensor Methods::pad(const Ints& padding, PadMode mode, Number value) const { return tilegrad::pad(self(*this), padding, mode, value); }
Tensor Methods::flip(const Axes& axes) const { return tilegrad::flip(self(*this), axes); }
Tensor Methods::roll(const Axes& shifts, const Axes& axes) const { return tilegrad::roll(self(*this), shifts, axes); }
Tensor Methods::tile(const Ints& counts) const { return tilegrad::tile(self(*this), counts); }
Tensor Methods::repeat_interleave(std::int64_t count, std::int64_t axis) const { return tilegrad::repeat_interleave(self(*this), count, axis); }
Tensor Methods::repeat_interleave(std::int64_t count) const { return tilegrad::repeat_interleave(self(*this), count); }
Tensor Methods::repeat_interleave(const Tensor& counts, std::optional<std::int64_t> axis, std::optional<std::int64_t> output_size) const { return tilegrad::repeat_interleave(self(*this), counts, axis, output_size); }
Tensor Methods::tril(std::int64_t diagonal) const { return tilegrad::tril(self(*this), diagonal); }
Tensor Methods::triu(std::int64_t diagonal) const { return tilegrad::triu(self(*this), diagonal); }
Tensor Methods::unfold(const UnfoldOptions& options) const { return tilegrad::unfold(self(*this), options); }
Tensor Methods::unfold(std::int64_t axis, std::int64_t size, std::int64_t step) const { return tilegrad::unfold(self(*this), axis, size, step); }
Tensor Methods::fold(const Ints& size, const UnfoldOptions& options) const { return tilegrad::fold(self(*this), size, options); }
Tensor Methods::reshape(const Shape& shape) const { return tilegrad::reshape(self(*this), shape); }
Tensor Methods::flatten(std::int64_t first, std::int64_t last) const { return tilegrad::flatten(self(*this), first, last); }
Tensor Methods::squeeze(std::int64_t axis) const { return tilegrad::squeeze(self(*this), axis); }
Tensor Methods::unsqueeze(std::int64_t axis) const { return tilegrad::unsqueeze(self(*this), axis); }
Tensor Methods::permute(const Ints& order) const { return tilegrad::permute(self(*this), order); }
Tensor Methods::transpose(std::int64_t a, std::int64_t b) const { return tilegrad::transpose(self(*this), a, b); }
Tensor Methods::movedim(std::int64_t source, std::int64_t destination) const { return tilegrad::movedim(self(*this), source, destination); }
Tensor Methods::slice(std::int64_t axis, std::int64_t begin, std::int64_t end, std::int64_t step) const { return tilegrad::slice(self(*this), axis, begin, end, step); }
Tensor Methods::select(std::int64_t axis, std::int64_t index) const { return tilegrad::select(self(*this), axis, index); }
Tensor Methods::diagonal(std::int64_t offset, std::int64_t a, std::int64_t b) const { return tilegrad::diagonal(self(*this), offset, a, b); }
Tensor Methods::broadcast_to(const Shape& shape) const { return tilegrad::broadcast_to(self(*this), shape); }
Tensor Methods::box_area() const { return tilegrad::box_area(self(*this)); }
Tensor Methods::box_iou(const Tensor& b) const { return tilegrad::box_iou(self(*this), b); }
Tensor Methods::nms(const Tensor& scores, double iou_threshold) const { return tilegrad::nms(self(*this), scores, iou_threshold); }
Tensor Methods::batched_nms(const Tensor& scores, const Tensor& classes, double iou_threshold) const { return tilegrad::batched_nms(self(*this), scores, classes, iou_threshold); }
Tensor Methods::roi_align(const Tensor& boxes, const Ints& size) const { return tilegrad::roi_align(self(*this), boxes, size); }
Tensor Methods::roi_align(const Tensor& boxes, const Ints& size, const RoiAlignOptions& options) const { return tilegrad::roi_align(self(*this), boxes, size, options); }
Tensor Methods::roi_align(const Tensors& boxes, const Ints& size) const { return tilegrad::roi_align(self(*this), boxes, size); }
Tensor Methods::roi_align(const Tensors& boxes, const Ints& size, const RoiAlignOptions& options) const { return tilegrad::roi_align(self(*this), boxes, size, options); }
Tensor Methods::grid_sample(const Tensor& grid) const { return tilegrad::grid_sample(self(*this), grid); }
Tensor Methods::grid_sample(const Tensor& grid, const GridSampleOptions& options) const { return tilegrad::grid_sample(self(*this), grid, options); }
Tensor Methods::affine_grid(const Shape& size, bool align_corners) const { return tilegrad::affine_grid(self(*this), size, align_corners); }

}  // namespace tilegrad::detail::methods
