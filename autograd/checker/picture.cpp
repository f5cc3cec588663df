// Where the errors of a gradient lie, as SVG: a grid of cells for each plane of the last two axes.

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/checker/values.hpp"
#include "tilegrad/autograd/grad_report.hpp"
#include "tilegrad/autograd/markup.hpp"
#include "tilegrad/framework/format.hpp"

namespace tilegrad {
namespace {

using namespace detail::checker;
using detail::ceil_div;

constexpr std::int64_t page_width = 880;
constexpr std::int64_t margin = 20;
constexpr std::int64_t line_height = 20;
constexpr std::int64_t most_planes = 24;
constexpr std::int64_t most_cells =
    96;  ///< Along one side of a plane; beyond it, a cell shows the worst of several.
constexpr std::string_view unmeasured_colour = "#eeeeee";
constexpr std::string_view right_colour = "#b9d9ee";

/// The planes of a tensor of errors. A long vector is wrapped into rows.
struct Planes {
    explicit Planes(const Tensor& tensor) : errors(tensor.to_vector<double>()), leading(tensor.shape()) {
        const auto take_last = [&] {
            const std::int64_t length = leading.empty() ? 1 : leading.back();
            if (!leading.empty()) leading.pop_back();
            return length;
        };
        columns = take_last();
        rows = take_last();
        size = rows * columns;
        if (rows == 1 && columns > most_cells) {
            columns = static_cast<std::int64_t>(std::max(64.0, std::ceil(std::sqrt(size))));
            rows = ceil_div(size, columns);
        }
    }

    /// Those with errors come first, if not all can be shown.
    std::vector<std::int64_t> shown() const {
        std::vector<std::int64_t> planes;
        for (std::int64_t plane = 0; plane * size < std::ssize(errors); ++plane) planes.push_back(plane);
        if (std::ssize(planes) <= most_planes) return planes;
        std::ranges::stable_partition(planes, [&](std::int64_t plane) {
            const auto first = errors.begin() + plane * size;
            return std::any_of(first, first + size, [](double error) { return error > 0; });
        });
        planes.resize(most_planes);
        std::ranges::sort(planes);
        return planes;
    }

    Values errors;
    Shape leading;
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t size;
};

class Picture {
public:
    void text(std::string_view line, std::string_view weight = "normal") {
        top_ += line_height;
        body_ += fmt::format("<text x='{}' y='{}' font-weight='{}'>{}</text>\n", margin, top_, weight,
                             detail::markup_escaped(line));
    }

    void planes(const Planes& planes) {
        const std::int64_t tall = ceil_div(planes.rows, most_cells);
        const std::int64_t wide = ceil_div(planes.columns, most_cells);
        const std::int64_t rows = ceil_div(planes.rows, tall);
        const std::int64_t columns = ceil_div(planes.columns, wide);
        const auto shown = planes.shown();
        const std::int64_t room = shown.size() == 1 ? 600 : 200;
        const std::int64_t cell = std::clamp<std::int64_t>(room / std::max(rows, columns), 2, 16);
        const std::int64_t pitch = std::max<std::int64_t>(columns * cell, 70) + 12;
        const std::int64_t height = rows * cell + line_height + 8;
        const double worst = largest(planes.errors);
        std::int64_t left = margin;
        for (const std::int64_t plane : shown) {
            if (left + pitch > page_width) {
                left = margin;
                top_ += height;
            }
            Values cells(rows * columns, not_a_number);
            for (std::int64_t i = 0; i < planes.size; ++i) {
                double& value = cells[i / planes.columns / tall * columns + i % planes.columns / wide];
                value = std::fmax(value, planes.errors[plane * planes.size + i]);
            }
            const std::string label = planes.leading.empty() ? "" : bracketed(unravel(plane, planes.leading));
            body_ += fmt::format("<text x='{}' y='{}' font-size='11'>{}</text>\n", left, top_ + line_height, label);
            grid(cells, columns, worst, {left, top_ + line_height + 4, cell});
            left += pitch;
        }
        top_ += height + 8;
    }

    std::string finish() const {
        return fmt::format(
            "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-family='sans-serif' "
            "font-size='13' "
            "shape-rendering='crispEdges'>\n<rect width='100%' height='100%' fill='white'/>\n{}</svg>\n",
            page_width, top_ + margin, body_);
    }

private:
    struct Place {
        std::int64_t left;
        std::int64_t top;
        std::int64_t cell;
    };

    void grid(const Values& cells, std::int64_t columns, double worst, const Place& place) {
        body_ +=
            fmt::format("<g transform='translate({} {}) scale({})'><rect width='{}' height='{}' fill='{}'/>\n",
                        place.left, place.top, place.cell, columns, std::ssize(cells) / columns, unmeasured_colour);
        const double side = place.cell >= 6 ? 1 - 1.0 / static_cast<double>(place.cell) : 1;
        for (std::int64_t i = 0; i < std::ssize(cells); ++i) {
            if (std::isnan(cells[i])) continue;
            const double share = std::isinf(cells[i]) ? 1 : cells[i] / worst;
            const std::string colour =
                cells[i] == 0 ? std::string(right_colour) : fmt::format("hsl(8,85%,{:.0f}%)", 68 - 38 * share);
            body_ += fmt::format("<rect x='{0}' y='{1}' width='{2:.2f}' height='{2:.2f}' fill='{3}'/>\n",
                                 i % columns, i / columns, side, colour);
        }
        body_ += "</g>\n";
    }

    std::string body_;
    std::int64_t top_ = 4;
};

}  // namespace

void GradReport::write_picture(const std::filesystem::path& path) const {
    Picture picture;
    picture.text(passed() ? "check_grad: passed" : "check_grad: FAILED", "bold");
    for (const GradProblem& problem : problems) picture.text(problem.text);
    for (const InputReport& input : inputs) {
        if (input.passed || !input.errors.defined()) continue;
        picture.text(fmt::format("{} {}: {} of {} elements measured are wrong", input.name, to_string(input.shape),
                                 input.wrong, input.measured),
                     "bold");
        picture.text("Red: wrong, the darker the more. Blue: right. Grey: not measured.");
        picture.planes(Planes(input.errors));
    }
    detail::write_report("write_picture", path, picture.finish());
}

}  // namespace tilegrad
