#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The channels that an image is given. Alpha that is not asked for is dropped, not blended.
enum class Color {
    RGB,
    Grey,
    RGBA,
    Stored,  ///< What the file has: grey or RGB, with or without alpha. Palettes and CMYK give RGB.
    Index,   ///< The numbers in a palette or grey PNG, never scaled, as label masks need.
};

/// How an image file becomes a tensor.
struct ImageOptions {
    Color color = Color::RGB;           ///< The channels of the result.
    DType dtype = DType::Float32;       ///< Floats run from 0 to 1, and uint8 to 255. Int32 and int64 keep 16 bits.
    bool exif_orientation = true;       ///< Turn the picture upright, as viewers do.
    std::int64_t max_pixels = 1 << 28;  ///< A larger image is refused before it is decoded.
};

/// A PNG or JPEG file as a (channels, height, width) tensor. The content tells which, not the extension.
Tensor load_image(const std::filesystem::path& path, const ImageOptions& options = {});

/// Writes an 8-bit PNG atomically. `image` is (H, W), (C, H, W) or (1, C, H, W), with 1 to 4 channels. Floats are
/// clamped to [0, 1], and integers to [0, 255].
void save_png(const std::filesystem::path& path, const Tensor& image);

/// As `save_png`, with 16 bits a value, as for depth maps. Integers are clamped to [0, 65535].
void save_png16(const std::filesystem::path& path, const Tensor& image);

/// The files in and below `folder` that end as PNG and JPEG files do (.png, .jpg, .jpeg, .jfif, ...) in any case,
/// sorted. Hidden ones are left out. So are images of other formats, which are counted in a warning.
std::vector<std::filesystem::path> list_images(const std::filesystem::path& folder);

}  // namespace tilegrad
