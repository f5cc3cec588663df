#include "tilegrad/ops/resize/plan.hpp"

#include <algorithm>

#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

std::vector<AxisTable> tables_of(const ResizePlan& plan, bool transposed, DType dtype) {
    std::vector<AxisTable> tables;
    for (std::size_t i = 0; i < plan.axes.size(); ++i) {
        if (plan.rules[i].add_taps == add_same_position) continue;
        tables.push_back(
            {static_cast<int>(plan.axes[i]), tap_table(plan.rules[i], transposed, summing_dtype(dtype))});
    }
    return tables;
}

/// Overwrites the outputs that lie outside the input. On each axis they are a run at either end.
void extrapolate(const ResizePlan& plan, const Tensor& y) {
    const double value =
        is_floating(y.dtype()) ? plan.extrapolation_value : std::nearbyint(plan.extrapolation_value);
    for (auto [axis, table] : tables_of(plan, false, y.dtype())) {
        while (table->next()) table = table->next();
        const Range inside = table->covered();
        narrowed_view(y, axis, 0, inside.begin).fill(value);
        narrowed_view(y, axis, inside.end, table->outputs() - inside.end).fill(value);
    }
}

Tensor apply_plan(std::string_view name, const ResizePlan& plan, bool transposed, const Tensor& x, Layout layout) {
    Shape shape = x.shape();
    for (std::size_t i = 0; i < plan.axes.size(); ++i) {
        shape[plan.axes[i]] = transposed ? plan.rules[i].in : plan.rules[i].out;
    }
    Tensor y = new_tensor(plan.caller, shape, x.dtype(), layout);
    if (y.numel() > 0)
        submit(name, primitive::Resample{tables_of(plan, transposed, x.dtype()), plan.bytes}, {x}, {y});
    return y;
}

/// The layout for the gradient of an input: that of the upstream gradient, unless it has none of its own.
Layout gradient_layout(const BackwardStep& step) {
    return is_dense(step.dy()) ? step.dy().layout() : step.input_layout();
}

Tensor sample_input(const Shape& shape) { return randn(shape, DType::Float64); }

}  // namespace

struct Resize {
    static constexpr std::string_view name = "resize";
    static constexpr Saves saves = save::nothing;
    ResizePlan plan;

    Tensor forward(const Tensor& x) const {
        Tensor y = apply_plan(name, plan, false, x, x.layout());
        if (plan.extrapolation_value != 0 && y.numel() > 0) extrapolate(plan, y);
        return y;
    }
    void backward(BackwardStep& step) const;
    Attributes attributes() const { return onnx_attributes(plan); }
    static Samples samples() {
        const auto with = [](auto function, const auto& options, const Shape& shape) {
            return Sample{[=](const Tensors& x) { return function(x[0], options); }, {sample_input(shape)}};
        };
        using enum Interpolation;
        return {
            with(interpolate, InterpolateOptions{.scale_factor = {2, 1.5}}, {2, 3, 3, 4}),
            with(interpolate, InterpolateOptions{.size = {7, 3}, .mode = Linear}, {2, 3, 4, 5}),
            with(interpolate, InterpolateOptions{.size = {4}, .mode = Cubic, .antialias = true}, {2, 2, 11}),
            with(paddle::interpolate,
                 paddle::InterpolateOptions{.size = {3, 2, 5}, .mode = Linear, .align_mode = 1}, {1, 2, 2, 3, 3}),
            with(resize,
                 ResizeOptions{.sizes = {4, 6},
                               .axes = {1, 3},
                               .mode = Linear,
                               .coordinates = Coordinates::TfCropAndResize,
                               .roi = {0.1, -0.2, 0.8, 1.1},
                               .extrapolation_value = 2},
                 {2, 3, 2, 4})};
    }
};

/// The transposed tables of a resize. Each of the two ops is the other's backward.
struct ResizeBackward {
    static constexpr std::string_view name = "resize_backward";
    static constexpr Saves saves = save::nothing;
    ResizePlan plan;
    Layout layout = Layout::ChannelsFirst;

    Tensor forward(const Tensor& dy) const { return apply_plan(name, plan, true, dy, layout); }
    void backward(BackwardStep& step) const {
        Resize linear_part{plan};
        linear_part.plan.extrapolation_value = 0;
        step.give(0, run_op(std::move(linear_part), step.dy()));
    }
    static Samples samples() {
        const auto function = [](const Tensors& dy) {
            const auto rule = [&](std::int64_t in, std::int64_t out) {
                return pytorch_rule(in, out, AxisScale::between(in, out), {.mode = Interpolation::Linear},
                                    dy[0].dtype());
            };
            const ResizePlan plan{.caller = name, .axes = {2, 3}, .rules = {rule(3, 5), rule(6, 4)}};
            return run_op(ResizeBackward{plan, dy[0].layout()}, dy[0]);
        };
        return {{function, {sample_input({2, 3, 5, 4})}}};
    }
};

void Resize::backward(BackwardStep& step) const {
    step.give(0, run_op(ResizeBackward{plan, gradient_layout(step)}, step.dy()));
}

TILEGRAD_REGISTER_OPS(resize, Resize, ResizeBackward);

Tensor run_resize(const Tensor& x, ResizePlan plan) {
    for (std::size_t i = 0; i < plan.axes.size(); ++i) {
        const AxisRule& rule = plan.rules[i];
        require(is_nearest(rule.mode) || is_floating(x.dtype()) || x.dtype() == DType::UInt8, plan.caller,
                "mode {} takes a floating or uint8 input, but got {}; convert it with to(DType::Float32)",
                rule.mode, x.dtype());
        if (rule.add_taps == add_same_position) continue;
        require(rule.in > 0, plan.caller, "axis {} of the input {} is empty, so there is nothing to sample",
                plan.axes[i], x.shape());
        require(rule.out > 0, plan.caller, "the size for axis {} of the input {} must be above zero, but is {}",
                plan.axes[i], x.shape(), rule.out);
        require(std::max(rule.in, rule.out) <= max_resized_length, plan.caller,
                "axis {} would go from length {} to {}, which is too large: the limit is {}", plan.axes[i], rule.in,
                rule.out, max_resized_length);
    }
    plan.dtype = x.dtype();
    return run_op(Resize{std::move(plan)}, x);
}

void require_size_or_scale(std::string_view op, std::string_view size_name, const Ints& size,
                           std::string_view scale_name, const Reals& scale) {
    require(!size.empty() || !scale.empty(), op, "give either {} or {}, but both are empty", size_name, scale_name);
    require(size.empty() || scale.empty(), op, "give either {} or {}, but got both: {} and {}", size_name,
            scale_name, size, scale);
}

Reals checked_scales(std::string_view op, std::string_view option, const Reals& scales, int count) {
    require(scales.size() == 1 || std::ssize(scales) == count, op,
            "{} needs one value, or one for each of the {} axes, but got {}", option, count, scales);
    require(std::ranges::all_of(scales, [](double scale) { return std::isfinite(scale) && scale > 0; }), op,
            "{} must be finite and above zero, but got {}", option, scales);
    return scales.size() == 1 ? Reals(count, scales[0]) : scales;
}

std::int64_t scaled_length(std::string_view op, std::int64_t length, double scale, double product) {
    require(product < static_cast<double>(max_elements), op, "scale {} makes an axis of length {} too large", scale,
            length);
    require(product >= 1 || length == 0, op, "scale {} leaves nothing of an axis of length {}", scale, length);
    return static_cast<std::int64_t>(product);
}

void reject_for_mode(std::string_view op, Interpolation mode, std::string_view option, bool is_set) {
    require(!is_set, op, "{} has no meaning in mode {}; leave it at its default", option, mode);
}

}  // namespace tilegrad::detail
