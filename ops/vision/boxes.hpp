// Ops on boxes, as in torchvision. A box is (x1, y1, x2, y2), with x1 <= x2 and y1 <= y2.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The area of each of `boxes` (..., 4), in float32, float64 or int64.
Tensor box_area(const Tensor& boxes);
/// The intersection over union of each box in `a` (..., N, 4) with each in `b` (..., M, 4), as (..., N, M). Two
/// boxes of zero area give 0. 16-bit floats give float32.
Tensor box_iou(const Tensor& a, const Tensor& b);

/// Non-maximum suppression. Returns the int64 indices of the `boxes` (N, 4) that are kept, by descending `scores`
/// (N). A box is dropped if its IoU with a kept box of a higher score exceeds `iou_threshold`. It runs on the host,
/// and cannot be used in a compiled function.
Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold);
/// Non-maximum suppression per class: a box suppresses only boxes with the same integer in `classes` (N).
Tensor batched_nms(const Tensor& boxes, const Tensor& scores, const Tensor& classes, double iou_threshold);

/// The arguments of torchvision's `roi_align`.
struct RoiAlignOptions {
    double spatial_scale = 1;  ///< The factor that converts box coordinates to pixels of the input.
    /// The number of samples along each side of a bin. Below 1, it is about one per pixel that the bin covers. The
    /// boxes are then read on the host, so set a positive value in a compiled function.
    std::int64_t sampling_ratio = -1;
    bool aligned = false;  ///< Puts the centre of the first pixel at 0.5 instead of 0.
};
/// Region-of-interest pooling of `x` (N, C, H, W). Each row of `boxes` (K, 5) is an image index followed by a box.
/// Each box is divided into `size` bins, and the result (K, C, size...) holds the mean of each bin's bilinear
/// samples. The boxes get no gradient.
Tensor roi_align(const Tensor& x, const Tensor& boxes, const Ints& size, const RoiAlignOptions& options = {});
/// `roi_align` with one (K, 4) tensor of boxes per image.
Tensor roi_align(const Tensor& x, const Tensors& boxes, const Ints& size, const RoiAlignOptions& options = {});
inline Tensor roi_align(const Tensor& x, std::initializer_list<Tensor> boxes, const Ints& size,
                        const RoiAlignOptions& options = {}) {
    return roi_align(x, Tensors(boxes), size, options);
}

}  // namespace tilegrad
