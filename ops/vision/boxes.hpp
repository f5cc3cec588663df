// Ops on boxes, as in torchvision. A box is (x1, y1, x2, y2), with x1 <= x2 and y1 <= y2.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The area of each of `boxes` (..., 4), in float32, float64 or int64.
Tensor box_area(const Tensor& boxes);
/// The intersection over the union of each of `a` (..., N, 4) with each of `b` (..., M, 4), as (..., N, M). Two
/// boxes without area give 0. As in `box_area`, 16-bit floats give float32.
Tensor box_iou(const Tensor& a, const Tensor& b);

/// Non-maximum suppression: the int64 positions of the `boxes` (N, 4) that stay, by falling `scores` (N). A box
/// goes if its `box_iou` with a better one that stays is above `iou_threshold`. The host does it, which a Program
/// refuses.
Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold);
/// As `nms`, where only boxes with the same integer in `classes` (N) suppress each other.
Tensor batched_nms(const Tensor& boxes, const Tensor& scores, const Tensor& classes, double iou_threshold);

/// The arguments of torchvision's `roi_align`.
struct RoiAlignOptions {
    double spatial_scale = 1;  ///< What the boxes are multiplied by, to count in the pixels of the input.
    /// The samples along each side of a bin. Below 1, about one for each pixel that it covers. The host then reads
    /// the boxes, which a Program refuses.
    std::int64_t sampling_ratio = -1;
    bool aligned = false;  ///< The centre of the first pixel is at 0.5, and not at 0.
};
/// Cuts each of `boxes` (K, 5), which is the number of an image of `x` (N, C, H, W) and then a box, into `size`
/// bins. The result (K, C, size...) has the mean of each bin's bilinear samples. The boxes get no gradient.
Tensor roi_align(const Tensor& x, const Tensor& boxes, const Ints& size, const RoiAlignOptions& options = {});
/// `roi_align` for a tensor (K, 4) of boxes per image.
Tensor roi_align(const Tensor& x, const Tensors& boxes, const Ints& size, const RoiAlignOptions& options = {});
inline Tensor roi_align(const Tensor& x, std::initializer_list<Tensor> boxes, const Ints& size,
                        const RoiAlignOptions& options = {}) {
    return roi_align(x, Tensors(boxes), size, options);
}

}  // namespace tilegrad
