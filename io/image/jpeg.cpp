#include <cstdio>  // jpeglib.h needs it first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <array>
#include <limits>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/io/image/codecs.hpp"

namespace tilegrad::detail {
namespace {

/// Huffman coding spends at least one bit on each block of 8 by 8 pixels. Arithmetic coding has no such bound.
constexpr double most_pixels_per_byte = 8 * 64;
constexpr int exif_marker = JPEG_APP0 + 1;

/// Files store the inks inverted, as Photoshop does, so that each colour is its ink times the black.
void convert_cmyk_to_rgb(Raster& raster) {
    const std::size_t pixels = raster.samples.size() / 4;
    for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
        const int black = raster.samples[4 * pixel + 3];
        for (std::size_t c = 0; c < 3; ++c) {
            raster.samples[3 * pixel + c] =
                static_cast<std::uint8_t>((raster.samples[4 * pixel + c] * black + 127) / 255);
        }
    }
    raster.channels = 3;
    raster.samples.resize(3 * pixels);
}

class JpegReader {
public:
    explicit JpegReader(std::string_view file) : file_(file) {
        jpeg_.err = jpeg_std_error(&errors_);
        jpeg_.client_data = this;
        errors_.error_exit = on_error;
        errors_.emit_message = on_message;
    }
    JpegReader(const JpegReader&) = delete;
    JpegReader& operator=(const JpegReader&) = delete;
    ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

    Raster decode(std::string_view bytes, const ImageOptions& options) {
        run([&] {
            jpeg_create_decompress(&jpeg_);
            jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
            jpeg_save_markers(&jpeg_, exif_marker, 0xFFFF);
            jpeg_read_header(&jpeg_, TRUE);
        });
        Raster raster{.height = jpeg_.image_height, .width = jpeg_.image_width, .exif = exif()};
        require_credible_size(file_, raster, options,
                              jpeg_.arith_code != FALSE ? std::numeric_limits<double>::infinity()
                                                        : static_cast<double>(bytes.size()) * most_pixels_per_byte);
        run([&] { jpeg_start_decompress(&jpeg_); });
        require(jpeg_.out_color_space != JCS_UNKNOWN, file_,
                "this JPEG has {} channels; expected grey, colour or CMYK", jpeg_.num_components);
        raster.channels = jpeg_.output_components;
        raster.samples.resize(static_cast<std::size_t>(raster.height * raster.row_bytes()));
        run([&] {
            while (jpeg_.output_scanline < jpeg_.output_height) {
                JSAMPROW row = raster.samples.data() + jpeg_.output_scanline * raster.row_bytes();
                jpeg_read_scanlines(&jpeg_, &row, 1);
            }
        });
        if (jpeg_.out_color_space == JCS_CMYK) convert_cmyk_to_rgb(raster);
        return raster;
    }

private:
    template <class Calls>
    void run(const Calls& calls) {
        if (completes(on_error_, calls)) return;
        require(errors_.msg_code != JWRN_JPEG_EOF, file_, "cannot decode this JPEG: the file is truncated");
        std::array<char, JMSG_LENGTH_MAX> message{};
        errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message.data());
        fail(file_, "cannot decode this JPEG: {}", message.data());
    }

    std::string exif() const {
        constexpr std::string_view prefix("Exif\0\0", 6);
        for (auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
            const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
            if (data.starts_with(prefix)) return std::string(data.substr(prefix.size()));
        }
        return {};
    }

    [[noreturn]] static void on_error(j_common_ptr jpeg) {
        std::longjmp(static_cast<JpegReader*>(jpeg->client_data)->on_error_, 1);
    }
    /// libjpeg only warns of lost pixels, and fills them with grey. The warnings let through are cameras' quirks.
    static void on_message(j_common_ptr jpeg, int level) {
        const int code = jpeg->err->msg_code;
        const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                              code == JWRN_NOT_SEQUENTIAL;
        if (level < 0 && !harmless) on_error(jpeg);
    }

    std::string_view file_;
    std::jmp_buf on_error_{};
    jpeg_error_mgr errors_{};
    jpeg_decompress_struct jpeg_{};
};

}  // namespace

Raster decode_jpeg(std::string_view file, std::string_view bytes, const ImageOptions& options) {
    require(options.color != Color::Index, file, "Color::Index takes a PNG: a JPEG does not keep exact numbers");
    return JpegReader(file).decode(bytes, options);
}

}  // namespace tilegrad::detail
