// The normalizations of channels: batch_norm, group_norm and instance_norm.
#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/common/folding.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/normalization/normalization.hpp"
#include "tilegrad/ops/normalization/standardized.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail {
namespace {

using primitive::Normalize;

/// Tensors of shape (C). Each may be an undefined tensor.
struct ChannelParameters {
    Tensor weight;
    Tensor bias;
    Tensor running_mean;
    Tensor running_var;
};

void check_call(const ChannelNorm& norm, const Tensor& x, const ChannelParameters& parameters) {
    require_floating(norm.name, "input", x);
    require(x.rank() >= 2, norm.name, "the input has shape {}, but must be (N, C, ...)", x.shape());
    const Shape channels{x.size(1)};
    check_parameter(norm.name, "running_mean", parameters.running_mean, channels);
    check_parameter(norm.name, "running_var", parameters.running_var, channels);
    check_parameter(norm.name, "weight", parameters.weight, channels);
    check_parameter(norm.name, "bias", parameters.bias, channels);
    check_eps(norm.name, norm.eps);
}

Tensor as_parameter(const Tensor& values, DType dtype) {
    return values.defined() ? converted(values, dtype) : values;
}

/// The normalized `x` and the statistics that were used. If it measures, it moves the running statistics too.
std::array<Tensor, 2> normalize_channels(const ChannelNorm& norm, const Tensor& x,
                                         const ChannelParameters& parameters) {
    if (x.numel() == 0) return {new_tensor_like(x, x.dtype()), new_tensor(norm.name, {2, 0, 0}, x.dtype())};
    const DType dtype = compute_dtype(x.dtype());
    const Tensor y = new_tensor(norm.name, x.shape(), dtype, x.layout());
    const Tensor statistics =
        new_tensor(norm.name, {2, norm.per_sample ? x.size(0) : 1, x.size(1)}, DType::Float64);
    const Tensor mean = as_parameter(parameters.running_mean, dtype);
    const Tensor variance = as_parameter(parameters.running_var, dtype);
    submit(norm.name, Normalize{Normalize::Pass::Forward, norm},
           {x, as_parameter(parameters.weight, dtype), as_parameter(parameters.bias, dtype), mean, variance},
           {y, statistics, norm.measures ? mean : Tensor(), norm.measures ? variance : Tensor()});
    if (norm.measures && mean.defined()) {
        if (parameters.running_mean.dtype() != dtype) parameters.running_mean.copy_from(mean);
        if (parameters.running_var.dtype() != dtype) parameters.running_var.copy_from(variance);
    }
    return {converted(y, x.dtype()), statistics};
}

/// The backward rule of both ops, whose inputs are x, weight and bias, and perhaps the running statistics.
class ChannelRule {
public:
    ChannelRule(const ChannelNorm& norm, BackwardStep& step) : norm_(norm), step_(step), x_(step.input(0)) {}

    void run() const {
        if (x_.numel() == 0) return;
        const bool for_statistics = !norm_.measures && (step_.needs(3) || step_.needs(4));
        step_.is_recorded() || for_statistics ? composed() : fused();
    }

private:
    void fused() const {
        const DType dtype = compute_dtype(x_.dtype());
        const Tensor& statistics = step_.output(1);
        const std::int64_t sets = statistics.size(1);
        const Tensor& dy = step_.dy();
        // Writing over a dy that nobody else has spares fetching other memory.
        const bool reuses = is_sole_owner(dy) && !dy.requires_grad() && dy.dtype() == dtype &&
                            dy.strides() == dense_strides(x_.shape(), x_.layout());
        Tensor dx;
        if (step_.needs(0)) dx = reuses ? alias(dy) : new_tensor(norm_.name, x_.shape(), dtype, x_.layout());
        const Tensor dweight = new_tensor(norm_.name, {sets, x_.size(1)}, dtype);
        const Tensor dbias = new_tensor_like(dweight, dtype);
        submit(norm_.name, Normalize{Normalize::Pass::Gradient, norm_},
               {x_, as_parameter(step_.input(1), dtype), statistics, dy}, {dx, dweight, dbias});
        if (step_.needs(0)) step_.give(0, std::move(dx));
        step_.give(1, sets == 1 ? without_axis(dweight, 0) : sum(dweight, {0}));
        step_.give(2, sets == 1 ? without_axis(dbias, 0) : sum(dbias, {0}));
    }

    Tensor per_channel(const Tensor& values) const { return along_axis(widened(values), x_.shape(), 1); }

    /// The axes but that of the channels.
    Ints other_axes() const {
        Ints axes = reduced_axes(norm_.name, {}, x_.rank());
        axes.erase(axes.begin() + 1);
        return axes;
    }

    void composed() const {
        const Tensor x = widened(x_);
        const Tensor dy = widened(step_.dy());
        const Tensor scaled = step_.input(1).defined() ? dy * per_channel(step_.input(1)) : dy;
        Tensor normalized;
        Tensor dx;
        if (norm_.measures) {
            const Shape grouped = norm_.per_sample ? Shape{x.size(0), x.size(1) / norm_.group_size, -1} : x.shape();
            const Standardized standard(reshape(x, grouped), norm_.per_sample ? Ints{2} : other_axes(), norm_.eps);
            normalized = reshape(standard.values(), x.shape());
            dx = reshape(standard.input_gradient(reshape(scaled, grouped)), x.shape());
        } else {
            const Tensor inverse = rsqrt(per_channel(step_.input(4)) + norm_.eps);
            normalized = (0.5 * x - 0.5 * per_channel(step_.input(3))) * (2 * inverse);
            dx = scaled * inverse;
            if (step_.needs(3)) step_.give(3, -sum(dx, other_axes()));
            if (step_.needs(4))
                step_.give(4, -0.5 * sum(weighted(dx, normalized.to(DType::Float64)) * inverse, other_axes()));
        }
        step_.give(0, dx);
        if (step_.needs(1)) step_.give(1, sum(weighted(dy, normalized), other_axes()));
        if (step_.needs(2)) step_.give(2, sum(dy, other_axes()));
    }

    const ChannelNorm& norm_;
    BackwardStep& step_;
    const Tensor& x_;
};

/// The second output holds the statistics that were used.
struct BatchNorm {
    static constexpr std::string_view name = "batch_norm";
    // The running statistics change before the backward pass, but a rule reads them only outside training.
    static constexpr Saves saves =
        save::input(0) | save::input(1) | save::input(3) | save::input(4) | save::output(1);
    static constexpr std::size_t optional_from = 1;
    BatchNormOptions options;

    ChannelNorm norm() const {
        return {.name = name, .measures = options.training, .momentum = options.momentum, .eps = options.eps};
    }

    std::array<Tensor, 2> forward(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                  const Tensor& running_mean, const Tensor& running_var) const {
        const ChannelParameters parameters{weight, bias, running_mean, running_var};
        check_call(norm(), x, parameters);
        require(running_mean.defined() == running_var.defined() && (options.training || running_mean.defined()),
                name, "it needs both running_mean and running_var; only in training may both be left out");
        require(!options.training || x.numel() == 0 || x.numel() > x.size(1), name,
                "training needs more than one value per channel, but the input has shape {}; call eval() on the "
                "model to predict, or give the loader drop_last to avoid a last batch of one",
                x.shape());
        require(options.momentum >= 0 && options.momentum <= 1, name, "momentum is {}, but must be in [0, 1]",
                options.momentum);
        return normalize_channels(norm(), x, parameters);
    }
    void backward(BackwardStep& step) const { ChannelRule(norm(), step).run(); }

    Attributes attributes() const {
        return {{"training", options.training ? 1 : 0}, {"momentum", options.momentum}, {"eps", options.eps}};
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return batch_norm(x[0], {}, {}, x[1], x[2], {.training = true}); },
                 {sample_values({2, 3, 3, 4}), sample_values({3}), sample_values({3})}},
                {[](const Tensors& x) { return batch_norm(x[0], x[1], x[2], x[3]); },
                 {sample_values({2, 3, 5}), sample_values({3}), sample_between(0.5, 2, {3}), sample_values({3})}}};
    }
};

/// The second output holds the statistics that were used.
struct GroupNorm {
    static constexpr std::string_view name = "group_norm";
    static constexpr Saves saves = save::input(0) | save::input(1) | save::output(1);
    static constexpr std::size_t optional_from = 1;
    std::int64_t groups;
    double eps;

    ChannelNorm norm(const Tensor& x) const {
        return {.name = name, .per_sample = true, .group_size = x.size(1) / groups, .eps = eps};
    }

    std::array<Tensor, 2> forward(const Tensor& x, const Tensor& weight, const Tensor& bias) const {
        check_call({.name = name, .eps = eps}, x, {weight, bias});
        require(groups > 0 && x.size(1) % groups == 0, name, "{} channels cannot be split into {} equal groups",
                x.size(1), groups);
        return normalize_channels(norm(x), x, {weight, bias});
    }
    void backward(BackwardStep& step) const { ChannelRule(norm(step.input()), step).run(); }

    Attributes attributes() const { return {{"groups", groups}, {"eps", eps}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return group_norm(x[0], 2, x[1], x[2]); },
                 {sample_values({2, 6, 2, 3}), sample_values({6}), sample_values({6})}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(channel_norm, BatchNorm, GroupNorm);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                  const Tensor& bias, const BatchNormOptions& options) {
    return run_op(detail::BatchNorm{options}, x, weight, bias, running_mean, running_var)[0];
}

Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight, const Tensor& bias, double eps) {
    return run_op(detail::GroupNorm{groups, eps}, x, weight, bias)[0];
}

Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
    detail::require(x.rank() >= 3, "instance_norm",
                    "the input has shape {}, but must be (N, C) and at least one more axis", x.shape());
    return group_norm(x, std::max<std::int64_t>(x.size(1), 1), weight, bias, eps);
}

}  // namespace tilegrad
