// What the image formats have in common, so that libpng and libjpeg are each included once.
#pragma once

#include <csetjmp>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tilegrad/io/image.hpp"

namespace tilegrad::detail {

/// Pixels row by row, with their channels side by side: grey, grey and alpha, RGB or RGBA.
struct Raster {
    std::int64_t height = 0;
    std::int64_t width = 0;
    int channels = 0;
    int sample_bytes = 1;  ///< 1, or 2 with the high byte first.
    std::vector<std::uint8_t> samples;
    std::string exif;  ///< From its TIFF header on, if the file has any.

    std::int64_t row_bytes() const { return width * channels * sample_bytes; }
};

Raster decode_png(std::string_view file, std::string_view bytes, const ImageOptions& options);
Raster decode_jpeg(std::string_view file, std::string_view bytes, const ImageOptions& options);
std::string encode_png(std::string_view file, const Raster& raster);

/// Fails if the size in a header is past the caller's limit, or more than the file's bytes can hold.
void require_credible_size(std::string_view file, const Raster& raster, const ImageOptions& options,
                           double pixels_in_file);

/// The EXIF orientation, from 1 to 8. Without a valid one it is 1: upright.
int exif_orientation(std::string_view exif);

/// Runs `calls`, and says whether they ended without a longjmp to `on_error`, which is how the C libraries fail.
/// A longjmp runs no destructor, so `calls` may have no local that needs one.
template <class Calls>
bool completes(std::jmp_buf& on_error, const Calls& calls) {
    if (setjmp(on_error) != 0) return false;
    calls();
    return true;
}

}  // namespace tilegrad::detail
