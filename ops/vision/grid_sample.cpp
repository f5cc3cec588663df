#include "tilegrad/ops/vision/grid_sample.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/common/composed.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/shape/grids.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/vision/taps.hpp"

namespace tilegrad::detail {
namespace {

using SampleGrid = primitive::Sample::Grid;

/// One axis of an image, in ops. backends/cpu/sample/grid_taps.hpp has the same rules for vectors.
class GridAxis {
public:
    GridAxis(const SampleGrid& grid, int axis) : grid_(grid), length_(grid.lengths[axis]) {}

    /// A coordinate as a place among the pixels. With reflection, it lies in the image or its first mirror image.
    Tensor place_of(const Tensor& coordinate) const {
        return within_period((coordinate + 1) * (span() / 2) + low());
    }

    /// The positions and the weights (..., taps) for finite places (...).
    std::pair<Tensor, Tensor> taps_at(const Tensor& place) const {
        Tensor x = grid_.taps < 4 ? padded(place) : place;
        if (grid_.taps < 4 || !reflects()) x = x.clamp(-4, length_ + 3);
        const Tensor whole = grid_.taps == 1 ? x.detach().round() : x.detach().floor();
        Tensor at = whole.unsqueeze(-1) + arange(grid_.taps) - (grid_.taps == 4 ? 1 : 0);
        if (grid_.taps == 4) at = padded(within_period(at));
        const Tensor is_inside = (at >= 0) & (at < length_);
        return {where(is_inside, at, 0).to(DType::Int64), where(is_inside, weights_at(x - whole), 0)};
    }

private:
    bool reflects() const { return grid_.padding == primitive::Sample::Padding::Reflection; }
    double span() const { return grid_.align_corners ? length_ - 1 : length_; }
    double low() const { return grid_.align_corners ? 0 : -0.5; }

    Tensor within_period(const Tensor& x) const {
        if (!reflects()) return x;
        return span() == 0 ? x * 0 : x - 2 * span() * ((x.detach() - low()) / (2 * span())).floor();
    }

    Tensor padded(const Tensor& x) const {
        if (grid_.padding == primitive::Sample::Padding::Zeros) return x;
        const double high = low() + span();
        return (reflects() ? where(x > high, 2 * high - x, x) : x).clamp(0, length_ - 1);
    }

    Tensor weights_at(const Tensor& fraction) const {
        constexpr double a = primitive::Sample::cubic_a;
        if (grid_.taps == 1) return ones_like(fraction).unsqueeze(-1);
        const Tensor rest = 1 - fraction;
        if (grid_.taps == 2) return stack(rest, fraction, -1);
        const auto near = [](const Tensor& t) { return ((a + 2) * t - (a + 3)) * t * t + 1; };
        return stack(a * fraction * rest * rest, near(fraction), near(rest), a * rest * fraction * fraction, -1);
    }

    SampleGrid grid_;
    double length_;
};

/// The picks (N, P, C) of a `table` (N, L, C) at `points` (N, P, axes).
Tensor sample_composed(const Tensor& table, const Tensor& points, const SampleGrid& grid) {
    Tensor positions = zeros({1}, DType::Int64);
    Tensor weights = ones({1}, DType::Float64);
    Tensor is_lost = zeros({}, DType::Bool);
    for (int i = grid.axes - 1; i >= 0; --i) {
        const GridAxis axis(grid, i);
        const Tensor place = axis.place_of(points.select(2, i).to(DType::Float64));
        is_lost = is_lost | isnan(place);
        const auto [at, shares] = axis.taps_at(where(isnan(place), 0, place));
        positions = (positions.unsqueeze(-1) * std::llround(grid.lengths[i]) + at.unsqueeze(-2)).flatten(2);
        weights = multiply(weights.unsqueeze(-1), shares.unsqueeze(-2), {true, true}).flatten(2);
    }
    return gather_taps(table, positions, weights.to(table.dtype()))
        .masked_fill(is_lost.unsqueeze(2), std::numeric_limits<double>::quiet_NaN());
}

/// The operands of `sample_composed`. Its result and gradients lie as the table does.
struct GridSample {
    static constexpr std::string_view name = "grid_sample";
    static constexpr Saves saves = save::inputs;
    SampleGrid grid;

    static Ints order_of(const Tensor& table) { return table.strides()[2] == 1 ? Ints{0, 1, 2} : Ints{0, 2, 1}; }

    Tensor forward(const Tensor& table, const Tensor& points) const {
        Tensor picks =
            new_tensor(name, {table.size(0), points.size(1), table.size(2)}, table.dtype(), order_of(table));
        submit(name, primitive::Sample{primitive::Sample::Pass::Forward, grid}, {points, {}, table}, {picks});
        return picks;
    }

    void backward(BackwardStep& step) const {
        using enum primitive::Sample::Pass;
        if (step.is_recorded() || !has_sample_kernels()) {
            return differentiate_composed(
                step, [&](const Tensors& x) { return Tensors{sample_composed(x[0], x[1], grid)}; });
        }
        const Tensor& table = step.input(0);
        const Tensor& points = step.input(1);
        const Tensor dy = dense_in(step.dy(), order_of(table), table.dtype());
        if (step.needs(0)) {
            const Tensor total = new_tensor(name, table.shape(), table.dtype(), order_of(table)).fill(0);
            submit(name, primitive::Sample{TableGradient, grid}, {points, {}, dy}, {total});
            step.give(0, total);
        }
        if (step.needs(1) && grid.taps > 1) {
            const Tensor slopes = new_tensor_like(points, points.dtype());
            submit(name, primitive::Sample{PointGradient, grid}, {points, {}, table, dy}, {slopes});
            step.give(1, slopes);
        }
    }

    static Samples samples() {
        const auto with = [](const GridSampleOptions& options) {
            return [options](const Tensors& x) { return grid_sample(x[0], x[1], options); };
        };
        const auto points = [](const Shape& shape) { return sample_between(-1.3, 1.3, shape); };
        return {{with({}), {sample_values({2, 2, 3, 4}), points({2, 3, 2, 2})}},
                {with({Interpolation::Cubic, GridPadding::Reflection}),
                 {sample_values({2, 9, 2, 3}), points({2, 1, 3, 2})}},
                {with({Interpolation::Linear, GridPadding::Border, true}),
                 {sample_values({2, 2, 2, 3, 2}), points({2, 2, 1, 2, 3})}}};
    }
};

struct AffineGridSamples {
    static constexpr std::string_view name = "affine_grid";
    static Samples samples() {
        return {{[](const Tensors& x) { return affine_grid(x[0], {x[0].size(0), 1, 3, 4}); },
                 {sample_values({2, 2, 3})}}};
    }
};

SampleGrid checked_grid(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
    using enum Interpolation;
    constexpr std::string_view op = GridSample::name;
    const int axes = x.rank() - 2;
    require(axes == 2 || axes == 3, op, "the input has shape {}; expected (N, C, H, W) or (N, C, D, H, W)",
            x.shape());
    require(grid.rank() == x.rank() && grid.size(0) == x.size(0) && grid.size(-1) == axes, op,
            "the grid has shape {}; for the input {}, expected ({}, {}h, w, {}), with the coordinates last",
            grid.shape(), x.shape(), x.size(0), axes == 3 ? "d, " : "", axes);
    require_floating(op, "input", x);
    require_floating(op, "grid", grid);
    require(options.mode == Nearest || options.mode == Linear || (options.mode == Cubic && axes == 2), op,
            "got another mode than Nearest, Linear, or for images Cubic");
    SampleGrid result{.axes = axes,
                      .taps = options.mode == Cubic ? 4 : (options.mode == Linear ? 2 : 1),
                      .padding = static_cast<primitive::Sample::Padding>(options.padding_mode),
                      .align_corners = options.align_corners};
    for (int i = 0; i < axes; ++i) {
        require(x.size(-1 - i) > 0, op, "the input has shape {}; expected at least one pixel", x.shape());
        result.lengths[i] = static_cast<double>(x.size(-1 - i));
    }
    return result;
}

Tensor sample_on_grid(const Tensor& x, const Tensor& grid, const SampleGrid& rules) {
    const DType dtype = compute_dtype(promote(x.dtype(), grid.dtype()));
    // With many channels, vectors along them pay for the copies.
    const Layout layout = x.size(1) >= 8 ? Layout::ChannelsLast : x.layout();
    const Tensor table = x.to(dtype).to(layout).flatten(2).transpose();
    const Tensor points = grid.to(dtype).flatten(1, -2);
    const Tensor picks = has_sample_kernels() && x.numel() > 0 && grid.numel() > 0
                             ? run_op(GridSample{rules}, table, points)
                             : sample_composed(table, points, rules);
    Shape shape{x.size(0), x.size(1)};
    shape.insert(shape.end(), grid.shape().begin() + 1, grid.shape().end() - 1);
    return picks.transpose().reshape(shape).to(x.dtype()).to(x.layout());
}

}  // namespace

TILEGRAD_REGISTER_OPS(grid_sample, GridSample, AffineGridSamples);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
    const detail::SampleGrid rules = detail::checked_grid(x, grid, options);
    // Before opset 20, ONNX's GridSample takes only images.
    if (rules.axes != 2) return detail::sample_on_grid(x, grid, rules);
    const Attributes attributes = {{"taps", rules.taps},
                                   {"padding_mode", static_cast<std::int64_t>(options.padding_mode)},
                                   {"align_corners", std::int64_t{options.align_corners}}};
    return detail::exported_as(detail::GridSample::name, attributes, {x, grid}, [rules](const Tensors& given) {
        return Tensors{detail::sample_on_grid(given[0], given[1], rules)};
    })[0];
}

Tensor affine_grid(const Tensor& theta, const Shape& size, bool align_corners) {
    constexpr std::string_view op = "affine_grid";
    const std::int64_t axes = std::ssize(size) - 2;
    detail::require(axes == 2 || axes == 3, op, "the size is {}; expected (N, C, H, W) or (N, C, D, H, W)", size);
    detail::element_count(op, size);
    detail::require(theta.shape() == Shape{size[0], axes, axes + 1}, op,
                    "theta has shape {}; for the size {}, expected ({}, {}, {})", theta.shape(), size, size[0],
                    axes, axes + 1);
    detail::require_floating(op, "theta", theta);
    const Tensor wide = detail::widened(theta);
    Tensors lines;
    for (const std::int64_t length : Shape(size.begin() + 2, size.end())) {
        const std::int64_t span = std::max<std::int64_t>(align_corners ? length - 1 : length, 1);
        lines.push_back(((arange(length, DType::Float64) * 2 + (1 - length)) / span).to(wide.dtype()));
    }
    Tensors columns = meshgrid(lines);
    std::ranges::reverse(columns);
    columns.push_back(ones_like(columns[0]));
    Shape shape = columns[0].shape();
    shape.insert(shape.begin(), size[0]);
    shape.push_back(axes);
    // With the points as columns, the product has long rows. The grid is a view of it.
    return detail::matrix_product(wide, stack(columns).flatten(1), {}).transpose().reshape(shape).to(theta.dtype());
}

}  // namespace tilegrad
