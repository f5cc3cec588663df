#include "tilegrad/ops/vision/boxes.hpp"

#include <algorithm>

#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/common/composed.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/shape/concat.hpp"

namespace tilegrad::detail {
namespace {

void require_boxes(std::string_view op, const Tensor& boxes, int least_rank) {
    require(boxes.rank() >= least_rank && boxes.size(-1) == 4, op, "the boxes have shape {}; expected (..., {}4)",
            boxes.shape(), least_rank == 2 ? "N, " : "");
}

Tensor suppress(std::string_view op, const Tensor& boxes, const Tensor& scores, const Tensor& classes,
                double limit) {
    require(boxes.rank() == 2 && boxes.size(1) == 4 && scores.shape() == Shape{boxes.size(0)}, op,
            "the boxes have shape {} and the scores {}; expected (N, 4) and (N)", boxes.shape(), scores.shape());
    require(classes.shape() == scores.shape(), op, "the classes have shape {}; expected {}", classes.shape(),
            scores.shape());
    require(limit >= 0 && limit <= 1, op, "iou_threshold is {}; expected 0 to 1", limit);
    const Tensor order = sort(scores.detach(), 0, true).indices;
    require_readable(op, order, "Return all boxes and scores");
    const auto corners = boxes.to_vector<double>();
    const auto groups = classes.to_vector<std::int64_t>();
    const auto area = [](const double* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
    std::vector<std::int64_t> kept;
    for (const std::int64_t candidate : order.to_vector<std::int64_t>()) {
        const double* own = &corners[4 * candidate];
        const auto covers = [&](std::int64_t better) {
            const double* other = &corners[4 * better];
            const double shared = std::max(std::min(own[2], other[2]) - std::max(own[0], other[0]), 0.0) *
                                  std::max(std::min(own[3], other[3]) - std::max(own[1], other[1]), 0.0);
            return shared > 0 && groups[better] == groups[candidate] &&
                   shared / (area(own) + area(other) - shared) > limit;
        };
        if (std::ranges::none_of(kept, covers)) kept.push_back(candidate);
    }
    return from_vector(kept, {std::ssize(kept)});
}

/// Without `classes`, all boxes are of one.
Tensor kept_boxes(std::string_view op, const Tensor& boxes, const Tensor& scores, const Tensor& classes,
                  double limit) {
    return exported_as("nms", {{"iou_threshold", limit}}, {boxes, scores, classes}, [=](const Tensors& x) {
        return Tensors{suppress(op, x[0], x[1], x[2].defined() ? x[2] : zeros(x[1].shape(), DType::Int64), limit)};
    })[0];
}

struct BoxIouSamples {
    static constexpr std::string_view name = "box_iou";
    static Samples samples() {
        const auto boxes = [](std::int64_t count) {
            return concat(sample_between(0, 2, {count, 2}), sample_between(2.6, 5, {count, 2}), 1);
        };
        return {{[](const Tensors& x) { return box_iou(x[0], x[1]); }, {boxes(3), boxes(4)}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(boxes, BoxIouSamples);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor box_area(const Tensor& boxes) {
    detail::require_boxes("box_area", boxes, 1);
    const Tensors sides = boxes.to(detail::compute_dtype(boxes.dtype())).unbind(-1);
    return (sides[2] - sides[0]) * (sides[3] - sides[1]);
}

Tensor box_iou(const Tensor& a, const Tensor& b) {
    constexpr std::string_view op = "box_iou";
    detail::require_boxes(op, a, 2);
    detail::require_boxes(op, b, 2);
    detail::broadcast_shapes(op, detail::leading_axes(a), detail::leading_axes(b));
    // An area may not fit float32.
    const Tensor rows = a.to(DType::Float64).unsqueeze(-2);
    const Tensor columns = b.to(DType::Float64).unsqueeze(-3);
    const Tensors first = rows.unbind(-1);
    const Tensors second = columns.unbind(-1);
    const auto overlap = [&](int axis) {
        return (first[axis + 2].minimum(second[axis + 2]) - first[axis].maximum(second[axis])).clamp(0);
    };
    const Tensor shared = overlap(0) * overlap(1);
    const Tensor joint = box_area(rows) + box_area(columns) - shared;
    return (shared / where(joint == 0, 1, joint))
        .to(detail::compute_dtype(detail::floating_dtype(promote(a.dtype(), b.dtype()))));
}

Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold) {
    return detail::kept_boxes("nms", boxes, scores, {}, iou_threshold);
}

Tensor batched_nms(const Tensor& boxes, const Tensor& scores, const Tensor& classes, double iou_threshold) {
    detail::require_integers("batched_nms", "tensor of classes", classes);
    return detail::kept_boxes("batched_nms", boxes, scores, classes, iou_threshold);
}

}  // namespace tilegrad
