#include "common/chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tilegrad/framework/creation.hpp>

namespace examples {
namespace {

constexpr int left = 100, right = 860, top = 50, bottom = 460;

/// Maps the values that it was shown to the pixels from `first` to `last`.
struct Scale {
    int first;
    int last;
    bool logarithmic = false;
    double low = HUGE_VAL;
    double high = -HUGE_VAL;

    double warped(double value) const { return logarithmic ? std::log(value) : value; }
    bool can_show(double value) const { return std::isfinite(warped(value)); }

    void include(const tg::Tensor& values) {
        for (const double value : values.to_vector<double>()) {
            if (!can_show(value)) continue;
            low = std::min(low, value);
            high = std::max(high, value);
        }
    }

    int pixel(double value) const {
        const double share = low < high ? (warped(value) - warped(low)) / (warped(high) - warped(low)) : 0.5;
        return static_cast<int>(std::lround(first + (last - first) * share));
    }

    /// A handful of round numbers within the range.
    std::vector<double> ticks() const {
        if (!(low < high)) return low == high ? std::vector{low} : std::vector<double>();
        std::vector<double> values;
        if (logarithmic && high > 10 * low) {
            for (int power = std::floor(std::log10(low)); power <= std::log10(high); ++power) {
                values.push_back(std::pow(10, power));
                if (high < 1e4 * low) values.insert(values.end(), {2 * values.back(), 5 * values.back()});
            }
        } else {
            const double unit = std::pow(10, std::floor(std::log10((high - low) / 2)));
            const double units = (high - low) / unit;
            const double spacing = unit * (units > 8 ? 2 : units > 4 ? 1 : 0.5);
            for (int i = 0; i <= 10; ++i) values.push_back((std::floor(low / spacing) + i) * spacing + 0.0);
        }
        std::erase_if(values, [&](double value) { return value < low || value > high; });
        return values;
    }
};

int width_of(const std::string& text) { return static_cast<int>(text.size()) * Picture::letter_width; }

void draw_grid(Picture& picture, const Scale& across, const Scale& up) {
    for (const double value : across.ticks()) {
        const std::string label = fmt::format("{:g}", value);
        picture.line({across.pixel(value), top}, {across.pixel(value), bottom}, ink::grey);
        picture.text({across.pixel(value) - width_of(label) / 2, bottom + 12}, label);
    }
    for (const double value : up.ticks()) {
        const std::string label = fmt::format("{:g}", value);
        picture.line({left, up.pixel(value)}, {right, up.pixel(value)}, ink::grey);
        picture.text({left - 8 - width_of(label), up.pixel(value) - Picture::letter_height / 2}, label);
    }
    picture.line({left, top}, {left, bottom}, ink::black);
    picture.line({left, bottom}, {right, bottom}, ink::black);
}

void draw_series(Picture& picture, const Series& series, const Scale& across, const Scale& up) {
    const auto x = series.x.to_vector<double>();
    const auto y = series.y.to_vector<double>();
    std::vector<Point> points;
    for (std::size_t i = 0; i < x.size(); ++i) {
        if (across.can_show(x[i]) && up.can_show(y.at(i))) points.push_back({across.pixel(x[i]), up.pixel(y[i])});
    }
    for (std::size_t i = 0; i < points.size(); ++i) {
        picture.line(points[series.dots || i == 0 ? i : i - 1], points[i], series.color, series.dots ? 5 : 2);
    }
}

}  // namespace

void save_chart(const std::filesystem::path& path, const std::vector<Series>& all, bool log_y) {
    Scale across{left, right};
    Scale up{bottom, top, log_y};
    for (const Series& series : all) {
        across.include(series.x);
        up.include(series.y);
    }
    Picture picture(right + 40, bottom + 40);
    draw_grid(picture, across, up);
    Point legend{left, 16};
    for (const Series& series : all) {
        draw_series(picture, series, across, up);
        picture.rectangle(legend, 14, 14, series.color);
        picture.text({legend.x + 22, legend.y}, series.name);
        legend.x += width_of(series.name) + 50;
    }
    picture.save(path);
}

void save_loss_curve(const std::filesystem::path& path, const std::vector<float>& losses) {
    const std::int64_t count = std::ssize(losses);
    std::vector<float> averages = losses;
    for (std::int64_t i = 1; i < count; ++i) {
        // The average looks back further as the run goes on, so that it follows the steep start.
        averages[i] = std::lerp(averages[i - 1], losses[i], std::max(1 / (1 + 0.1F * i), 0.02F));
    }
    const tg::Tensor steps = tg::linspace(1, count, count);
    save_chart(path,
               {{"loss at each step", steps, tg::from_vector(losses, {count}), ink::pale_blue},
                {"running average", steps, tg::from_vector(averages, {count})}},
               true);
}

}  // namespace examples
