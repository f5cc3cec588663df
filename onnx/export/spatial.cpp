// Pooling and the depth/space ops.
#include <limits>
#include <numeric>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/onnx/export/translation.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/pool/pool.hpp"

namespace tilegrad::detail::onnx {
namespace {

Ints spatial_lengths(const Tensor& x) { return {x.shape().begin() + 2, x.shape().end()}; }

Ints spatial_axes(const Tensor& x) {
    Ints axes(x.shape().size() - 2);
    std::iota(axes.begin(), axes.end(), 2);
    return axes;
}

/// A pooling's windows without ceil mode and auto_pad, on which runtimes disagree: the padding says it all.
struct Windows {
    PoolOptions options;
    bool overhangs = false;     ///< Ceil mode made the padding longer.
    bool wide_padding = false;  ///< It is as long as the kernel, which dilation allows but onnxruntime does not.

    explicit Windows(Translation& t)
        : options{t.integers("kernel"), t.integers("stride"), t.integers("padding"), t.integers("dilation")} {
        const int count = t.input().rank() - 2;
        for (int i = 0; i < count; ++i) {
            const std::int64_t stride = options.stride[i];
            const std::int64_t span = (options.kernel[i] - 1) * options.dilation[i] + 1;
            const std::int64_t needed =
                (t.output().size(i + 2) - 1) * stride + span - options.padding[i] - t.input().size(i + 2);
            std::int64_t& end = options.padding[i + count];
            if (t.flag("ceil_mode")) {
                // This padding gives the same windows at every length of the input, as a dynamic axis needs.
                const std::int64_t most = std::min(end + stride, span) - 1;
                const bool serves = most >= needed && most < std::min(needed + stride, options.kernel[i]);
                const std::int64_t given = std::exchange(end, serves ? most : std::max<std::int64_t>(needed, 0));
                overhangs = overhangs || end > given;
            }
            wide_padding = wide_padding || std::max(options.padding[i], end) >= options.kernel[i];
        }
    }

    bool is_dilated() const { return options.dilation != Ints(options.dilation.size(), 1); }

    NodeAttributes attributes(bool with_padding) const {
        NodeAttributes all = {{"kernel_shape", options.kernel}, {"strides", options.stride}};
        if (with_padding) all["pads"] = options.padding;
        if (is_dilated()) all["dilations"] = options.dilation;
        return all;
    }

    /// `x` with the padding written out.
    std::string padded(Translation& t, const std::string& x, double value) const {
        Ints pads = options.padding;
        for (const std::size_t place : {options.kernel.size(), options.kernel.size(), 0UL, 0UL})
            pads.insert(pads.begin() + place, 0);
        return t.add("Pad", {x, t.list(pads), t.number(value)});
    }

    /// The sum of each window, times `factors`.
    std::string sums(Translation& t, const std::string& x, const Tensor& factors) const {
        if (is_dilated()) t.need_opset(19);
        const std::string means = t.add("AveragePool", {padded(t, x, 0)}, attributes(false));
        return t.add("Mul", {means, t.constant((factors * element_count("export", options.kernel)).to(t.dtype()))});
    }
};

void require_floating_input(Translation& t) {
    if (!is_floating(t.dtype())) t.refuse("ONNX's form takes no integers; convert them to float32");
}

Outputs maximum(Translation& t) {
    if (size_of(t.dtype()) > 1 || t.dtype() == DType::Bool) require_floating_input(t);
    const Windows windows(t);
    if (!windows.wide_padding) return t.add("MaxPool", {t.x()}, windows.attributes(true));
    return t.add("MaxPool", {windows.padded(t, t.x(), -std::numeric_limits<double>::infinity())},
                 windows.attributes(false));
}

Outputs maximum_with_indices(Translation& t) {
    const Windows windows(t);
    if (windows.wide_padding || !is_floating(t.dtype())) return maximum(t);
    NodeAttributes attributes = windows.attributes(true);
    attributes["storage_order"] = std::int64_t{t.text("numbering") == "OnnxColumnMajor"};
    Names outputs = t.add_with_outputs("MaxPool", {t.x()}, attributes, 2);
    if (t.text("numbering") == "PyTorch")
        outputs[1] = t.add("Mod", {outputs[1], t.list({element_count("export", spatial_lengths(t.input()))})});
    return outputs;
}

Outputs average(Translation& t) {
    require_floating_input(t);
    const Windows windows(t);
    const bool counts_padding = t.flag("count_include_pad");
    const std::int64_t divisor = t.integer("divisor_override");
    if (divisor != 0) return windows.sums(t, t.x(), full({}, 1.0 / static_cast<double>(divisor), DType::Float64));
    if (!windows.wide_padding) {
        if (windows.is_dilated()) t.need_opset(19);
        NodeAttributes attributes = windows.attributes(true);
        if (windows.overhangs && counts_padding) {
            // The padding counts and the overhang does not, so the padding is written out.
            Windows counted = windows;
            Ints overhang = windows.options.padding;
            const Ints given = t.integers("padding");
            for (std::size_t i = 0; i < given.size(); ++i) {
                counted.options.padding[i] = std::min(given[i], overhang[i]);
                overhang[i] -= counted.options.padding[i];
            }
            attributes["pads"] = overhang;
            return t.add("AveragePool", {counted.padded(t, t.x(), 0)}, attributes);
        }
        attributes["count_include_pad"] = std::int64_t{counts_padding};
        return t.add("AveragePool", {t.x()}, attributes);
    }
    // No attribute gives these divisors, but pooling ones shows them.
    Shape plane = t.input().shape();
    plane[0] = plane[1] = 1;
    PoolOptions original = windows.options;
    original.padding = t.integers("padding");
    original.ceil_mode = t.flag("ceil_mode");
    original.count_include_pad = counts_padding;
    PoolOptions summing = windows.options;
    summing.divisor_override = 1;
    const Tensor all_ones = ones(plane, DType::Float64);
    return windows.sums(t, t.x(), avg_pool(all_ones, original) / avg_pool(all_ones, summing));
}

Outputs norm_of_windows(Translation& t) {
    const double p = t.real("p");
    const std::string powers = t.add("Pow", {t.add("Abs", {t.x()}), t.number(p)});
    return t.add("Pow", {Windows(t).sums(t, powers, ones({}, DType::Float64)), t.number(1 / p)});
}

template <OpName Pool, OpName Reduction>
Outputs adaptive(Translation& t) {
    require_floating_input(t);
    const Ints out = spatial_lengths(t.output());
    if (out == Ints(out.size(), 1)) return t.add(std::string("Global").append(Pool.text), {t.x()});
    Ints kernel = spatial_lengths(t.input());
    for (std::size_t i = 0; i < out.size(); ++i) {
        if (kernel[i] % out[i] != 0 || t.is_dynamic(static_cast<std::int64_t>(i) + 2))
            return reduce_windows(t, Reduction.text, spatial_axes(t.input()));
        kernel[i] /= out[i];
    }
    return t.add(Pool.text, {t.x()}, {{"kernel_shape", kernel}, {"strides", kernel}});
}

Outputs unpooled(Translation& t) {
    if (t.text("numbering") != "PyTorch") t.refuse("only PyTorch's numbering of indices is exported");
    const auto planes = [](const Tensor& x) {
        return Shape{x.size(0), x.size(1), element_count("export", spatial_lengths(x))};
    };
    const std::string blank = t.add("Expand", {t.number(0), t.list(planes(t.output()))});
    const Names inputs = {blank, t.reshape(t.x_as(1, DType::Int64), planes(t.input())),
                          t.reshape(t.x(), planes(t.input()))};
    return t.reshape(t.add("ScatterElements", inputs, {{"axis", std::int64_t{2}}}), t.output().shape());
}

/// ONNX's own ops take only images, and its SpaceToDepth has only the DCR order.
template <bool ToSpace>
Outputs blocks_moved(Translation& t) {
    const std::int64_t block = t.integer("block");
    const bool channel_first = t.text("order") == "CRD";
    if (t.input().rank() == 4 && is_floating(t.dtype())) {
        if (ToSpace) return t.add("DepthToSpace", {t.x()}, {{"blocksize", block}, {"mode", t.text("order")}});
        if (!channel_first) return t.add("SpaceToDepth", {t.x()}, {{"blocksize", block}});
    }
    // The wide tensor is (N, C, H, b, W, b), and the deep one those axes in `order`.
    const Tensor& wide = ToSpace ? t.output() : t.input();
    const std::int64_t count = wide.rank() - 2;
    Shape shape = {wide.size(0), wide.size(1)};
    Ints order = {0};
    for (std::int64_t i = 0; i < count; ++i) {
        shape.push_back(wide.size(i + 2) / block);
        shape.push_back(block);
        order.push_back(2 * i + 3);
    }
    order.insert(channel_first ? order.begin() + 1 : order.end(), 1);
    for (std::int64_t i = 0; i < count; ++i) order.push_back(2 * i + 2);
    if (ToSpace) {
        const Shape wide_shape = shape;
        const Ints to_deep = order;
        for (std::int64_t i = 0; i < std::ssize(order); ++i) {
            shape[i] = wide_shape[to_deep[i]];
            order[to_deep[i]] = i;
        }
    }
    return t.reshape(t.add("Transpose", {t.reshape(t.x(), shape)}, {{"perm", order}}), t.output().shape());
}

using enum Works;

constexpr Translator spatial_table[] = {
    {"adaptive_avg_pool", InOutputType, adaptive<"AveragePool", "ReduceMean">},
    {"adaptive_max_pool", InOutputType, adaptive<"MaxPool", "ReduceMax">},
    {"adaptive_max_pool_with_indices", InOutputType, adaptive<"MaxPool", "ReduceMax">},
    {"avg_pool", InOutputType, average},
    {"depth_to_space", InOutputType, blocks_moved<true>},
    {"lp_pool", OnNumbers, norm_of_windows},
    {"max_pool", InOutputType, maximum},
    {"max_pool_with_indices", InOutputType, maximum_with_indices},
    {"max_unpool", InOutputType, unpooled},
    {"space_to_depth", InOutputType, blocks_moved<false>},
};

}  // namespace

std::string reduce_windows(Translation& t, const std::string& reduction, const Ints& axes) {
    std::string x = t.x();
    for (const std::int64_t axis : axes) {
        const std::int64_t in = t.input().size(axis);
        const std::int64_t out = t.output().size(axis);
        if (in == out) continue;
        if (out != 1 && t.is_dynamic(axis))
            t.refuse("its windows change with a dynamic length, unless it reduces that to 1");
        if (in % out == 0) {
            Shape shape = t.input().shape();
            for (const std::int64_t done : axes) shape[done] = done <= axis ? t.output().size(done) : shape[done];
            shape.insert(shape.begin() + axis + 1, in / out);
            x = t.reduce(reduction, t.reshape(x, shape), {axis + 1}, false);
            continue;
        }
        Names parts;
        for (std::int64_t i = 0; i < out; ++i) {
            parts.push_back(
                t.reduce(reduction, t.slice(x, axis, i * in / out, ceil_div((i + 1) * in, out)), {axis}, true));
        }
        x = t.add("Concat", parts, {{"axis", axis}});
    }
    return x;
}

std::span<const Translator> spatial_translators() { return spatial_table; }

}  // namespace tilegrad::detail::onnx
