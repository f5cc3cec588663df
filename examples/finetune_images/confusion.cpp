#include "finetune_images/confusion.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace examples {

void save_confusion(const std::filesystem::path& path, const tg::Tensor& counts,
                    const std::vector<std::string>& classes) {
    constexpr int cell = 54, left = 20 * Picture::letter_width, top = 70, margin = 12;
    constexpr Rgb white{255, 255, 255};
    const int shown = std::min(static_cast<int>(classes.size()), 40);
    Picture picture(left + std::max(shown, 5) * cell + margin, top + shown * cell + margin);
    picture.text({margin, top - 24}, "True class");
    picture.text({left, margin}, "Predicted class");
    const auto centred = [&](Point corner, const std::string& text, Rgb color) {
        const int width = static_cast<int>(text.size()) * Picture::letter_width;
        picture.text({corner.x + (cell - width) / 2, corner.y + (cell - Picture::letter_height) / 2}, text, color);
    };
    for (int row = 0; row < shown; ++row) {
        picture.text({margin, top + row * cell + 20}, fmt::format("{:>2} {}", row, classes[row].substr(0, 15)));
        centred({left + row * cell, top - cell + 10}, std::to_string(row), ink::black);
        const std::vector<int> answers = counts[row].to_vector<int>();
        const int total = std::max(std::reduce(answers.begin(), answers.end()), 1);
        for (int column = 0; column < shown; ++column) {
            const Point corner{left + column * cell, top + row * cell};
            const double share = static_cast<double>(answers[column]) / total;
            Rgb color = row == column ? ink::blue : ink::orange;
            for (std::uint8_t& part : color)
                part = static_cast<std::uint8_t>(std::lerp(245.0, part, std::sqrt(share)));
            picture.rectangle(corner, cell - 2, cell - 2, color);
            if (answers[column] > 0)
                centred(corner, std::to_string(answers[column]), share > 0.4 ? white : ink::black);
        }
    }
    picture.save(path);
}

}  // namespace examples
