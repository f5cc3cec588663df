#include "tilegrad/io/image.hpp"

#include <algorithm>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/io/formats.hpp"
#include "tilegrad/io/image/codecs.hpp"

namespace tilegrad {
namespace fs = std::filesystem;
namespace {

using detail::Raster;
using detail::require;

/// libpng's own limits on what it writes.
constexpr std::int64_t max_png_side = 1'000'000;
constexpr std::int64_t max_png_samples = std::int64_t{1} << 31;

Raster decode(const detail::InputFile& file, const ImageOptions& options) {
    const std::string start = file.read_string(0, 3, "an image's signature");
    const bool png = start == "\x89PN";
    if (!png && start != "\xFF\xD8\xFF") {
        const detail::Format other = detail::format_of(file);
        require(other.name.empty(), file.name(), "the content is neither PNG nor JPEG, but {}; {}", other.name,
                other.advice);
        detail::fail(file.name(), "the content is neither PNG nor JPEG; convert the image to one of them");
    }
    const std::string bytes = file.read_string(0, file.size(), "the image");
    return (png ? detail::decode_png : detail::decode_jpeg)(file.name(), bytes, options);
}

/// The upright picture's size, and where its pixels lie among the stored ones.
struct Walk {
    std::int64_t height;
    std::int64_t width;
    std::int64_t first;
    std::int64_t row_step;
    std::int64_t column_step;
};

Walk upright_walk(const Raster& raster, int orientation) {
    const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
    const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    const std::int64_t first =
        (from_right ? raster.width - 1 : 0) + (from_bottom ? raster.height - 1 : 0) * raster.width;
    const std::int64_t across = from_right ? -1 : 1;
    const std::int64_t down = from_bottom ? -raster.width : raster.width;
    if (orientation >= 5) return {raster.width, raster.height, first, across, down};
    return {raster.height, raster.width, first, down, across};
}

/// Where a channel of the result comes from: a stored channel, or one of these.
constexpr int luma = -1;
constexpr int opaque = -2;

std::vector<int> channel_sources(int stored, Color color) {
    std::vector<int> sources = stored < 3 ? std::vector{0, 0, 0} : std::vector{0, 1, 2};
    switch (color) {
        case Color::RGB: break;
        case Color::Grey:
        case Color::Index: return {stored < 3 ? 0 : luma};
        case Color::RGBA: sources.push_back(stored % 2 == 0 ? stored - 1 : opaque); break;
        case Color::Stored:
            sources = {0, 1, 2, 3};
            sources.resize(static_cast<std::size_t>(stored));
            break;
    }
    return sources;
}

std::uint32_t white_level(const Raster& raster) { return raster.sample_bytes == 1 ? 255 : 65535; }

std::uint32_t level_at(const Raster& raster, std::int64_t pixel, int source) {
    const auto sample = [&](int channel) -> std::uint32_t {
        const std::uint8_t* bytes =
            raster.samples.data() + (pixel * raster.channels + channel) * raster.sample_bytes;
        return raster.sample_bytes == 1 ? bytes[0] : bytes[0] * 256U + bytes[1];
    };
    if (source >= 0) return sample(source);
    if (source == opaque) return white_level(raster);
    // The weights of ITU-R BT.601, in 16-bit fixed point.
    return (19595 * sample(0) + 38470 * sample(1) + 7471 * sample(2) + 32768) >> 16U;
}

template <class T>
Tensor to_planes(std::string_view file, const Raster& raster, const ImageOptions& options) {
    const Walk walk = upright_walk(raster, options.exif_orientation ? detail::exif_orientation(raster.exif) : 1);
    const std::vector<int> sources = channel_sources(raster.channels, options.color);
    const auto white = static_cast<T>(options.color == Color::Index ? 1 : white_level(raster));
    const auto value = [&](std::uint32_t level) {
        if constexpr (std::is_floating_point_v<T>) return static_cast<T>(level) / white;
        return static_cast<T>(sizeof(T) == 1 && raster.sample_bytes == 2 ? (level + 128) / 257 : level);
    };

    Tensor planes = detail::new_tensor(file, {std::ssize(sources), walk.height, walk.width}, dtype_of<T>);
    T* next = planes.mutable_data<T>();
    for (const int source : sources) {
        for (std::int64_t y = 0; y < walk.height; ++y) {
            for (std::int64_t x = 0; x < walk.width; ++x) {
                *next++ = value(level_at(raster, walk.first + y * walk.row_step + x * walk.column_step, source));
            }
        }
    }
    return planes;
}

void write_png(const fs::path& path, const Tensor& image, int sample_bytes) {
    const std::string name = path.string();
    Shape shape = image.shape();
    if (shape.size() == 4 && shape[0] == 1) shape.erase(shape.begin());
    if (shape.size() == 2) shape.insert(shape.begin(), 1);
    require(
        shape.size() == 3 && shape[0] <= 4 && image.numel() > 0, name,
        "the image has shape {}; expected (H, W), (C, H, W) or (1, C, H, W) with 1 to 4 channels and some pixels",
        image.shape());
    require(std::max(shape[1], shape[2]) <= max_png_side && image.numel() <= max_png_samples, name,
            "the image has shape {}; the limits are {} pixels a side and {} values", image.shape(), max_png_side,
            max_png_samples);

    const std::vector<float> values = image.to_vector<float>();
    const float top = sample_bytes == 1 ? 255 : 65535;
    const float scale = is_floating(image.dtype()) || image.dtype() == DType::Bool ? top : 1;
    Raster raster{.height = shape[1],
                  .width = shape[2],
                  .channels = static_cast<int>(shape[0]),
                  .sample_bytes = sample_bytes};
    raster.samples.resize(values.size() * sample_bytes);
    const std::int64_t pixels = raster.height * raster.width;
    for (std::int64_t channel = 0; channel < raster.channels; ++channel) {
        for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
            const float rounded_up = values[channel * pixels + pixel] * scale + 0.5F;
            // NaN fails the comparison, and is black.
            const auto level = rounded_up > 0 ? static_cast<unsigned>(std::min(rounded_up, top)) : 0;
            std::uint8_t* const place = &raster.samples[(pixel * raster.channels + channel) * sample_bytes];
            place[0] = static_cast<std::uint8_t>(level >> 8U);
            place[sample_bytes - 1] = static_cast<std::uint8_t>(level);
        }
    }
    const std::string bytes = detail::encode_png(name, raster);
    detail::AtomicFile file(path);
    file.write(bytes);
    file.commit();
}

}  // namespace

void detail::require_credible_size(std::string_view file, const Raster& raster, const ImageOptions& options,
                                   double pixels_in_file) {
    const std::int64_t pixels = raster.width * raster.height;
    require(static_cast<double>(pixels) <= pixels_in_file, file,
            "the file is truncated or corrupt: it is too short for the {} by {} pixels that its header claims",
            raster.width, raster.height);
    require(pixels <= options.max_pixels, file, "it has {} by {} pixels, and the limit is {}; raise max_pixels",
            raster.width, raster.height, options.max_pixels);
}

Tensor load_image(const fs::path& path, const ImageOptions& options) {
    const detail::InputFile file(path);
    const DType dtype = options.dtype;
    require(dtype != DType::Bool && dtype != DType::Int8, file.name(),
            "{} cannot hold an image's levels; ask for uint8, int32, int64 or a floating dtype", dtype);
    const Raster raster = decode(file, options);
    if (dtype == DType::UInt8) {
        require(options.color != Color::Index || raster.sample_bytes == 1, file.name(),
                "its numbers have 16 bits, which uint8 cannot hold; ask for int32 or int64");
        return to_planes<std::uint8_t>(file.name(), raster, options);
    }
    if (dtype == DType::Float64) return to_planes<double>(file.name(), raster, options);
    return detail::converted(
        (is_floating(dtype) ? to_planes<float> : to_planes<std::int32_t>)(file.name(), raster, options), dtype);
}

void save_png(const fs::path& path, const Tensor& image) { write_png(path, image, 1); }
void save_png16(const fs::path& path, const Tensor& image) { write_png(path, image, 2); }

}  // namespace tilegrad
