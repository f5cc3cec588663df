// A new op with an option, an xtensor kernel on tiles, a backward rule and samples.
#pragma once

#include <algorithm>
#include <tilegrad/extend.hpp>
#include <tilegrad/tilegrad.hpp>
#include <tilegrad/xtensor.hpp>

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

    template <class T>
    void blend(const tg::Block& block, std::int64_t width) const {
        const auto x = tg::as_xtensor<T>(block.views[0]);
        auto y = tg::as_mutable_xtensor<T>(block.views[1]);
        // A box counts its columns from its own start.
        const auto columns = [](auto& matrix, const tg::View& box, std::int64_t begin, std::int64_t end) {
            return xt::view(matrix, xt::all(), xt::range(begin - box.origin[1], end - box.origin[1]));
        };
        const auto [begin, end] = block.ranges[1];
        xt::noalias(y) = static_cast<T>(1 - 2 * side) * columns(x, block.views[0], begin, end);
        for (const std::int64_t step : {-1, 1}) {
            // The columns that have this neighbour.
            const std::int64_t first = std::max(begin, -step);
            const std::int64_t last = std::min(end, width - step);
            if (first >= last) continue;
            // At an end of the row, the one neighbour also stands in for its mirror image.
            const auto receiver = xt::arange(first, last) + (transposed ? step : 0);
            const auto share = xt::where(receiver > 0 && receiver < width - 1, side, 2 * side);
            auto target = columns(y, block.views[1], first, last);
            xt::noalias(target) += xt::cast<T>(share) * columns(x, block.views[0], first + step, last + step);
        }
    }
};

inline tg::Tensor smooth(const tg::Tensor& x, double side = 0.25) { return tg::run_op(Smooth{side}, x); }

}  // namespace examples
