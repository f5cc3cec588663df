#include <png.h>

#include <array>
#include <cstdio>
#include <cstring>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/io/image/codecs.hpp"

namespace tilegrad::detail {
namespace {

/// Deflate cannot shrink data by more than this factor.
constexpr double best_compression = 1032;

class PngReader {
public:
    PngReader(std::string_view file, std::string_view bytes)
        : file_(file),
          unread_(bytes),
          png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning)),
          info_(png_create_info_struct(png_)) {}
    PngReader(const PngReader&) = delete;
    PngReader& operator=(const PngReader&) = delete;
    ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

    Raster decode(const ImageOptions& options) {
        require(info_ != nullptr, file_, "libpng could not start");
        const auto file_bits = static_cast<double>(unread_.size()) * 8;
        run([&] {
            png_set_read_fn(png_, this, on_read);
            png_read_info(png_, info_);
        });
        Raster raster{.height = png_get_image_height(png_, info_), .width = png_get_image_width(png_, info_)};
        const int pixel_bits = png_get_bit_depth(png_, info_) * png_get_channels(png_, info_);
        require_credible_size(file_, raster, options, file_bits * best_compression / pixel_bits);
        require(options.color != Color::Index || png_get_channels(png_, info_) == 1, file_,
                "Color::Index takes a palette or grey PNG, and this one has {} channels",
                int{png_get_channels(png_, info_)});

        int passes = 1;
        run([&] {
            (options.color == Color::Index ? png_set_packing : png_set_expand)(png_);
            passes = png_set_interlace_handling(png_);
            png_read_update_info(png_, info_);
        });
        raster.channels = png_get_channels(png_, info_);
        raster.sample_bytes = png_get_bit_depth(png_, info_) / 8;
        raster.samples.resize(static_cast<std::size_t>(raster.height * raster.row_bytes()));
        run([&] {
            for (std::int64_t row = 0; row < passes * raster.height; ++row) {
                png_read_row(png_, raster.samples.data() + row % raster.height * raster.row_bytes(), nullptr);
            }
            png_read_end(png_, info_);
        });

        png_uint_32 exif_bytes = 0;
        png_bytep exif = nullptr;
        if (png_get_eXIf_1(png_, info_, &exif_bytes, &exif) != 0) raster.exif.assign(exif, exif + exif_bytes);
        return raster;
    }

private:
    template <class Calls>
    void run(const Calls& calls) {
        if (!completes(on_error_, calls)) fail(file_, "cannot decode this PNG: {}", message_.data());
    }

    static void on_read(png_structp png, png_bytep target, std::size_t count) {
        std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
        if (count > unread.size()) png_error(png, "the file is truncated");
        std::memcpy(target, unread.data(), count);
        unread.remove_prefix(count);
        // For text and EXIF, libpng allocates the length that a chunk claims before it reads the chunk.
        if ((png_get_io_state(png) & PNG_IO_CHUNK_HDR) != 0 && png_get_uint_32(target) > unread.size()) {
            png_error(png, "the file is truncated, or a chunk's length is corrupt");
        }
    }
    [[noreturn]] static void on_error(png_structp png, png_const_charp message) {
        auto& reader = *static_cast<PngReader*>(png_get_error_ptr(png));
        std::snprintf(reader.message_.data(), reader.message_.size(), "%s", message);
        std::longjmp(reader.on_error_, 1);
    }
    /// Warnings concern colour profiles and text, never pixels.
    static void on_warning(png_structp /*png*/, png_const_charp /*message*/) {}

    std::string_view file_;
    std::string_view unread_;
    std::jmp_buf on_error_{};
    std::array<char, 256> message_{};
    png_structp png_;
    png_infop info_;
};

}  // namespace

Raster decode_png(std::string_view file, std::string_view bytes, const ImageOptions& options) {
    return PngReader(file, bytes).decode(options);
}

std::string encode_png(std::string_view file, const Raster& raster) {
    constexpr int colors[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA};
    // Nothing may throw inside libpng, so there is room for the worst case before it starts.
    std::string bytes;
    bytes.reserve((raster.samples.size() + raster.height) * 9 / 8 + 1024);
    const auto append = [](png_structp png, png_bytep data, std::size_t count) {
        auto& target = *static_cast<std::string*>(png_get_io_ptr(png));
        if (count > target.capacity() - target.size()) png_error(png, "too long");
        target.append(reinterpret_cast<const char*>(data), count);
    };
    const auto give_up = [](png_structp png, png_const_charp /*message*/) { png_longjmp(png, 1); };
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, give_up, nullptr);
    png_infop info = png_create_info_struct(png);
    const auto write = [&] {
        png_set_write_fn(png, &bytes, append, [](png_structp /*png*/) {});
        png_set_IHDR(png, info, raster.width, raster.height, 8 * raster.sample_bytes, colors[raster.channels - 1],
                     PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
        png_write_info(png, info);
        for (std::int64_t row = 0; row < raster.height; ++row)
            png_write_row(png, &raster.samples[row * raster.row_bytes()]);
        png_write_end(png, nullptr);
    };
    const bool is_written = info != nullptr && completes(png_jmpbuf(png), write);
    png_destroy_write_struct(&png, &info);
    require(is_written, file, "libpng cannot encode a PNG of {} by {} pixels", raster.width, raster.height);
    return bytes;
}

}  // namespace tilegrad::detail
