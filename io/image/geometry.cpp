// The transforms that move pixels, and boxes and masks with them.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/io/transforms.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/vision/grid_sample.hpp"

namespace tilegrad::transforms {
namespace {

using detail::require;

void require_annotated(std::string_view op, const Annotated& x) {
    const Tensor& image = x.image;
    require(image.rank() == 3 && image.numel() > 0 && (is_floating(image.dtype()) || image.dtype() == DType::UInt8),
            op, "the image is {} {}; expected floats or uint8 of shape (C, H, W)", image.dtype(), image.shape());
    if (x.boxes.defined())
        require(x.boxes.rank() == 2 && x.boxes.size(1) == 4, op, "the boxes have shape {}; expected (K, 4)",
                x.boxes.shape());
    if (x.mask.defined()) {
        require(x.mask.rank() >= 2 && x.mask.size(-2) == image.size(1) && x.mask.size(-1) == image.size(2), op,
                "the mask has shape {}; expected (..., {}, {})", x.mask.shape(), image.size(1), image.size(2));
    }
}

/// The boxes around the corners of `boxes` after `move(x, y)`, within `image`.
Tensor moved_boxes(const Tensor& boxes, const Tensor& image, const auto& move) {
    if (!boxes.defined()) return {};
    const Tensor wide = boxes.to(DType::Float64);
    const auto [x, y] = move(wide.index_select(1, from_vector({0, 2, 0, 2}, {4})),
                             wide.index_select(1, from_vector({1, 1, 3, 3}, {4})));
    const Tensor across = x.clamp(0, image.size(2));
    const Tensor down = y.clamp(0, image.size(1));
    const Tensor low = stack(across.amin(1), down.amin(1), 1);
    // A box that was cropped away is a line, which would get an area by being turned.
    const Tensor has_area = (wide.slice(1, 2, 4) > wide.slice(1, 0, 2)).all(1, true);
    return concat(low, stack(across.amax(1), down.amax(1), 1).where(has_area, low), 1)
        .to(detail::floating_dtype(boxes.dtype()));
}

/// `mask` where `sample` takes an image's pixels. It samples their numbers, so that any dtype stays exact.
Tensor moved_mask(const Tensor& mask, const auto& sample) {
    if (!mask.defined()) return {};
    const Tensor numbers = arange(mask.size(-2) * mask.size(-1), DType::Float64) + 1;
    const Tensor sources = sample(numbers.reshape({1, 1, mask.size(-2), mask.size(-1)}))[0][0].to(DType::Int64);
    return mask.flatten(-2).pad({1, 0}).index_select(-1, sources);
}

double uniform_between(double low, double high) {
    return std::lerp(low, high, rand({}, DType::Float64).item<double>());
}

Annotated flipped(std::string_view op, const Annotated& x, int axis, double p) {
    require_annotated(op, x);
    require(p >= 0 && p <= 1, op, "p is {}; expected 0 to 1", p);
    const bool flips = p == 1 || uniform_between(0, 1) < p;
    const auto mirrored = [&](const Tensor& own, int own_axis) {
        return flips && axis == own_axis ? x.image.size(axis) - own : own;
    };
    const auto move = [&](const Tensor& across, const Tensor& down) {
        return std::pair(mirrored(across, -1), mirrored(down, -2));
    };
    const auto turned = [&](const Tensor& pixels) {
        return flips && pixels.defined() ? pixels.flip(axis) : pixels;
    };
    return {turned(x.image), moved_boxes(x.boxes, x.image, move), turned(x.mask)};
}

}  // namespace

Annotated resized_crop(const Annotated& x, const Region& region, const Ints& size) {
    constexpr std::string_view op = "resized_crop";
    require_annotated(op, x);
    require(region.top >= 0 && region.left >= 0 && region.height > 0 && region.width > 0 &&
                region.height <= x.image.size(1) - region.top && region.width <= x.image.size(2) - region.left,
            op, "the region has {} rows from {} and {} columns from {}; expected one within the image {}",
            region.height, region.top, region.width, region.left, x.image.shape());
    const auto sample = [&](const Tensor& batch, Interpolation mode) {
        return batch[{Ellipsis, Slice(region.top, region.top + region.height),
                      Slice(region.left, region.left + region.width)}]
            .interpolate({.size = detail::per_axis(op, "size", size, 2, 0),
                          .mode = mode,
                          .antialias = mode == Interpolation::Linear});
    };
    const Tensor image = sample(x.image.unsqueeze(0), Interpolation::Linear)[0];
    const auto move = [&](const Tensor& across, const Tensor& down) {
        return std::pair((across - region.left) * image.size(2) / region.width,
                         (down - region.top) * image.size(1) / region.height);
    };
    return {image, moved_boxes(x.boxes, image, move), moved_mask(x.mask, [&](const Tensor& numbers) {
                return sample(numbers, Interpolation::NearestExact);
            })};
}

Annotated random_resized_crop(const Annotated& x, const Ints& size, std::array<double, 2> scale,
                              std::array<double, 2> ratio) {
    constexpr std::string_view op = "random_resized_crop";
    require_annotated(op, x);
    require(scale[0] > 0 && scale[0] <= scale[1] && ratio[0] > 0 && ratio[0] <= ratio[1], op,
            "got the scale {} to {} and the ratio {} to {}; expected ranges above 0", scale[0], scale[1], ratio[0],
            ratio[1]);
    const auto rows = static_cast<double>(x.image.size(1));
    const auto columns = static_cast<double>(x.image.size(2));
    const auto crop = [&](double height, double width, double down, double across) {
        const auto whole = [](double value) { return static_cast<std::int64_t>(value); };
        return resized_crop(
            x,
            {whole((rows - height + 1) * down), whole((columns - width + 1) * across), whole(height), whole(width)},
            size);
    };
    for (int attempt = 0; attempt < 10; ++attempt) {
        const auto draws = rand({4}).to_vector<double>();
        const double area = rows * columns * std::lerp(scale[0], scale[1], draws[0]);
        const double aspect = ratio[0] * std::pow(ratio[1] / ratio[0], draws[1]);
        const double height = std::round(std::sqrt(area / aspect));
        const double width = std::round(std::sqrt(area * aspect));
        if (height >= 1 && height <= rows && width >= 1 && width <= columns)
            return crop(height, width, draws[2], draws[3]);
    }
    // Then it is the largest region in the middle that has such a ratio.
    return crop(std::clamp(std::round(columns / ratio[0]), 1.0, rows),
                std::clamp(std::round(rows * ratio[1]), 1.0, columns), 0.5, 0.5);
}

Annotated horizontal_flip(const Annotated& x, double p) { return flipped("horizontal_flip", x, -1, p); }
Annotated vertical_flip(const Annotated& x, double p) { return flipped("vertical_flip", x, -2, p); }

Annotated rotate(const Annotated& x, double degrees) {
    require_annotated("rotate", x);
    require(std::isfinite(degrees), "rotate", "the angle is {}; expected a finite one", degrees);
    const double cosine = std::cos(degrees * std::numbers::pi / 180);
    const double sine = std::sin(degrees * std::numbers::pi / 180);
    const auto rows = static_cast<double>(x.image.size(1));
    const auto columns = static_cast<double>(x.image.size(2));
    const Tensor batch = detail::widened(x.image).unsqueeze(0);
    const Tensor theta =
        from_vector<double>({cosine, -sine * rows / columns, 0, sine * columns / rows, cosine, 0}, {1, 2, 3});
    const Tensor grid = affine_grid(theta.to(batch.dtype()), batch.shape());
    const Tensor image = grid_sample(batch, grid)[0];
    const auto move = [&](const Tensor& across, const Tensor& down) {
        const Tensor right = across - columns / 2;
        const Tensor below = down - rows / 2;
        return std::pair(cosine * right + sine * below + columns / 2, cosine * below - sine * right + rows / 2);
    };
    return {(is_floating(x.image.dtype()) ? image : image.round()).to(x.image.dtype()),
            moved_boxes(x.boxes, image, move), moved_mask(x.mask, [&](const Tensor& numbers) {
                return grid_sample(numbers, grid, {Interpolation::Nearest});
            })};
}

Annotated random_rotation(const Annotated& x, double degrees) {
    return rotate(x, uniform_between(-degrees, degrees));
}

}  // namespace tilegrad::transforms
