#include "photos.hpp"

#include <algorithm>
#include <iostream>

#include "common/random.hpp"

namespace examples {
namespace {

constexpr std::int64_t crop_side = 64;
constexpr std::int64_t least_side = 8;

std::int64_t shorter_side(const tg::Tensor& photo) { return std::min(photo.size(1), photo.size(2)); }

}  // namespace

tg::Tensor halve(const tg::Tensor& images) {
    return tg::interpolate(images, {.scale_factor = {0.5}, .mode = tg::Interpolation::Cubic, .antialias = true});
}

tg::Tensor crop(const tg::Tensor& images, std::int64_t top, std::int64_t left, std::int64_t height,
                std::int64_t width) {
    return tg::slice(tg::slice(images, -2, top, top + height), -1, left, left + width);
}

Photos::Photos(const std::filesystem::path& folder) {
    for (const auto& file : tg::list_images(folder)) {
        try {
            const tg::Tensor photo = tg::load_image(file, {.dtype = tg::DType::UInt8});
            if (shorter_side(photo) < least_side)
                throw tg::Error(file.string() + ": its shorter side is under 8 pixels");
            (*file.lexically_relative(folder).begin() == "test" ? held_out_ : training_).push_back(photo);
        } catch (const tg::Error& error) {
            std::cerr << "left out " << error.what() << '\n';
        }
    }
    if (training_.empty()) {
        throw tg::Error(folder.string() + ": no photos to train on; expected PNG or JPEG files outside test/");
    }
    if (held_out_.empty() && training_.size() > 1) {
        // Never the only photo that is large enough to train on.
        const auto largest = std::ranges::max_element(training_, {}, shorter_side);
        const auto last =
            training_.end() - (largest == training_.end() - 1 && shorter_side(training_[0]) < crop_side ? 2 : 1);
        held_out_.push_back(*last);
        training_.erase(last);
    } else if (held_out_.empty()) {
        tg::Tensor& only = training_[0];
        const std::int64_t cut = only.size(2) - std::max(only.size(2) / 4, least_side / 2);
        held_out_.push_back(tg::slice(only, 2, cut, only.size(2)));
        only = tg::slice(only, 2, 0, cut);
        std::cerr << "there is only one photo, so its right quarter is held out to score the model\n";
    }
    side_ = std::min(shorter_side(std::ranges::max(training_, {}, shorter_side)) / 2 * 2, crop_side);
    if (const auto count =
            std::erase_if(training_, [&](const auto& photo) { return shorter_side(photo) < side_; })) {
        std::cerr << "left out " << count << " photos that are too small for training crops of " << side_ << 'x'
                  << side_ << " pixels\n";
    }
}

tg::Tensor Photos::random_crops(int count) const {
    const tg::Tensor crops = tg::empty({count, 3, side_, side_}, tg::DType::Float32, tg::Layout::ChannelsLast);
    for (int i = 0; i < count; ++i) {
        const tg::Tensor& photo = training_[random_below(std::ssize(training_))];
        const std::int64_t top = random_below(photo.size(1) - side_ + 1);
        const std::int64_t left = random_below(photo.size(2) - side_ + 1);
        crops[i].copy_from(crop(photo, top, left, side_, side_));
    }
    return crops / 255;
}

}  // namespace examples
