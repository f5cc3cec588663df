// Resizing as the textbook has it: one dense matrix per axis, in double. It shares no code with the library.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <vector>

#include "support/testing.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tilegrad::testing {

/// By output, then by input.
using Matrix = std::vector<std::vector<double>>;
using Curve = std::function<double(double)>;

inline double triangle(double d) { return std::max(1 - std::abs(d), 0.0); }

inline Curve keys_cubic(double a) {
    return [a](double d) {
        d = std::abs(d);
        if (d <= 1) return (a + 2) * d * d * d - (a + 3) * d * d + 1;
        return d < 2 ? a * d * d * d - 5 * a * d * d + 8 * a * d - 4 * a : 0;
    };
}

inline double lanczos3(double d) {
    const double angle = std::numbers::pi * d;
    if (d == 0) return 1;
    return std::abs(d) < 3 ? 3 * std::sin(angle) * std::sin(angle / 3) / (angle * angle) : 0;
}

inline Curve half_pixel(double step) {
    return [step](double i) { return (i + 0.5) * step - 0.5; };
}

inline Curve from_corner(double step) {
    return [step](double i) { return i * step; };
}

enum class Edge { Repeat, Drop };

/// `filter`, made `stretch` times as wide and centred on `source(output)`.
inline Matrix filter_matrix(std::int64_t in, std::int64_t out, const Curve& source, const Curve& filter,
                            double stretch = 1, Edge edge = Edge::Repeat) {
    const auto margin = edge == Edge::Drop ? 0 : static_cast<std::int64_t>(4 * stretch) + 4;
    Matrix matrix(out, std::vector<double>(in));
    for (std::int64_t i = 0; i < out; ++i) {
        const double centre = source(static_cast<double>(i));
        double total = 0;
        for (std::int64_t j = -margin; j < in + margin; ++j) {
            const double weight = filter((static_cast<double>(j) - centre) / stretch);
            matrix[i][std::clamp<std::int64_t>(j, 0, in - 1)] += weight;
            total += weight;
        }
        for (double& weight : matrix[i]) weight /= total;
    }
    return matrix;
}

/// Output i is input `source(i)`, rounded down.
inline Matrix picking_matrix(std::int64_t in, std::int64_t out, const Curve& source) {
    Matrix matrix(out, std::vector<double>(in));
    for (std::int64_t i = 0; i < out; ++i) {
        matrix[i][std::clamp<std::int64_t>(std::llround(std::floor(source(static_cast<double>(i)))), 0, in - 1)] =
            1;
    }
    return matrix;
}

/// Output i is the mean of the inputs that its cell overlaps.
inline Matrix area_matrix(std::int64_t in, std::int64_t out) {
    Matrix matrix(out, std::vector<double>(in));
    for (std::int64_t i = 0; i < out; ++i) {
        for (std::int64_t j = 0; j < in; ++j)
            matrix[i][j] = (j + 1) * out > i * in && j * out < (i + 1) * in ? 1 : 0;
        const auto count = static_cast<double>(std::ranges::count(matrix[i], 1.0));
        for (double& weight : matrix[i]) weight /= count;
    }
    return matrix;
}

inline Matrix transposed(const Matrix& matrix) {
    Matrix result(matrix[0].size(), std::vector<double>(matrix.size()));
    for (std::size_t i = 0; i < matrix.size(); ++i) {
        for (std::size_t j = 0; j < result.size(); ++j) result[j][i] = matrix[i][j];
    }
    return result;
}

/// `matrix` applied along one axis of `x`, as float64.
inline Tensor along(const Tensor& x, int axis, const Matrix& matrix) {
    Shape shape = x.shape();
    const std::int64_t in = shape[axis];
    const std::int64_t out = shape[axis] = std::ssize(matrix);
    std::int64_t inner = 1;
    for (int later = axis + 1; later < x.rank(); ++later) inner *= shape[later];
    const std::int64_t outer = x.numel() / (in * inner);
    const auto source = x.to_vector<double>();
    std::vector<double> result(outer * out * inner);
    for (std::int64_t i = 0; i < out; ++i) {
        for (std::int64_t j = 0; j < in; ++j) {
            const double weight = matrix[i][j];
            for (std::int64_t line = 0; weight != 0 && line < outer; ++line) {
                for (std::int64_t k = 0; k < inner; ++k) {
                    result[(line * out + i) * inner + k] += weight * source[(line * in + j) * inner + k];
                }
            }
        }
    }
    return from_vector(result, shape);
}

/// One matrix for each of the last axes.
inline Tensor along_last(Tensor x, const std::vector<Matrix>& matrices) {
    int axis = x.rank() - static_cast<int>(matrices.size());
    for (const Matrix& matrix : matrices) x = along(x, axis++, matrix);
    return x;
}

/// The gradient of `function` at `x`, for the upstream gradient `dy`.
inline Tensor pull_back(const std::function<Tensor(const Tensor&)>& function, const Tensor& x, const Tensor& dy) {
    Tensor leaf = x.detach();
    leaf.set_requires_grad();
    Tape tape;
    return tape.gradient(function(leaf), {leaf}, dy)[0];
}

/// A (1, 1, length) tensor.
inline Tensor line(const std::vector<double>& values, DType dtype = DType::Float32) {
    return from_vector(values, {1, 1, std::ssize(values)}).to(dtype);
}

/// Random bytes over the whole range.
inline Tensor random_bytes(const Shape& shape) { return (rand(shape) * 256).to(DType::UInt8); }

}  // namespace tilegrad::testing
