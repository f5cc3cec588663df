// Pooling by its definition: list each window's positions, then reduce them one by one in float64.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/ops/pool/pool.hpp"

namespace tilegrad::testing {

struct NaiveWindow {
    std::vector<std::int64_t> positions;  ///< In row-major order.
    double divisor = 1;
};

/// The windows of one plane, built up axis by axis.
struct NaiveWindows {
    Shape shape;
    std::vector<NaiveWindow> windows = {{{0}, 1}};

    void add_axis(const std::vector<NaiveWindow>& along, std::int64_t length) {
        std::vector<NaiveWindow> product;
        for (const NaiveWindow& outer : windows) {
            for (const NaiveWindow& inner : along) {
                NaiveWindow& both = product.emplace_back(NaiveWindow{{}, outer.divisor * inner.divisor});
                for (const auto row : outer.positions) {
                    for (const auto column : inner.positions) both.positions.push_back(row * length + column);
                }
            }
        }
        windows = product;
        shape.push_back(std::ssize(along));
    }
    bool all_hold_data() const {
        return !windows.empty() && std::ranges::none_of(windows, [](auto& one) { return one.positions.empty(); });
    }
};

inline std::int64_t value_at(const Ints& values, std::size_t axis, std::int64_t fallback) {
    return values.empty() ? fallback : values[axis % values.size()];
}

inline NaiveWindows naive_sliding(const Shape& input, const PoolOptions& options) {
    NaiveWindows result{{input[0], input[1]}};
    const std::size_t rank = input.size() - 2;
    for (std::size_t axis = 0; axis < rank; ++axis) {
        const std::int64_t length = input[axis + 2];
        const std::int64_t kernel = value_at(options.kernel, axis, 1);
        const std::int64_t stride = value_at(options.stride, axis, kernel);
        const std::int64_t dilation = value_at(options.dilation, axis, 1);
        const std::int64_t reach = (kernel - 1) * dilation;
        std::int64_t before = value_at(options.padding, axis, 0);
        std::int64_t after = value_at(options.padding, axis + rank, 0);
        if (options.auto_pad == AutoPad::SameUpper || options.auto_pad == AutoPad::SameLower) {
            const std::int64_t total =
                std::max<std::int64_t>((length - 1) / stride * stride + reach + 1 - length, 0);
            before = options.auto_pad == AutoPad::SameUpper ? total / 2 : (total + 1) / 2;
            after = total - before;
        }
        const bool ceil_mode = options.ceil_mode && options.auto_pad == AutoPad::NotSet;
        std::vector<NaiveWindow> along;
        for (auto start = -before; start + reach < length + after + (ceil_mode ? stride - 1 : 0); start += stride) {
            NaiveWindow& window = along.emplace_back(NaiveWindow{{}, 0});
            for (std::int64_t at = start; at <= start + reach; at += dilation) {
                const bool is_data = at >= 0 && at < length;
                if (is_data) window.positions.push_back(at);
                if (is_data || (options.count_include_pad && at < length + after)) ++window.divisor;
            }
        }
        if (ceil_mode && !along.empty() && (std::ssize(along) - 1) * stride - before >= length) along.pop_back();
        result.add_axis(along, length);
    }
    for (NaiveWindow& window : result.windows) {
        if (options.divisor_override) window.divisor = static_cast<double>(*options.divisor_override);
    }
    return result;
}

inline NaiveWindows naive_adaptive(const Shape& input, const Ints& size) {
    NaiveWindows result{{input[0], input[1]}};
    for (std::size_t axis = 0; axis + 2 < input.size(); ++axis) {
        const std::int64_t length = input[axis + 2];
        const std::int64_t count = value_at(size, axis, 1);
        std::vector<NaiveWindow> along(count);
        for (std::int64_t i = 0; i < count; ++i) {
            for (auto at = i * length / count; at * count < (i + 1) * length; ++at)
                along[i].positions.push_back(at);
            along[i].divisor = static_cast<double>(along[i].positions.size());
        }
        result.add_axis(along, length);
    }
    return result;
}

enum class Reduce { Mean, Max, Norm };

struct NaiveResult {
    Tensor y;
    Tensor dx;
    Tensor indices;
};

/// The result, the gradient for `dy`, and for maxima their positions. `p` is the power of a norm.
inline NaiveResult naive_pool(Reduce reduce, const NaiveWindows& plan, const Tensor& input, const Tensor& upstream,
                              double p = 2) {
    const std::vector<double> x = input.to_vector<double>();
    const std::vector<double> dy = upstream.to_vector<double>();
    const std::int64_t plane_size = input.numel() / (input.size(0) * input.size(1));
    std::vector<double> y;
    std::vector<double> dx(x.size());
    std::vector<std::int64_t> indices;
    for (std::int64_t plane = 0; plane < input.numel(); plane += plane_size) {
        for (const NaiveWindow& window : plan.windows) {
            const double gradient = dy[y.size()];
            double result = reduce == Reduce::Max ? -INFINITY : 0;
            std::int64_t winner = window.positions.empty() ? -1 : window.positions[0];
            for (const auto at : window.positions) {
                const double value = x[plane + at];
                if (reduce == Reduce::Mean) result += value / window.divisor;
                if (reduce == Reduce::Norm) result += std::pow(std::abs(value), p);
                if (reduce == Reduce::Max && (value > result || std::isnan(value))) {
                    result = value;
                    winner = at;
                }
            }
            if (reduce == Reduce::Norm) result = std::pow(result, 1 / p);
            for (const auto at : window.positions) {
                const double value = x[plane + at];
                if (reduce == Reduce::Mean) dx[plane + at] += gradient / window.divisor;
                if (reduce == Reduce::Max && at == winner) dx[plane + at] += gradient;
                if (reduce == Reduce::Norm && value != 0) {
                    dx[plane + at] += gradient * std::copysign(std::pow(std::abs(value) / result, p - 1), value);
                }
            }
            y.push_back(result);
            indices.push_back(winner);
        }
    }
    return {from_vector(y, plan.shape), from_vector(dx, input.shape()), from_vector(indices, plan.shape)};
}

}  // namespace tilegrad::testing
