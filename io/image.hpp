#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The channels that `load_image` returns. An alpha channel that is not requested is dropped, not blended.
enum class Color {
    RGB,
    Grey,
    RGBA,
    Stored,  ///< The file's own channels: grey or RGB, with or without alpha. Palettes and CMYK give RGB.
    Index,   ///< The raw palette indices or grey values of a PNG, without scaling, as for label masks.
};

/// Options for `load_image`.
struct ImageOptions {
    Color color = Color::RGB;  ///< The channels of the result.
    /// Floating-point values range from 0 to 1, and uint8 from 0 to 255. Int32 and int64 preserve 16-bit samples.
    DType dtype = DType::Float32;
    bool exif_orientation = true;       ///< Rotates or flips the image as its EXIF orientation says.
    std::int64_t max_pixels = 1 << 28;  ///< A larger image is refused before it is decoded.
};

/// Reads a PNG or JPEG file as a (channels, height, width) tensor. The format is detected from the content, not
/// from the extension.
Tensor load_image(const std::filesystem::path& path, const ImageOptions& options = {});

/// Writes an 8-bit PNG atomically. `image` is (H, W), (C, H, W) or (1, C, H, W), with 1 to 4 channels. Floats are
/// clamped to [0, 1], and integers to [0, 255].
void save_png(const std::filesystem::path& path, const Tensor& image);

/// Like `save_png`, but with 16 bits per sample, as for depth maps. Integers are clamped to [0, 65535].
void save_png16(const std::filesystem::path& path, const Tensor& image);

/// Lists the files under `folder`, recursively and sorted, that have a PNG or JPEG extension
/// (.png, .jpg, .jpeg, .jfif, ...) in upper or lower case. Hidden files are skipped. Images in other formats are
/// skipped with a warning that counts them.
std::vector<std::filesystem::path> list_images(const std::filesystem::path& folder);

}  // namespace tilegrad
