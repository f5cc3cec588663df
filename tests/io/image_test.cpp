#include "tilegrad/io/image.hpp"

#include <cmath>

#include "io/bytes.hpp"
#include "tilegrad/io/safetensors.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/shape/views.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
using namespace std::string_literals;
namespace fs = std::filesystem;

namespace {

void read_image(const fs::path& path) { load_image(path); }

Tensor pillow(const std::string& name) { return load_safetensors(fixture("pillow.safetensors")).at(name); }

std::string big_endian(std::uint32_t value) {
    return {static_cast<char>(value >> 24U), static_cast<char>(value >> 16U), static_cast<char>(value >> 8U),
            static_cast<char>(value)};
}

/// A PNG chunk, with a right checksum.
std::string chunk(const std::string& content) {
    std::uint32_t crc = ~0U;
    for (const char byte : content) {
        crc ^= static_cast<std::uint8_t>(byte);
        for (int bit = 0; bit < 8; ++bit) crc = crc >> 1U ^ ((crc & 1U) != 0 ? 0xEDB88320U : 0);
    }
    return big_endian(content.size() - 4) + content + big_endian(~crc);
}

/// An 8-bit grey PNG whose filtered rows, at most 255 bytes, are stored without compression.
std::string grey_png(std::uint32_t width, std::uint32_t height, bool interlaced, const std::string& rows) {
    std::uint32_t low = 1;
    std::uint32_t high = 0;
    for (const char byte : rows) high += low += static_cast<std::uint8_t>(byte);
    const auto length = static_cast<char>(rows.size());
    return "\x89PNG\r\n\x1a\n" +
           chunk("IHDR" + big_endian(width) + big_endian(height) + "\x08\0\0\0"s + (interlaced ? '\1' : '\0')) +
           chunk("IDAT\x78\1\1"s + length + '\0' + static_cast<char>(~length) + '\xff' + rows +
                 big_endian(high << 16U | low)) +
           chunk("IEND");
}

}  // namespace

TEST_CASE("images of every kind read as Pillow reads them") {
    int compared = 0;
    for (const auto& [name, rgba] : load_safetensors(fixture("pillow.safetensors"))) {
        if (!fs::path(name).has_extension()) continue;
        INFO(name);
        const Tensor ours = load_image(fixture(name), {.color = Color::RGBA, .dtype = DType::UInt8});
        CHECK(same_bits(ours, rgba));
        CHECK(close(load_image(fixture(name)), slice(rgba, 0, 0, 3) / 255));
        ++compared;
    }
    CHECK(compared == 16);
}

TEST_CASE("options choose the channels, the dtype and the orientation") {
    CHECK(
        same_bits(load_image(fixture("rgba.png"), {.color = Color::Grey, .dtype = DType::UInt8}), pillow("luma")));
    CHECK(same_bits(load_image(fixture("palette.png"), {.color = Color::Index, .dtype = DType::Int64}),
                    pillow("indices").to(DType::Int64)));
    CHECK(load_image(fixture("grey_alpha.png"), {.color = Color::Stored}).shape() == Shape{2, 5, 7});
    CHECK(load_image(fixture("grey.jpg"), {.color = Color::Stored}).shape() == Shape{1, 5, 7});
    CHECK(load_image(fixture("orientation6.jpg")).shape() == Shape{3, 7, 5});
    CHECK(load_image(fixture("orientation6.jpg"), {.exif_orientation = false}).shape() == Shape{3, 5, 7});
    CHECK_FAILS(load_image(fixture("rgba.png"), {.color = Color::Index}), "rgba.png", "4 channels");
    CHECK_FAILS(load_image(fixture("grey.jpg"), {.color = Color::Index}), "grey.jpg", "PNG");
    CHECK_FAILS(load_image(fixture("grey.png"), {.dtype = DType::Int8}), "int8");
    CHECK_FAILS(load_image(fixture("grey.png"), {.max_pixels = 34}), "7 by 5", "max_pixels");
}

TEST_CASE("16-bit levels are kept") {
    const auto load = [](DType dtype) { return load_image(fixture("sixteen_bit.png"), {Color::Grey, dtype}); };
    CHECK(has_values(load(DType::Int32), {0, 1, 0x1234, 65535}));
    CHECK(has_values(load(DType::Float64), {0, 1 / 65535.0, 0x1234 / 65535.0, 1}));
    CHECK(has_values(load(DType::UInt8), {0, 0, 18, 255}));
    CHECK_FAILS(load_image(fixture("sixteen_bit.png"), {Color::Index, DType::UInt8}), "16 bits");
}

TEST_CASE("an interlaced PNG is read, whatever its extension") {
    const TemporaryFolder folder;
    const fs::path path = write_bytes(folder / "really_a_png.jpg", grey_png(2, 2, true, "\0\1\0\2\0\3\4"s));
    CHECK(has_values(load_image(path, {Color::Grey, DType::UInt8}), {1, 2, 3, 4}));
}

TEST_CASE("saved PNGs round, clamp and read back") {
    const TemporaryFolder folder;
    const auto round_trip = [&](const Tensor& image) {
        save_png(folder / "x.png", image);
        return load_image(folder / "x.png", {Color::Stored, DType::UInt8});
    };
    for (std::int64_t channels = 1; channels <= 4; ++channels) {
        const Tensor image = randint(0, 256, {1, channels, 4, 6}, DType::UInt8);
        CHECK(same_bits(round_trip(image[0]), image[0]));
        CHECK(same_bits(round_trip((image / 255).to(Layout::ChannelsLast)), image[0]));
    }
    CHECK(has_values(round_trip(floats({-1, 0.5, 2, NAN, INFINITY}, {1, 5})), {0, 128, 255, 0, 255}));
    CHECK_FAILS(save_png(folder / "x.png", zeros({8, 8, 3})), "x.png", "(8, 8, 3)", "(C, H, W)");
    CHECK_FAILS(save_png(folder / "x.png", zeros({3, 0, 3})), "(3, 0, 3)");
}

TEST_CASE("damaged images are refused") {
    for (const char* name : {"palette.png", "orientation6.jpg", "progressive.jpg"}) {
        INFO(name);
        CHECK(refuses_truncations(read_image, read_bytes(fixture(name))));
        CHECK(survives_damage(read_image, read_bytes(fixture(name))));
    }
    CHECK(refuses(read_image, "GIF89a", "neither PNG nor JPEG"));
    CHECK(refuses(read_image, grey_png(16000, 16000, false, "\0\1"s), "16000 by 16000"));
    CHECK(refuses(read_image, grey_png(1, 2, false, "\0\1"s), "Not enough image data"));
    std::string jpeg = read_bytes(fixture("grey.jpg"));
    const std::size_t size_offset = jpeg.find("\xff\xc0") + 5;
    CHECK(refuses(read_image, jpeg.replace(size_offset, 4, "\x3e\x80\x3e\x80"), "16000 by 16000"));
    CHECK(refuses(read_image, jpeg.replace(size_offset, 4, "\0\x40\0\x40"s), "premature end"));
}

TEST_CASE("a PNG chunk that claims more bytes than the file has is refused before libpng makes room for it") {
    std::string png = read_bytes(fixture("orientation2.png"));
    CHECK(refuses(read_image, png.replace(png.find("eXIf") - 4, 4, big_endian(INT32_MAX)), "chunk's length"));
}

TEST_CASE("a folder's images are found among other files") {
    const TemporaryFolder folder;
    for (const char* name : {"b.PNG", "a.jpeg", "notes.txt", "._a.jpeg", ".cache/c.png", "d.png/e.Jpg"})
        write_bytes(folder / name, "");
    fs::create_directory_symlink(folder.path(), folder / "loop");
    CHECK(list_images(folder.path()) == std::vector{folder / "a.jpeg", folder / "b.PNG", folder / "d.png/e.Jpg"});
    CHECK_FAILS(list_images(folder / "missing"), "missing", "No such file");
}
