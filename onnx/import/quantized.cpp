// Quantized ops, as floating arithmetic.
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/import/spatial.hpp"
#include "tilegrad/ops/common/folding.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/linear/matmul.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail::onnx {
namespace {

/// Which elements share a scale and a zero point: all, those at one position of `axis`, or a `block` along it.
struct Granularity {
    std::int64_t axis = 1;
    std::int64_t block = 0;

    /// `setting` as `dtype`, in a shape that broadcasts to `x`. A missing one is 0.
    Tensor spread(const Tensor& setting, const Tensor& x, DType dtype) const {
        if (!setting.defined()) return zeros({}, dtype);
        if (setting.numel() == 1) return reshape(setting, {}).to(dtype);
        if (block > 0) return index_select(setting, axis, floor_divide(arange(x.size(axis)), block)).to(dtype);
        if (setting.rank() > 1) return setting.to(dtype);
        return along_axis(setting, x.shape(), checked_axis("axis", axis, x.rank())).to(dtype);
    }
};

constexpr Granularity by_filters{.axis = 0};
constexpr Granularity by_channels{.axis = 1};
constexpr Granularity by_rows{.axis = -2};
constexpr Granularity by_columns{.axis = -1};

/// These ops write 0 for a dtype that is not given.
std::optional<DType> given_dtype(NodeReader& node, const std::string& name) {
    return node.flag(name) ? node.dtype(name) : std::nullopt;
}

Granularity granularity_of(NodeReader& node) { return {node.integer("axis", 1), node.integer("block_size", 0)}; }

/// The nearest number of steps, counted from `zero`, as far as `dtype` reaches.
Tensor quantized(const Tensor& steps, const Tensor& zero, DType dtype) {
    require(dtype == DType::UInt8 || dtype == DType::Int8, "zero point", "it is {}; expected int8 or uint8", dtype);
    const int lowest = dtype == DType::Int8 ? -128 : 0;
    return clamp(round(steps.detach()) + zero, lowest, lowest + 255).to(dtype);
}

/// Float64 holds the sums exactly.
Tensor integer_product(const Tensor& a, const Tensor& a_zero, const Tensor& b, const Tensor& b_zero) {
    constexpr DType exact = DType::Float64;
    return matmul(a.to(exact) - by_rows.spread(a_zero, a, exact),
                  b.to(exact) - by_columns.spread(b_zero, b, exact));
}

/// The padding stands for the input's zero point.
Tensor integer_conv(const Tensor& x, const Tensor& x_zero, const Tensor& weight, const Tensor& weight_zero,
                    const Tensor& bias, const ConvOptions& options) {
    constexpr DType exact = DType::Float64;
    return conv(x.to(exact) - by_channels.spread(x_zero, x, exact),
                weight.to(exact) - by_filters.spread(weight_zero, weight, exact),
                bias.defined() ? bias.to(exact) : bias, options);
}

Step import_quantize(NodeReader& node) {
    node.ignore({"saturate"});  // It concerns 8-bit floats.
    return [shared = granularity_of(node), listed = given_dtype(node, "output_dtype"),
            precision = given_dtype(node, "precision")](Arguments& x) {
        const DType dtype = precision.value_or(x[1].dtype());
        const Tensor steps = (x[0].to(dtype) / shared.spread(x[1], x[0], dtype)).to(DType::Float32);
        return quantized(steps, shared.spread(x[2], x[0], DType::Float32),
                         x[2].defined() ? x[2].dtype() : listed.value_or(DType::UInt8));
    };
}

Step import_dequantize(NodeReader& node) {
    return [shared = granularity_of(node), listed = given_dtype(node, "output_dtype")](Arguments& x) {
        const DType wide = promote(x[1].dtype(), DType::Float32);
        const Tensor y = (x[0].to(wide) - shared.spread(x[2], x[0], wide)) * shared.spread(x[1], x[0], wide);
        return y.to(listed.value_or(x[1].dtype()));
    };
}

Step import_dynamic_quantize(NodeReader& /*node*/) {
    return [](Arguments& x) {
        const Tensor values = x[0].detach();
        const Tensor low = minimum(min(values), 0);
        const Tensor range = maximum(max(values), 0) - low;
        const Tensor scale = where(range == 0, 1, range / 255);
        const Tensor zero = clamp(round(-low / scale), 0, 255);
        return Tensors{quantized(values / scale, zero, DType::UInt8), scale, zero.to(DType::UInt8)};
    };
}

Step import_matmul_integer(NodeReader& /*node*/) {
    return [](Arguments& x) { return integer_product(x[0], x[2], x[1], x[3]).to(DType::Int32); };
}

Step import_qlinear_matmul(NodeReader& /*node*/) {
    return [](Arguments& x) {
        constexpr DType dtype = DType::Float32;
        const Tensor sums = integer_product(x[0], x[2], x[3], x[5]);
        const Tensor scale = by_rows.spread(x[1], x[0], dtype) * by_columns.spread(x[4], x[3], dtype) /
                             by_rows.spread(x[6], sums, dtype);
        return quantized(sums * scale, by_rows.spread(x[7], sums, dtype), x[7].dtype());
    };
}

Step import_conv_integer(NodeReader& node) {
    return [options = conv_options(node)](Arguments& x) {
        return integer_conv(x[0], x[2], x[1], x[3], {}, options).to(DType::Int32);
    };
}

Step import_qlinear_conv(NodeReader& node) {
    return [options = conv_options(node)](Arguments& x) {
        constexpr DType dtype = DType::Float32;
        const Tensor sums = integer_conv(x[0], x[2], x[3], x[5], x[8], options).to(dtype);
        const Tensor scale =
            reshape(x[1], {}).to(dtype) * by_channels.spread(x[4], sums, dtype) / reshape(x[6], {});
        return quantized(sums * scale, reshape(x[7], {}).to(dtype), x[7].dtype());
    };
}

constexpr Importer quantized_table[] = {
    {"ConvInteger", {.required = 2, .optional = 2, .trained = 0}, import_conv_integer},
    {"DequantizeLinear", {.required = 2, .optional = 1, .trained = 0}, import_dequantize},
    {"DynamicQuantizeLinear", {.trained = 0, .outputs = 3}, import_dynamic_quantize},
    {"MatMulInteger", {.required = 2, .optional = 2, .trained = 0}, import_matmul_integer},
    {"QLinearConv", {.required = 8, .optional = 1, .trained = 0}, import_qlinear_conv},
    {"QLinearMatMul", {.required = 8, .trained = 0}, import_qlinear_matmul},
    {"QuantizeLinear", {.required = 2, .optional = 1, .trained = 0}, import_quantize},
};

}  // namespace

std::span<const Importer> quantized_importers() { return quantized_table; }

}  // namespace tilegrad::detail::onnx
