#include <cmath>

#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/common/composed.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/vision/boxes.hpp"
#include "tilegrad/ops/vision/taps.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::string_view roi_align_name = "roi_align";

/// Where the boxes from `begin` to `end` (K) start along an axis, and the widths of their bins, as (K, 1, 1).
std::pair<Tensor, Tensor> bins_of(const Tensor& begin, const Tensor& end, std::int64_t bins,
                                  const RoiAlignOptions& options) {
    const auto in_pixels = [&](const Tensor& x) {
        return (x * options.spatial_scale - (options.aligned ? 0.5 : 0)).reshape({x.size(0), 1, 1});
    };
    const Tensor start = in_pixels(begin);
    const Tensor extent = in_pixels(end) - start;
    return {start, (options.aligned ? extent : extent.maximum(1)) / bins};
}

/// The positions and the weights (K, bins, taps) along an axis of `length` pixels.
std::pair<Tensor, Tensor> bin_taps(const std::pair<Tensor, Tensor>& boxes, std::int64_t bins, std::int64_t length,
                                   std::int64_t ratio) {
    const auto& [start, width] = boxes;
    const Tensor counts = ratio > 0 ? full_like(width, ratio) : width.ceil();
    const std::int64_t most = ratio > 0 || counts.numel() == 0 ? std::max<std::int64_t>(ratio, 0)
                                                               : counts.max().maximum(0).item<std::int64_t>();
    element_count(roi_align_name, {start.size(0), bins, most, 2});
    const Tensor turns = arange(most, start.dtype());
    const Tensor x = start + arange(bins, start.dtype()).unsqueeze(1) * width + (turns + 0.5) * width / counts;
    const Tensor is_used = (turns < counts) & (x >= -1) & (x <= length);
    const Tensor inside = where(is_used, x, 0).clamp(0, length - 1);
    const Tensor low = inside.floor();
    const Tensor share = where(is_used, 1 / counts, 0);
    const Tensor positions = concat(low, (low + 1).minimum(length - 1), 2).to(DType::Int64);
    const Tensor weights = concat((1 - (inside - low)) * share, (inside - low) * share, 2);
    if (ratio > 0 || most <= 2) return {positions, weights};
    // These samples are at most a pixel apart, so neighbours share their taps.
    const std::int64_t span = std::min(most + 2, length);
    const Tensor first = x.slice(2, 0, 1).floor().clamp(0, length - span).to(DType::Int64);
    return {first + arange(span), zeros({start.size(0), bins, span}, weights.dtype())
                                      .scatter_add(2, (positions - first).clamp(0, span - 1), weights)};
}

Tensor pooled_boxes(const Tensor& x, const Tensor& boxes, const Ints& bins, const RoiAlignOptions& options) {
    constexpr std::string_view op = roi_align_name;
    const DType dtype = compute_dtype(x.dtype());
    const Tensor constant = boxes.detach().to(dtype);
    const Tensors columns = constant.unbind(1);
    require_everywhere(isfinite(constant), op, "a box is infinite or NaN");
    require_everywhere((columns[0] >= 0) & (columns[0] < x.size(0)) & (columns[0] == columns[0].floor()), op,
                       "a box does not start with the number of an image of the batch");

    const auto tall = bins_of(columns[2], columns[4], bins[0], options);
    const auto wide = bins_of(columns[1], columns[3], bins[1], options);
    if (options.sampling_ratio <= 0 && boxes.size(0) > 0) {
        // Every box gets as many taps as the largest, so many small ones are worth a call of their own.
        const Tensor sides = tall.second.maximum(wide.second).flatten().maximum(1);
        require_readable(op, sides, "Give a sampling_ratio");
        const auto largest = sides.max().item<double>();
        const Tensor is_small = sides <= largest / 2;
        if (is_small.sum().item<double>() * bins[0] * bins[1] * largest * largest > 1 << 20) {
            const Tensor order = concat(is_small.nonzero(), (~is_small).nonzero()).flatten();
            return concat(pooled_boxes(x, boxes[is_small], bins, options),
                          pooled_boxes(x, boxes[~is_small], bins, options))
                .index_select(0, order.sort().indices)
                .to(x.layout());
        }
    }
    const auto [rows, row_weights] = bin_taps(tall, bins[0], x.size(2), options.sampling_ratio);
    const auto [places, place_weights] = bin_taps(wide, bins[1], x.size(3), options.sampling_ratio);
    // Each pair of a row's tap and a column's tap: (K, bins down, bins across, taps down, taps across).
    const auto down = [](const Tensor& taps) { return taps[{Slice(), Slice(), NewAxis, Slice(), NewAxis}]; };
    const auto across = [](const Tensor& taps) { return taps[{Slice(), NewAxis, Slice(), NewAxis}]; };
    const auto listed = [](const Tensor& pairs) { return pairs.flatten(3).flatten(0, 2).unsqueeze(0); };
    const Tensor first_rows = columns[0].to(DType::Int64).reshape({boxes.size(0), 1, 1}) * x.size(2);
    const Tensor positions = listed(down((first_rows + rows) * x.size(3)) + across(places));
    const Tensor weights = listed(down(row_weights) * across(place_weights));
    const Tensor table = x.to(dtype).to(Layout::ChannelsLast).movedim(1, -1).flatten(0, 2).unsqueeze(0);
    const Tensor picks = blend_taps(table, positions, weights);
    return picks.reshape({boxes.size(0), bins[0], bins[1], x.size(1)}).movedim(-1, 1).to(x.dtype()).to(x.layout());
}

struct RoiAlignSamples {
    static constexpr std::string_view name = roi_align_name;
    static Samples samples() {
        const Tensor boxes = from_vector<double>({1, 0.5, 1, 6, 5.25, 0, -3, 0.75, 4, 9}, {2, 5});
        return {{[=](const Tensors& x) { return roi_align(x[0], boxes, {2, 3}, {0.5, 2, true}); },
                 {sample_values({2, 3, 3, 4})}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(roi_align, RoiAlignSamples);

}  // namespace tilegrad::detail

namespace tilegrad {

using detail::require;

Tensor roi_align(const Tensor& x, const Tensor& boxes, const Ints& size, const RoiAlignOptions& options) {
    constexpr std::string_view op = detail::roi_align_name;
    require(x.rank() == 4 && x.size(2) > 0 && x.size(3) > 0, op,
            "the input has shape {}; expected (N, C, H, W), with at least one pixel", x.shape());
    detail::require_floating(op, "input", x);
    require(boxes.rank() == 2 && boxes.size(1) == 5, op,
            "the boxes have shape {}; expected (K, 5): the number of an image, then x1, y1, x2, y2", boxes.shape());
    const Ints bins = detail::per_axis(op, "size", size, 2, 0);
    require(bins[0] > 0 && bins[1] > 0, op, "the size is {}; expected 1 or more", size);
    require(std::isfinite(options.spatial_scale), op, "spatial_scale is {}; expected a finite one",
            options.spatial_scale);
    const Attributes attributes = {{"spatial_scale", options.spatial_scale},
                                   {"sampling_ratio", options.sampling_ratio},
                                   {"aligned", std::int64_t{options.aligned}}};
    return detail::exported_as(op, attributes, {x, boxes.detach()}, [=](const Tensors& given) {
        return Tensors{detail::pooled_boxes(given[0], given[1], bins, options)};
    })[0];
}

Tensor roi_align(const Tensor& x, const Tensors& boxes, const Ints& size, const RoiAlignOptions& options) {
    require(x.rank() == 4 && std::ssize(boxes) == x.size(0), detail::roi_align_name,
            "got {} tensors of boxes for an input of shape {}; expected one for each image of (N, C, H, W)",
            boxes.size(), x.shape());
    Tensors numbered{zeros({0, 5})};
    for (std::size_t image = 0; image < boxes.size(); ++image) {
        const Tensor& own = boxes[image];
        require(own.rank() == 2 && own.size(1) == 4, detail::roi_align_name,
                "the boxes of image {} have shape {}; expected (K, 4)", image, own.shape());
        numbered.push_back(concat(full({own.size(0), 1}, image), own.detach(), 1));
    }
    return roi_align(x, concat(numbered), size, options);
}

}  // namespace tilegrad
