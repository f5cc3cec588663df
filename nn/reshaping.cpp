#include "tilegrad/nn/reshaping.hpp"

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/depth_space/depth_space.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::nn {
namespace {

Tensor unflatten(const Tensor& x, std::int64_t axis, Shape lengths) {
    const int position = detail::checked_axis("Unflatten", axis, x.rank());
    // Worked out here, since `reshape` cannot tell a -1 in an empty batch.
    std::int64_t known = 1;
    for (const std::int64_t length : lengths) known *= length == -1 ? 1 : length;
    for (std::int64_t& length : lengths) {
        if (length == -1 && known > 0) length = x.size(position) / known;
    }
    Shape shape = x.shape();
    shape.insert(shape.erase(shape.begin() + position), lengths.begin(), lengths.end());
    return reshape(x, shape);
}

}  // namespace

Identity::Identity() : Lambda([](Tensor x) { return x; }, "Identity") {}

Flatten::Flatten(std::int64_t first, std::int64_t last)
    : Lambda([=](const Tensor& x) { return flatten(x, first, last); }, "Flatten") {}

Unflatten::Unflatten(std::int64_t axis, const Shape& lengths)
    : Lambda([=](const Tensor& x) { return unflatten(x, axis, lengths); }, "Unflatten" + to_string(lengths)) {}

Pad::Pad(const Ints& padding, PadMode mode, double value)
    : Lambda([=](const Tensor& x) { return pad(x, padding, mode, value); }, "Pad" + to_string(padding)) {}

Upsample::Upsample(const InterpolateOptions& options)
    : Lambda([=](const Tensor& x) { return interpolate(x, options); },
             options.size.empty() ? fmt::format("Upsample(scale {})", to_string(options.scale_factor))
                                  : fmt::format("Upsample(size {})", to_string(options.size))) {}

PixelShuffle::PixelShuffle(std::int64_t factor)
    : Lambda([=](const Tensor& x) { return pixel_shuffle(x, factor); }, fmt::format("PixelShuffle({})", factor)) {}

PixelUnshuffle::PixelUnshuffle(std::int64_t factor)
    : Lambda([=](const Tensor& x) { return pixel_unshuffle(x, factor); },
             fmt::format("PixelUnshuffle({})", factor)) {}

}  // namespace tilegrad::nn

tilegrad::paddle::Upsample::Upsample(const InterpolateOptions& options)
    : Lambda([=](const Tensor& x) { return paddle::interpolate(x, options); }, "paddle::Upsample") {}
