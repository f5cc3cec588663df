#pragma once

#include <string>
#include <vector>

#include "common/picture.hpp"

namespace examples {

/// Points of one colour in a chart.
struct Series {
    std::string name;
    tg::Tensor x;
    tg::Tensor y;
    Rgb color = ink::blue;
    bool dots = false;  ///< Otherwise a line joins them.
};

/// Draws the series over labelled axes, as a PNG file. Points that have no place on the axes are left out.
void save_chart(const std::filesystem::path& path, const std::vector<Series>& all, bool log_y = false);

/// Draws the loss of each step and its running average.
void save_loss_curve(const std::filesystem::path& path, const std::vector<float>& losses);

}  // namespace examples
