#pragma once

#include <filesystem>
#include <tilegrad/tilegrad.hpp>

namespace examples {
namespace tg = tilegrad;

/// (N, C, H, W) images at half their size, by antialiased bicubic resizing.
tg::Tensor halve(const tg::Tensor& images);

/// `height` rows and `width` columns of the last two axes, from (`top`, `left`).
tg::Tensor crop(const tg::Tensor& images, std::int64_t top, std::int64_t left, std::int64_t height,
                std::int64_t width);

/// The photos in and below a folder. Those under test/ are held out; if there are none, the last photo is.
class Photos {
public:
    /// Says which files it leaves out, and why.
    explicit Photos(const std::filesystem::path& folder);

    /// (count, 3, 64, 64) crops of the training photos; smaller ones if no photo is that large.
    tg::Tensor random_crops(int count) const;
    /// (3, H, W) photos in uint8 that training never sees.
    const tg::Tensors& held_out() const { return held_out_; }

private:
    tg::Tensors training_;
    tg::Tensors held_out_;
    std::int64_t side_ = 0;
};

}  // namespace examples
