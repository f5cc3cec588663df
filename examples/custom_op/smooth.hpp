// A new op with an option, a kernel on tiles, a backward rule and samples.
#pragma once

#include <algorithm>
#include <tilegrad/extend.hpp>
#include <tilegrad/tilegrad.hpp>

namespace examples {
namespace tg = tilegrad;

/// Blends each element of a matrix with its left and right neighbours. The rows are mirrored at their ends.
struct Smooth {
    static constexpr std::string_view name = "smooth";
    static constexpr tg::Saves saves = tg::save::nothing;
    double side = 0.25;       ///< The weight of each neighbour.
    bool transposed = false;  ///< Applies the transposed weights, as the backward pass must.

    tg::Tensor forward(const tg::Tensor& x) const {
        const bool is_double = x.dtype() == tg::DType::Float64;
        if (x.rank() != 2 || x.size(1) < 2 || !(is_double || x.dtype() == tg::DType::Float32)) {
            throw tg::Error("smooth: expected a float32 or float64 matrix with at least two columns");
        }
        tg::Tensor y = tg::empty(x.shape(), x.dtype());
        // Column i of the output reads three columns of the input, from i - 1 on.
        const tg::Box with_halo = {tg::Reach::along(0), tg::Reach::window(1, 1, -1, 3)};
        tg::launch({.name = name,
                    .space = {{x.size(0)}, {x.size(1)}},
                    .operands = {tg::reads(x, with_halo), tg::writes(y)}},
                   [op = *this, width = x.size(1), is_double](const tg::Block& block) {
                       is_double ? op.blend<double>(block, width) : op.blend<float>(block, width);
                   });
        return y;
    }

    /// The op is linear, so its rule is its transpose. Written as an op, the rule has derivatives too.
    void backward(tg::BackwardStep& step) const { step.give(0, tg::run_op(Smooth{side, !transposed}, step.dy())); }

    tg::Attributes attributes() const { return {{"side", side}, {"transposed", std::int64_t{transposed}}}; }

    static tg::Samples samples() {
        return {{[](const tg::Tensors& x) { return tg::run_op(Smooth{0.3}, x[0]); },
                 {tg::randn({3, 2}, tg::DType::Float64)}},
                {[](const tg::Tensors& x) { return tg::run_op(Smooth{}, x[0]); },
                 {tg::randn({2, 9}, tg::DType::Float64)}}};
    }

    /// The share of column `from` in column `to`. At an end, the one neighbour also stands in for its mirror image.
    double weight(std::int64_t to, std::int64_t from, std::int64_t width) const {
        if (from == to) return 1 - 2 * side;
        return to == 0 || to == width - 1 ? 2 * side : side;
    }

    template <class T>
    void blend(const tg::Block& block, std::int64_t width) const {
        for (auto row = block.ranges[0].begin; row < block.ranges[0].end; ++row) {
            for (auto i = block.ranges[1].begin; i < block.ranges[1].end; ++i) {
                double total = 0;
                for (auto j = std::max<std::int64_t>(i - 1, 0); j <= std::min(i + 1, width - 1); ++j) {
                    total +=
                        (transposed ? weight(j, i, width) : weight(i, j, width)) * block.views[0].at<T>(row, j);
                }
                block.views[1].at<T>(row, i) = static_cast<T>(total);
            }
        }
    }
};

inline tg::Tensor smooth(const tg::Tensor& x, double side = 0.25) { return tg::run_op(Smooth{side}, x); }

}  // namespace examples
