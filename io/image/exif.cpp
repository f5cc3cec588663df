#include "tilegrad/io/image/codecs.hpp"

namespace tilegrad::detail {

// A TIFF header names the byte order and where the first directory is. That holds a count, then 12-byte entries of
// tag, type, count and value.
int exif_orientation(std::string_view exif) {
    constexpr std::size_t orientation_tag = 0x0112;
    constexpr std::size_t long_type = 4;
    constexpr std::size_t entry_bytes = 12;
    const bool big_endian = exif.starts_with("MM");
    const auto number = [&](std::size_t offset, std::size_t bytes) {
        std::size_t value = 0;
        if (offset + bytes > exif.size()) return value;
        for (std::size_t i = 0; i < bytes; ++i) {
            value = value << 8U | static_cast<std::uint8_t>(exif[offset + (big_endian ? i : bytes - 1 - i)]);
        }
        return value;
    };

    const std::size_t directory = number(4, 4);
    for (std::size_t i = 0; i < number(directory, 2); ++i) {
        const std::size_t entry = directory + 2 + i * entry_bytes;
        if (number(entry, 2) != orientation_tag) continue;
        const std::size_t orientation = number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2);
        if (orientation >= 1 && orientation <= 8) return static_cast<int>(orientation);
    }
    return 1;
}

}  // namespace tilegrad::detail
