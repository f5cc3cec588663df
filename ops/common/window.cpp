#include "tilegrad/ops/common/window.hpp"

#include <algorithm>

#include "tilegrad/framework/fail.hpp"

namespace tilegrad {

std::string_view to_string(AutoPad mode) {
    constexpr std::string_view names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"};
    return names[static_cast<int>(mode)];
}

namespace detail {
namespace {

/// Small enough that no product of two options overflows.
constexpr std::int64_t largest_option = INT32_MAX;

void require_in_range(std::string_view op, std::string_view option, const Ints& values, std::int64_t least) {
    for (const std::int64_t value : values) {
        require(value >= least && value <= largest_option, op, "got {} {}; expected values from {} to {}", option,
                values, least, largest_option);
    }
}

Ints positive_per_axis(std::string_view op, std::string_view option, const Ints& values, int count) {
    require_in_range(op, option, values, 1);
    return per_axis(op, option, values, count, 1);
}

/// All begins, then all ends.
Ints both_paddings(std::string_view op, const Ints& padding, int count) {
    require_in_range(op, "padding", padding, 0);
    if (std::ssize(padding) == 2 * count) return padding;
    require(padding.size() <= 1 || std::ssize(padding) == count, op,
            "padding {} has {} values; expected one for all, {} (one per axis) or {} (all begins, then all ends)",
            padding, padding.size(), count, 2 * count);
    Ints both = per_axis(op, "padding", padding, count, 0);
    both.insert(both.end(), both.begin(), both.end());
    return both;
}

void pad_to_same(WindowAxis& axis, AutoPad mode) {
    axis.output = ceil_div(axis.input, axis.stride);
    const std::int64_t total =
        std::max<std::int64_t>((axis.output - 1) * axis.stride + axis.extent() - axis.input, 0);
    axis.pad_begin = mode == AutoPad::SameUpper ? total / 2 : total - total / 2;
    axis.pad_end = total - axis.pad_begin;
}

std::int64_t window_count(const WindowAxis& axis, bool ceil_mode) {
    const std::int64_t room = axis.input + axis.pad_begin + axis.pad_end - axis.extent();
    if (!ceil_mode) return floor_div(room, axis.stride) + 1;
    const std::int64_t count = ceil_div(room, axis.stride) + 1;
    const bool last_starts_past_data = (count - 1) * axis.stride >= axis.input + axis.pad_begin;
    return last_starts_past_data ? count - 1 : count;
}

}  // namespace

Window resolve_window(std::string_view op, const Shape& input, const WindowRequest& request) {
    const int count = static_cast<int>(input.size()) - 2;
    require(count >= 1 && count <= 3, op,
            "the input has shape {}; expected (N, C) and 1 to 3 spatial axes. unsqueeze(x, 0) adds a batch axis",
            input);
    require(!request.kernel.empty(), op, "the kernel is empty; expected one length for all axes, or {}", count);
    const Ints kernel = positive_per_axis(op, "kernel", request.kernel, count);
    const Ints stride = positive_per_axis(op, "stride", request.stride, count);
    const Ints dilation = positive_per_axis(op, "dilation", request.dilation, count);
    const Ints padding = both_paddings(op, request.padding, count);
    const bool is_automatic = request.auto_pad != AutoPad::NotSet;
    require(!is_automatic || std::ranges::count(padding, 0) == 2 * count, op,
            "got both auto_pad {} and padding {}; expected one of them", request.auto_pad, request.padding);

    Window window;
    for (int i = 0; i < count; ++i) {
        WindowAxis axis{input[2 + i], 0, kernel[i], stride[i], dilation[i], padding[i], padding[count + i]};
        require(axis.input > 0, op, "the input has shape {}; expected no empty spatial axis", input);
        if (request.auto_pad == AutoPad::SameUpper || request.auto_pad == AutoPad::SameLower) {
            pad_to_same(axis, request.auto_pad);
        } else {
            axis.output = window_count(axis, request.ceil_mode && !is_automatic);
        }
        require(
            axis.output > 0, op,
            "no window fits: axis {} of shape {} has length {} with its padding, but kernel {} with dilation {} "
            "spans {}",
            2 + i, input, axis.input + axis.pad_begin + axis.pad_end, axis.kernel, axis.dilation, axis.extent());
        window.push_back(axis);
    }
    return window;
}

}  // namespace detail
}  // namespace tilegrad
