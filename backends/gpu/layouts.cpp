#include "tilegrad/backends/gpu/layouts.hpp"

#include <algorithm>
#include <bit>

#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail::gpu {
namespace {

/// Enough to fill a large GPU. It is fixed, so that the order of a sum follows from the shapes alone.
constexpr std::int64_t wanted_groups = 1024;

std::int64_t power_above(std::int64_t value) {
    return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(value)));
}

/// Whether the packs of an operand are aligned, or are not loaded whole.
bool suits_packs(const Tensor& x, const Ints& strides) {
    const auto is_aligned = [](std::int64_t stride) { return stride % pack_width == 0; };
    return strides.back() != 1 || (starts_pack(x) && std::all_of(strides.begin(), strides.end() - 1, is_aligned));
}

}  // namespace

void run_elementwise(Launch& launch, std::string_view op, const NamedOperands& operands) {
    const Tensor& model = *operands.back().tensor;
    if (model.numel() == 0) return;
    Shape shape = model.shape();
    std::array<Ints, 8> strides;
    for (std::size_t i = 0; i < operands.size(); ++i) {
        const Tensor& x = operands[i].tensor->defined() ? *operands[i].tensor : model;
        strides.at(i) = x.shape() == shape ? x.strides() : broadcast_view(op, x, shape).strides();
    }
    join_axes(memory_order(shape, model.strides()), shape, {strides.data(), operands.size()});

    bool packs = shape.back() % pack_width == 0;
    for (std::size_t i = 0; i < operands.size(); ++i) {
        const auto& [name, x, access] = operands[i];
        launch.operand(name, *x, access);
        if (!x->defined()) continue;
        launch.strides(name, strides[i]);
        packs = packs && suits_packs(*x, strides[i]);
    }
    const int width = packs ? pack_width : 1;
    shape.back() /= width;
    launch.define("W", width).axes(shape).run_for(model.numel() / width);
}

Lanes::Lanes(std::int64_t outer, std::int64_t length, std::int64_t inner, bool in_parts)
    : lines_(outer * inner), length_(length), inner_(inner) {
    const std::int64_t to_fill = ceil_div(wanted_groups * group_size, std::max<std::int64_t>(lines_, 1));
    if (inner == 1) {
        // Neighbouring lanes read neighbouring elements.
        const std::int64_t for_length = std::max(std::min<std::int64_t>(length / 2, 8), length / 16);
        lanes_ =
            std::min<std::int64_t>(power_above(std::max(for_length, std::min(to_fill, length / 4))), group_size);
    } else {
        // Neighbouring lines do.
        const std::int64_t side_by_side = std::min<std::int64_t>(power_above(inner), 16);
        lanes_ = std::min(power_above(std::min(to_fill, length / 4)), group_size / side_by_side);
    }
    constexpr std::int64_t least_terms = 16;
    if (in_parts && length > 4 * least_terms * lanes_)
        parts_ = std::min({ceil_div(to_fill, lanes_), length / (least_terms * lanes_), wanted_groups});
}

void Lanes::run(Launch& launch) const {
    launch.index("lines", lines_)
        .index("line_length", length_)
        .divisor("inner", inner_)
        .index("lane_bits", std::countr_zero(static_cast<std::uint64_t>(lanes_)))
        .divisor("parts", parts_)
        .run(ceil_div(lines_ * lanes_, group_size) * parts_);
}

void run_on_pixels(Launch& launch, const Shape& target, std::int64_t sources, bool is_aligned) {
    const std::int64_t count = element_count("", target);
    const bool packs_channels = target[4] % pack_width == 0;
    const int width = is_aligned && (packs_channels || target[0] % pack_width == 0) ? pack_width : 1;
    Shape threads = target;
    threads[packs_channels ? 4 : 0] /= width;
    launch.define("W", width)
        .axes(threads)
        .index("channels", target[4])
        .index("packs_channels", packs_channels ? 1 : 0)
        .index("source_plane", sources)
        .index("target_plane", target[1] * target[2] * target[3] * target[4])
        .run_for(count / width);
}

void add_window(Launch& launch, const std::array<WindowAxis, 3>& window) {
    const auto each = [&](std::int64_t WindowAxis::* field) {
        return Ints{window[0].*field, window[1].*field, window[2].*field};
    };
    launch.divisors("inputs", each(&WindowAxis::input))
        .divisors("outputs", each(&WindowAxis::output))
        .divisors("taps", each(&WindowAxis::kernel))
        .divisors("window_strides", each(&WindowAxis::stride))
        .divisors("dilations", each(&WindowAxis::dilation))
        .indices("pads", each(&WindowAxis::pad_begin))
        .index("widest_window", std::max({window[0].extent(), window[1].extent(), window[2].extent()}))
        .define("IS_DILATED", each(&WindowAxis::dilation) == Ints{1, 1, 1} ? 0 : 1);
}

}  // namespace tilegrad::detail::gpu
