// Conv calls. The windows are unfolded into a matrix, some rows at a time, and the rest is a product. Groups that
// are too small for a product have direct kernels.
#include <algorithm>

#include "tilegrad/backends/gpu/layouts.hpp"
#include "tilegrad/backends/gpu/primitives.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail::gpu {
namespace {

/// A row is one output pixel of one sample.
class Convolution {
public:
    Convolution(const Task& task, const ConvGeometry& geometry, const Tensor& x, const Tensor& y, DType dtype)
        : task_(task),
          dtype_(dtype),
          groups_(geometry.groups),
          group_inputs_(x.size(1) / groups_),
          group_outputs_(y.size(1) / groups_),
          rows_(y.numel() / y.size(1)),
          sample_rows_(rows_ / y.size(0)) {
        std::copy(geometry.window.begin(), geometry.window.end(), window_.end() - geometry.window.size());
        for (const WindowAxis& axis : window_) taps_ *= axis.kernel;
    }

    void forward(const Tensor& source, const Tensor& weight, const Tensor& bias, const Tensor& y) const {
        const Tensor x = channels_last(source);
        if (is_direct()) {
            return run_direct(direct("direct_forward", width_for(x)).reads("x", x), weight, bias, "y", y,
                              width_for(x));
        }
        const Tensor factors = transposed(by_taps(weight));
        const Tensor start =
            bias.defined() ? strided_view(bias, {groups_, 1, group_outputs_}, {group_outputs_, 0, 1}) : bias;
        for_each_chunk([&](Range rows) { multiply(task_, unfolded(x, rows), factors, rows_of(y, rows), start); });
    }

    void input_gradient(const Tensor& source, const Tensor& weight, const Tensor& bias, const Tensor& x) const {
        const Tensor y = channels_last(source);
        if (is_direct()) {
            return run_direct(direct("direct_input_gradient", width_for(y)).reads("y", y), weight, bias, "x", x,
                              width_for(y));
        }
        const Tensor factors = by_taps(weight);
        if (is_pointwise() && !bias.defined())
            return multiply(task_, rows_of(y, {0, rows_}), factors, rows_of(x, {0, rows_}));
        for_each_chunk([&](Range rows) {
            const Tensor windows = new_windows(rows);
            multiply(task_, rows_of(y, rows), factors, rows_of(windows, {0, rows.size()}));
            fold(windows, rows, bias, x);
        });
    }

    void weight_gradient(const Tensor& input, const Tensor& output, StrongZeros zeros, const Tensor& weight) const {
        const Tensor x = channels_last(input);
        const Tensor y = channels_last(output);
        if (is_direct()) return direct_weight_gradient(x, y, zeros, weight);
        const bool is_in_order = (taps_ == 1 || group_inputs_ == 1) && weight.dtype() == dtype_;
        const Tensor total =
            is_in_order ? weight : new_tensor(task_.op, weight.shape(), dtype_, Layout::ChannelsLast);
        for_each_chunk([&](Range rows) {
            const Tensor part = rows.begin == 0 ? total : new_tensor_like(total, dtype_);
            multiply(task_, transposed(rows_of(y, rows)), unfolded(x, rows), as_matrices(part), {},
                     {zeros.second, zeros.first});
            if (rows.begin > 0) add_to(task_, total, part);
        });
        if (!is_in_order) copy(task_.op, total, weight);
    }

private:
    /// The most elements of unfolded windows at a time.
    static constexpr std::int64_t most_unfolded = std::int64_t{1} << 26;

    bool is_direct() const { return groups_ > 1 && group_inputs_ * group_outputs_ <= 64; }
    bool is_pointwise() const {
        return std::ranges::all_of(window_, [](const WindowAxis& axis) {
            return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.input == axis.output;
        });
    }
    std::int64_t window_size() const { return taps_ * group_inputs_; }

    Tensor channels_last(const Tensor& x) const { return converted(x, dtype_, Layout::ChannelsLast); }
    /// A channels-last weight as (group, output, tap and input).
    Tensor as_matrices(const Tensor& weight) const {
        const Shape shape{groups_, group_outputs_, window_size()};
        return strided_view(weight, shape, dense_strides(shape));
    }
    Tensor by_taps(const Tensor& weight) const { return as_matrices(channels_last(weight)); }
    /// Some rows of a channels-last tensor, as (group, row, channel).
    Tensor rows_of(const Tensor& x, Range rows) const {
        const std::int64_t channels = x.size(1);
        return strided_view(x, {groups_, rows.size(), channels / groups_}, {channels / groups_, channels, 1},
                            rows.begin * channels);
    }

    void for_each_chunk(const auto& visit) const {
        std::int64_t size =
            is_pointwise() ? rows_ : std::max<std::int64_t>(most_unfolded / (groups_ * window_size()), 1);
        if (size > sample_rows_) size -= size % sample_rows_;
        for (std::int64_t first = 0; first < rows_; first += size)
            visit(Range{first, std::min(first + size, rows_)});
    }

    Launch launch(std::string_view kernel, int width) const {
        Launch launch(task_, "conv", kernel, dtype_);
        add_window(launch, window_);
        launch.define("W", width).index("channels", groups_ * group_inputs_).divisor("all_taps", taps_);
        return launch;
    }

    Launch on_windows(std::string_view kernel, int width, Range rows) const {
        Launch result = launch(kernel, width);
        result.divisor("groups", groups_).divisor("group_packs", group_inputs_ / width);
        result.index("first_row", rows.begin).index("rows", rows.size());
        return result;
    }

    Tensor new_windows(Range rows) const {
        return new_tensor(task_.op, {rows.size(), groups_ * window_size()}, dtype_);
    }

    /// As (group, row, tap and input).
    Tensor unfolded(const Tensor& x, Range rows) const {
        if (is_pointwise()) return rows_of(x, rows);
        const Tensor windows = new_windows(rows);
        const int width = group_inputs_ % pack_width == 0 && starts_pack(x) ? pack_width : 1;
        on_windows("unfold", width, rows).reads("x", x).writes("windows", windows).run_for(windows.numel() / width);
        return rows_of(windows, {0, rows.size()});
    }

    void fold(const Tensor& windows, Range rows, const Tensor& bias, const Tensor& x) const {
        const std::int64_t first = rows.begin / sample_rows_;
        const std::int64_t samples = ceil_div(rows.end, sample_rows_) - first;
        const int width = group_inputs_ % pack_width == 0 ? pack_width : 1;
        on_windows("fold", width, rows)
            .reads("windows", windows)
            .reads("bias", bias)
            .operand("x", x, rows.size() == rows_ ? Operand::Access::Write : Operand::Access::Update)
            .index("first_sample", first)
            .run_for(x.numel() / x.size(0) * samples / width);
    }

    int width_for(const Tensor& x, const Tensor& y = {}) const {
        const bool is_depthwise = group_inputs_ == 1 && group_outputs_ == 1;
        return is_depthwise && groups_ % pack_width == 0 && starts_pack(x) && starts_pack(y) ? pack_width : 1;
    }

    Launch direct(std::string_view kernel, int width) const {
        Launch result = launch(kernel, width);
        result.divisor("group_inputs", group_inputs_).divisor("group_outputs", group_outputs_);
        result.index("out_channels", groups_ * group_outputs_);
        return result;
    }

    /// A new weight for the direct kernels, whose outputs lie innermost.
    Tensor new_direct_weight(const Shape& shape) const {
        Ints order;
        for (std::int64_t axis = 2; axis < std::ssize(shape); ++axis) order.push_back(axis);
        order.push_back(1);
        order.push_back(0);
        return new_tensor(task_.op, shape, dtype_, order);
    }

    void run_direct(Launch& launch, const Tensor& weight, const Tensor& bias, std::string_view name,
                    const Tensor& result, int width) const {
        const Tensor factors = new_direct_weight(weight.shape());
        copy(task_.op, weight, factors);
        launch.reads("weight", factors).reads("bias", bias).writes(name, result);
        launch.divisor("packs", result.size(1) / width).run_for(result.numel() / width);
    }

    void direct_weight_gradient(const Tensor& x, const Tensor& y, StrongZeros zeros, const Tensor& weight) const {
        constexpr std::int64_t wanted_threads = 1 << 18;
        const int width = width_for(x, y);
        const std::int64_t part_rows =
            std::max<std::int64_t>(ceil_div(rows_ * (weight.numel() / width), wanted_threads), 16);
        const Tensor parts = new_tensor(task_.op, {1, ceil_div(rows_, part_rows), weight.numel()}, dtype_);
        direct("direct_weight_gradient", width)
            .reads("x", x)
            .reads("y", y)
            .writes("weights", parts)
            .divisor("packs", y.size(1) / width)
            .index("rows", rows_)
            .index("part_rows", part_rows)
            .indices("zeros", {zeros.first ? 1 : 0, zeros.second ? 1 : 0})
            .run_for(parts.numel() / width);
        const Tensor total = new_direct_weight(weight.shape());
        sum_lines(task_, parts, total);
        copy(task_.op, total, weight);
    }

    const Task& task_;
    DType dtype_;
    std::int64_t groups_;
    std::int64_t group_inputs_;
    std::int64_t group_outputs_;
    std::int64_t rows_;
    std::int64_t sample_rows_;
    std::int64_t taps_ = 1;
    std::array<WindowAxis, 3> window_;
};

}  // namespace

void run_on_gpu(const Task& task, const Call& call, const primitive::Conv& conv) {
    using Pass = primitive::Conv::Pass;
    const Tensor& result = call.output();
    if (result.numel() == 0) return;
    const DType dtype = compute_dtype(result.dtype());
    const bool has_bias = conv.pass != Pass::WeightGradient && call.input(2).defined();
    const Tensor bias = has_bias ? converted(call.input(2), dtype, Layout::ChannelsFirst) : Tensor();
    if (call.input(0).numel() == 0 || call.input(1).numel() == 0) {
        if (!has_bias) return fill(task.op, 0, result);
        Ints strides(result.shape().size(), 0);
        strides[1] = 1;
        return copy(task.op, strided_view(bias, result.shape(), strides), result);
    }
    const Tensor& first = call.input(0);
    const Tensor& second = call.input(1);
    switch (conv.pass) {
        case Pass::Forward:
            return Convolution(task, conv.geometry, first, result, dtype).forward(first, second, bias, result);
        case Pass::InputGradient:
            return Convolution(task, conv.geometry, result, first, dtype)
                .input_gradient(first, second, bias, result);
        case Pass::WeightGradient:
            return Convolution(task, conv.geometry, first, second, dtype)
                .weight_gradient(first, second, conv.zeros, result);
    }
}

}  // namespace tilegrad::detail::gpu
