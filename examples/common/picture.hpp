#pragma once

#include <array>
#include <filesystem>
#include <string_view>
#include <tilegrad/framework/tensor.hpp>

namespace examples {
namespace tg = tilegrad;

using Rgb = std::array<std::uint8_t, 3>;

namespace ink {
inline constexpr Rgb black{30, 30, 30};
inline constexpr Rgb grey{225, 225, 225};
inline constexpr Rgb pale_blue{175, 203, 230};
inline constexpr Rgb blue{0, 90, 170};
inline constexpr Rgb orange{213, 94, 0};
}  // namespace ink

/// A place in a picture, from its top left corner.
struct Point {
    int x = 0;
    int y = 0;
};

/// A white sheet to draw on. What falls outside it is dropped.
class Picture {
public:
    static constexpr int letter_width = 12;
    static constexpr int letter_height = 14;

    Picture(int width, int height);

    void rectangle(Point corner, int width, int height, Rgb color);
    void line(Point from, Point to, Rgb color, int thickness = 1);
    /// One line of ASCII, in capitals. Any other byte is a box.
    void text(Point corner, std::string_view letters, Rgb color = ink::black);
    /// A uint8 image of shape (1, H, W) or (3, H, W), with each pixel `zoom` times as wide.
    void paste(Point corner, const tg::Tensor& image, int zoom);

    /// Writes a PNG file, and makes its folder if need be.
    void save(const std::filesystem::path& path) const;

private:
    int width_;
    int height_;
    std::vector<std::uint8_t> planes_;
};

}  // namespace examples
