#include "tilegrad/ops/pool/windows.hpp"

#include <limits>
#include <numeric>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/batch_axis.hpp"

namespace tilegrad::detail {
namespace {

Pooling unset_windows(std::string_view op, const Tensor& x) {
    require_spatial(op, x);
    return {{.op = op, .input_shape = x.shape(), .layout = x.layout()}};
}

}  // namespace

Tensor Pooling::new_output(DType dtype) const { return new_tensor(op, output_shape(), dtype, layout); }

Tensor Pooling::run(PoolPass pass, DType dtype, std::initializer_list<Tensor> inputs) const {
    const bool is_gradient = pass == PoolPass::MeanGradient || pass == PoolPass::MaxGradient;
    Tensor result = is_gradient ? new_tensor(op, input_shape, dtype, layout) : new_output(dtype);
    submit(op, primitive::Pool{pass, *this}, inputs, {result});
    return result;
}

Attributes Pooling::sliding_attributes() const {
    const auto each = [&](std::int64_t WindowAxis::* member, Ints values = {}) {
        for (const PoolAxis& axis : spatial_axes()) values.push_back(axis.*member);
        return values;
    };
    return {{"kernel", each(&WindowAxis::kernel)},
            {"stride", each(&WindowAxis::stride)},
            {"padding", each(&WindowAxis::pad_end, each(&WindowAxis::pad_begin))},
            {"dilation", each(&WindowAxis::dilation)},
            {"auto_pad", std::string(to_string(auto_pad))},
            {"ceil_mode", std::int64_t{ceil_mode}}};
}

Attributes Pooling::adaptive_attributes() const {
    const Shape shape = output_shape();
    return {{"size", Ints(shape.begin() + 2, shape.end())}};
}

void require_spatial(std::string_view op, const Tensor& x) {
    if (!x.defined()) fail_on_empty_input(op, 0);
    require(x.rank() >= 3 && x.rank() <= 5, op,
            "expected an input (N, C, ...) with 1 to 3 spatial axes, got shape {}{}", x.shape(),
            x.rank() < 3 ? "; unsqueeze(x, 0) adds an axis in front" : "");
    for (int axis = 2; axis < x.rank(); ++axis) {
        require(x.size(axis) > 0, op, "spatial axis {} of shape {} is empty", axis, x.shape());
    }
}

void reject_average_options(std::string_view op, const PoolOptions& options) {
    require(!options.count_include_pad, op, "count_include_pad is for avg_pool only; leave it false");
    require(!options.divisor_override, op, "divisor_override is for avg_pool only; leave it unset");
}

Pooling sliding_windows(std::string_view op, const Tensor& x, const PoolOptions& options) {
    Pooling pooling = unset_windows(op, x);
    require_batch_axis(op, "kernel", options.kernel, x.shape());
    require_batch_axis(op, "stride", options.stride, x.shape());
    require_batch_axis(op, "dilation", options.dilation, x.shape());
    if (options.divisor_override) {
        require(*options.divisor_override != 0, op, "divisor_override must not be 0");
        require(!options.count_include_pad, op,
                "count_include_pad has no effect with divisor_override {}; give only one of them",
                *options.divisor_override);
        pooling.divisor_override = *options.divisor_override;
    }
    pooling.auto_pad = options.auto_pad;
    pooling.ceil_mode = options.ceil_mode;
    const Window window = resolve_window(op, x.shape(),
                                         {options.kernel, options.stride.empty() ? options.kernel : options.stride,
                                          options.padding, options.dilation, options.auto_pad, options.ceil_mode});
    for (std::size_t i = 0; i < window.size(); ++i) {
        const PoolAxis axis{window[i], false, options.count_include_pad};
        require(
            options.auto_pad != AutoPad::NotSet || !axis.has_empty_window(), op,
            "padding {} leaves a window without data on axis {} of shape {} (kernel {}, stride {}, dilation {})",
            options.padding, i + 2, x.shape(), axis.kernel, axis.stride, axis.dilation);
        pooling.axes[3 - window.size() + i] = axis;
    }
    return pooling;
}

Pooling adaptive_windows(std::string_view op, const Tensor& x, const Ints& size) {
    Pooling pooling = unset_windows(op, x);
    require(!size.empty(), op, "size is empty; give one length per spatial axis of shape {}, or one for all",
            x.shape());
    require_batch_axis(op, "size", size, x.shape());
    const int rank = x.rank() - 2;
    const Ints lengths = per_axis(op, "size", size, rank, 1);
    for (int i = 0; i < rank; ++i) {
        const std::int64_t input = x.size(i + 2);
        const std::int64_t output = lengths[i];
        require(output >= 1, op, "size must be at least 1 on every axis, got {}", size);
        require(output <= std::numeric_limits<std::int64_t>::max() / 4 / input, op,
                "size {} is too large for an input of shape {}", size, x.shape());
        // Windows start at multiples of gcd / output past a whole position.
        const std::int64_t longest = ceil_div(input + output - std::gcd(input, output), output);
        pooling.axes[3 - rank + i] = {{input, output, longest, ceil_div(input, output)}, input % output != 0};
    }
    return pooling;
}

DType pooling_dtype(std::string_view op, DType dtype) {
    require(dtype != DType::Int64, op,
            "int64 is not supported; convert the input with to(DType::Int32) or to a float");
    return dtype == DType::Float64 || dtype == DType::Int32 ? DType::Float64 : DType::Float32;
}

}  // namespace tilegrad::detail
