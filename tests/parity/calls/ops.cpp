// The calls of suites/ops.py.
#include "parity/plain_calls.hpp"

namespace tilegrad::parity {
namespace {

Tensors batch_norm_with_statistics(In x, In weight, In bias, In mean, In variance, bool training, double momentum) {
    const Tensor running_mean = mean.detach().clone();
    const Tensor running_var = variance.detach().clone();
    return {batch_norm(x, running_mean, running_var, weight, bias, {training, momentum}), running_mean,
            running_var};
}

template <Tensor (*Loss)(In, In, const CrossEntropyOptions&)>
Tensor class_loss(In x, In target, In weight, Int ignore_index, Reduction reduction, double smoothing) {
    return Loss(x, target, {weight, ignore_index, reduction, smoothing});
}

template <Tensor (*Loss)(In, In, const BinaryCrossEntropyOptions&)>
Tensor binary_loss(In x, In target, In weight, Reduction reduction, In pos_weight) {
    return Loss(x, target, {weight, reduction, pos_weight});
}

template <Tensor (*Spread)(In, List, const VarianceOptions&)>
Tensor spread(In x, List axes, double correction, bool keep_axes) {
    return Spread(x, axes, {correction, keep_axes});
}

Tensor attend(In query, In key, In value, In mask, bool is_causal, std::optional<double> scale) {
    return scaled_dot_product_attention(query, key, value, {mask, 0, is_causal, scale});
}

Tensor convolve(In x, In weight, In bias, List stride, List padding, List dilation, Int groups) {
    return conv(x, weight, bias, {stride, padding, dilation, groups});
}

Tensor convolve_same(In x, In weight, In bias, List dilation, Int groups) {
    return conv(x, weight, bias, {.dilation = dilation, .groups = groups, .auto_pad = AutoPad::SameUpper});
}

Tensor spread_out(In x, In weight, In bias, List stride, List padding, List extra, Int groups, List dilation) {
    return conv_transpose(x, weight, bias, {stride, padding, extra, dilation, groups});
}

Tensor clamp_between(In x, In low, In high) {
    if (!low.defined()) return clamp(x, std::nullopt, high);
    return high.defined() ? clamp(x, low, high) : clamp(x, low);
}

Tensor quantiles(In x, In q, MaybeInt axis, bool keep_axis, QuantileInterpolation interpolation) {
    return quantile(x, q.detach(), axis, keep_axis, interpolation);
}

Tensor einsum_of(const std::string& equation, In a, In b, In c) {
    Tensors operands{a, b, c};
    std::erase_if(operands, [](In x) { return !x.defined(); });
    return einsum(equation, operands);
}

#define ONE(name) {"ops." #name, overload<In>(name)}
#define TWO(name) \
    {"ops." #name, overload<In, In>(name)}, { "ops." #name "_number", overload<In, Number>(name) }
#define COMPARISON(name, symbol)                                      \
    {"ops." #name, overload<In, In>(operator symbol)}, {              \
        "ops." #name "_number", overload<In, Number>(operator symbol) \
    }

// clang-format off
const Calls elementwise = {
    ONE(relu), PLAIN(relu6), PLAIN(leaky_relu), PLAIN(prelu), PLAIN(elu), PLAIN(selu), PLAIN(tanh), PLAIN(sigmoid),
    PLAIN(log_sigmoid), PLAIN(softplus), PLAIN(gelu), PLAIN(silu), PLAIN(mish), PLAIN(glu), PLAIN(hardtanh),
    PLAIN(hardsigmoid), PLAIN(hardswish),
    PLAIN(abs), PLAIN(sign), PLAIN(square), PLAIN(sqrt), PLAIN(rsqrt), PLAIN(reciprocal), PLAIN(exp), PLAIN(expm1),
    PLAIN(log), PLAIN(log1p), PLAIN(log2), PLAIN(log10), PLAIN(sin), PLAIN(cos), PLAIN(tan), PLAIN(asin),
    PLAIN(acos), PLAIN(atan), PLAIN(erf), PLAIN(floor), PLAIN(ceil), PLAIN(round), PLAIN(trunc),
    TWO(pow), TWO(floor_divide), TWO(remainder), TWO(fmod), TWO(minimum), TWO(maximum),
    {"ops.clamp", overload<In, std::optional<Number>, std::optional<Number>>(clamp)},
    COMPARISON(eq, ==), COMPARISON(ne, !=), COMPARISON(lt, <), COMPARISON(le, <=), COMPARISON(gt, >),
    COMPARISON(ge, >=), PLAIN(isnan), PLAIN(isinf), PLAIN(isfinite), PLAIN(logical_and), PLAIN(logical_or),
    PLAIN(logical_xor), PLAIN(logical_not), PLAIN(masked_fill),
    {"ops.where", overload<In, In, In>(where)},
};

const Calls along_axes = {
    PLAIN(amax), PLAIN(amin), PLAIN(any), PLAIN(all), PLAIN(prod), PLAIN(cumsum), PLAIN(sort),
    PLAIN(topk), PLAIN(softmax), PLAIN(log_softmax), PLAIN(logsumexp),
    PLAIN(unbind), PLAIN(chunk), PLAIN(pad), PLAIN(flip), PLAIN(roll), PLAIN(tile),
    {"ops.repeat_interleave", overload<In, Int, Int>(repeat_interleave)},
    PLAIN(tril), PLAIN(triu), PLAIN(gather), PLAIN(scatter), PLAIN(scatter_add), PLAIN(index_select),
    PLAIN(embedding),
    {"ops.max", call<ValuesAndIndices, In, Int, bool>(max)},
    {"ops.min", call<ValuesAndIndices, In, Int, bool>(min)},
    {"ops.argmax", overload<In>(argmax)},
    {"ops.argmin", overload<In>(argmin)},
    {"ops.norm", overload<In, double, List, bool>(norm)},
    {"ops.var", call(spread<var>)},
    {"ops.std", call(spread<stddev>)},
    {"ops.split", call(+[](In x, Int length, Int axis) { return split(x, length, axis); })},
    {"ops.stack", call(+[](In a, In b, Int axis) { return stack({a, b, a}, axis); })},
    {"ops.one_hot", call(+[](In index, Int classes) { return one_hot(index, classes); })},
};

const Calls functions = {
    PLAIN(sinh), PLAIN(cosh), PLAIN(asinh), PLAIN(acosh), PLAIN(atanh), PLAIN(lgamma), PLAIN(digamma), PLAIN(atan2),
    PLAIN(logaddexp), PLAIN(nan_to_num), COMPARISON(bitwise_and, &), COMPARISON(bitwise_or, |),
    COMPARISON(bitwise_xor, ^),
    {"ops.bitwise_not", overload<In>(operator~)},
    {"ops.lerp", overload<In, In, In>(lerp)},
    {"ops.lerp_number", overload<In, In, double>(lerp)},
    {"ops.clamp_tensors", call(clamp_between)},
    {"ops.arange", call(+[](Number begin, Number end, Number step) { return arange(begin, end, step); })},
};

const Calls searches = {
    PLAIN(nonzero), PLAIN(masked_select), PLAIN(unique_all), PLAIN(bincount), PLAIN(searchsorted),
    PLAIN(scatter_reduce), PLAIN(index_add), PLAIN(index_copy), PLAIN(cumprod), PLAIN(logcumsumexp),
    {"ops.index_put", call(+[](In x, In i, In j, In values, bool adds) { return index_put(x, {i, j}, values, adds); })},
    {"ops.median", call<ValuesAndIndices, In, Int, bool>(median)},
    {"ops.median_of_all", overload<In>(median)},
    {"ops.quantile", overload<In, double, MaybeInt, bool, QuantileInterpolation>(quantile)},
    {"ops.quantiles", call(quantiles)},
    {"ops.repeat_each", overload<In, In, MaybeInt, MaybeInt>(repeat_interleave)},
};

const Calls arrangements = {
    PLAIN(outer), PLAIN(cdist), PLAIN(diag), PLAIN(diag_embed), PLAIN(diagonal), PLAIN(movedim),
    {"ops.einsum", call(einsum_of)},
    {"ops.meshgrid", call(+[](In a, In b, In c, GridIndexing order) { return stack(meshgrid({a, b, c}, order)); })},
    {"ops.windows", overload<In, Int, Int, Int>(unfold)},
    {"ops.unfold", call(+[](In x, List k, List d, List p, List s) { return unfold(x, {k, d, p, s}); })},
    {"ops.fold", call(+[](In x, List size, List k, List d, List p, List s) { return fold(x, size, {k, d, p, s}); })},
};

const Calls vision_and_sequences = {
    PLAIN(affine_grid), PLAIN(box_area), PLAIN(box_iou), PLAIN(nms), PLAIN(batched_nms),
    {"ops.grid_sample", call(+[](In x, In grid, Interpolation mode, GridPadding padding, bool align_corners) {
        return grid_sample(x, grid, {mode, padding, align_corners});
    })},
    {"ops.roi_align", call(+[](In x, In boxes, List size, double scale, Int samples, bool aligned) {
        return roi_align(x, boxes, size, {scale, samples, aligned});
    })},
    {"ops.focal_loss", call(+[](In x, In target, double alpha, double gamma, Reduction reduction) {
        return sigmoid_focal_loss(x, target, {alpha, gamma, reduction});
    })},
    {"ops.ctc_loss", call(+[](In x, In targets, In steps, In lengths, Int blank, Reduction reduction) {
        return ctc_loss(log_softmax(x, 2), targets, steps, lengths, {blank, reduction, true});
    })},
    {"ops.rotary_embedding", call(+[](In x, In positions, double base, bool interleaved) {
        return rotary_embedding(x, positions, {base, interleaved});
    })},
};

const Calls layers = {
    PLAIN(layer_norm), PLAIN(rms_norm), PLAIN(group_norm), PLAIN(instance_norm),
    PLAIN(cosine_similarity), PLAIN(mse_loss), PLAIN(l1_loss), PLAIN(huber_loss), PLAIN(smooth_l1_loss),
    PLAIN(kl_div), PLAIN(matmul), PLAIN(linear),
    {"ops.normalize", overload<In, double, Int, double>(normalize)},
    {"ops.batch_norm", call(batch_norm_with_statistics)},
    {"ops.cross_entropy", call(class_loss<cross_entropy>)},
    {"ops.nll_loss", call(class_loss<nll_loss>)},
    {"ops.bce", call(binary_loss<binary_cross_entropy>)},
    {"ops.bce_with_logits", call(binary_loss<binary_cross_entropy_with_logits>)},
    {"ops.attention", call(attend)},
    {"ops.conv", call(convolve)},
    {"ops.conv_same", call(convolve_same)},
    {"ops.conv_transpose", call(spread_out)},
};
// clang-format on

}  // namespace
}  // namespace tilegrad::parity
