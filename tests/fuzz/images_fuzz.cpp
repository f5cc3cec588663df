// PNG, JPEG and EXIF. An input is a file, followed by a few bytes that choose the options.
#include <zlib.h>

#include <array>

#include "fuzz/choices.hpp"
#include "fuzz/harness.hpp"
#include "tilegrad/io/image.hpp"

namespace tilegrad::fuzzing {
namespace {

constexpr std::size_t option_bytes = 5;
constexpr std::int64_t most_pixels = 1 << 14;

std::string big_endian(std::size_t number) {
    std::string bytes;
    for (const unsigned shift : {24, 16, 8, 0}) bytes.push_back(static_cast<char>(number >> shift));
    return bytes;
}

/// Enough black rows for any header.
const std::string& blank_rows() {
    static const std::string packed = [] {
        const std::vector<Bytef> zeros(9 * most_pixels);
        std::vector<Bytef> bytes(compressBound(zeros.size()));
        uLongf length = bytes.size();
        compress(bytes.data(), &length, zeros.data(), zeros.size());
        return std::string(reinterpret_cast<const char*>(bytes.data()), length);
    }();
    return packed;
}

/// A PNG with the right checksum on each chunk, since libpng stops at a wrong one.
std::string repaired_png(std::string_view bytes, bool blank) {
    constexpr std::size_t signature_bytes = 8;
    constexpr std::size_t frame_bytes = 12;  // Length, type and checksum.
    std::string png(bytes.substr(0, signature_bytes));
    for (bytes.remove_prefix(png.size()); bytes.size() >= frame_bytes;) {
        std::size_t length = 0;
        for (const char byte : bytes.substr(0, 4)) length = length << 8U | static_cast<std::uint8_t>(byte);
        if (length > bytes.size() - frame_bytes) break;
        std::string chunk(bytes.substr(4, 4 + length));
        if (blank && chunk.starts_with("IDAT")) chunk = "IDAT" + blank_rows();
        png += big_endian(chunk.size() - 4) + chunk +
               big_endian(crc32_z(0, reinterpret_cast<const Bytef*>(chunk.data()), chunk.size()));
        bytes.remove_prefix(frame_bytes + length);
    }
    return png.append(bytes);
}

}  // namespace

void try_input(std::string_view bytes) {
    if (bytes.size() < option_bytes) return;
    Choices choices(bytes.substr(bytes.size() - option_bytes));
    bytes.remove_suffix(option_bytes);

    using enum Color;
    const ImageOptions options{.color = choices.among(std::array{RGB, Grey, RGBA, Stored, Index}),
                               .dtype = choices.dtype(),
                               .exif_orientation = !choices.one_in(4),
                               .max_pixels = most_pixels};
    const bool repair = bytes.starts_with("\x89PNG") && !choices.one_in(8);
    const auto file = scratch_file(repair ? repaired_png(bytes, choices.one_in(2)) : std::string(bytes));
    reads(file, [&] {
        const Tensor image = load_image(file, options);
        if (image.rank() != 3 || image.numel() == 0 || image.dtype() != options.dtype) {
            report_finding("an image of shape " + to_string(image.shape()) + ", or of another dtype");
        }
    });
}

std::vector<std::string> seeds() {
    std::vector<std::string> all = test_files("io/files", {".png", ".jpg"});
    for (std::string& file : all) file.append(option_bytes, '\0');
    return all;
}

}  // namespace tilegrad::fuzzing
