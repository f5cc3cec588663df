#include "common/picture.hpp"

#include <algorithm>
#include <cmath>
#include <tilegrad/framework/creation.hpp>
#include <tilegrad/io/image.hpp>

namespace examples {
namespace {

/// ASCII from the space on, without the small letters. Each byte is a row of 5 pixels, from the top down.
constexpr std::uint64_t glyphs[] = {
    0x00000000000000, 0x04040404040004, 0x0A0A0000000000, 0x0A0A1F0A1F0A0A, 0x040F140E051E04,  // space ! " # $
    0x18190204081303, 0x0C12140815120D, 0x04040000000000, 0x02040808080402, 0x08040202020408,  // % & ' ( )
    0x0004150E150400, 0x0004041F040400, 0x000000000C0408, 0x0000000E000000, 0x00000000000C0C,  // * + , - .
    0x01010204081010, 0x0E11131519110E, 0x040C040404040E, 0x0E11010204081F, 0x1E01010E01011E,  // / 0 1 2 3
    0x02060A121F0202, 0x1F101E0101110E, 0x0608101E11110E, 0x1F010204080808, 0x0E11110E11110E,  // 4 5 6 7 8
    0x0E11110F01020C, 0x000C0C000C0C00, 0x000C0C000C0408, 0x02040810080402, 0x00001F001F0000,  // 9 : ; < =
    0x08040201020408, 0x0E110102040004, 0x0E11171517100E, 0x0E11111F111111, 0x1E11111E11111E,  // > ? @ A B
    0x0E11101010110E, 0x1E11111111111E, 0x1F10101E10101F, 0x1F10101E101010, 0x0E11101711110F,  // C D E F G
    0x1111111F111111, 0x0E04040404040E, 0x0702020202120C, 0x11121418141211, 0x1010101010101F,  // H I J K L
    0x111B1515111111, 0x11191513111111, 0x0E11111111110E, 0x1E11111E101010, 0x0E11111115120D,  // M N O P Q
    0x1E11111E141211, 0x0F10100E01011E, 0x1F040404040404, 0x1111111111110E, 0x11111111110A04,  // R S T U V
    0x11111115151B11, 0x11110A040A1111, 0x11110A04040404, 0x1F01020408101F, 0x0E08080808080E,  // W X Y Z [
    0x10100804020101, 0x0E02020202020E, 0x040A1100000000, 0x0000000000001F, 0x08040000000000,  // backslash ] ^ _ `
    0x06040408040406, 0x04040404040404, 0x0C04040204040C, 0x00000815020000,                    // { | } ~
};
constexpr std::uint64_t box_glyph = 0x1F11111111111F;

std::uint64_t glyph_of(unsigned char letter) {
    if (letter < ' ' || letter > '~') return box_glyph;
    if (letter > 'z') return glyphs[letter - ' ' - 26];
    return glyphs[(letter >= 'a' ? letter - 'a' + 'A' : letter) - ' '];
}

}  // namespace

Picture::Picture(int width, int height) : width_(width), height_(height), planes_(3UL * width * height, 255) {}

void Picture::rectangle(Point corner, int width, int height, Rgb color) {
    for (int y = std::max(corner.y, 0); y < std::min(corner.y + height, height_); ++y) {
        for (int x = std::max(corner.x, 0); x < std::min(corner.x + width, width_); ++x) {
            for (int plane = 0; plane < 3; ++plane) planes_[(plane * height_ + y) * width_ + x] = color[plane];
        }
    }
}

void Picture::line(Point from, Point to, Rgb color, int thickness) {
    const int steps = std::max({std::abs(to.x - from.x), std::abs(to.y - from.y), 1});
    for (int i = 0; i <= steps; ++i) {
        const auto between = [&](int a, int b) {
            return static_cast<int>(std::lround(a + (b - a) * (1.0 * i / steps)));
        };
        rectangle({between(from.x, to.x) - thickness / 2, between(from.y, to.y) - thickness / 2}, thickness,
                  thickness, color);
    }
}

void Picture::text(Point corner, std::string_view letters, Rgb color) {
    for (const char letter : letters) {
        const std::uint64_t glyph = glyph_of(letter);
        for (int row = 0; row < 7; ++row) {
            for (int column = 0; column < 5; ++column) {
                const bool inked = ((glyph >> (8 * (6 - row) + 4 - column)) & 1U) != 0;
                if (inked) rectangle({corner.x + 2 * column, corner.y + 2 * row}, 2, 2, color);
            }
        }
        corner.x += letter_width;
    }
}

void Picture::paste(Point corner, const tg::Tensor& image, int zoom) {
    const auto values = image.to_vector<std::uint8_t>();
    const auto height = static_cast<int>(image.size(1));
    const auto width = static_cast<int>(image.size(2));
    const int plane = image.size(0) == 3 ? height * width : 0;
    for (int i = 0; i < height * width; ++i) {
        rectangle({corner.x + i % width * zoom, corner.y + i / width * zoom}, zoom, zoom,
                  {values[i], values[i + plane], values[i + 2 * plane]});
    }
}

void Picture::save(const std::filesystem::path& path) const {
    if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path());
    tg::save_png(path, tg::from_vector(planes_, {3, height_, width_}));
}

}  // namespace examples
