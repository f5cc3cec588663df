// The op that docs/custom-ops.md builds, step by step. Keep the two alike.
#pragma once

#include <tilegrad/extend.hpp>
#include <tilegrad/tilegrad.hpp>
#include <tilegrad/xtensor.hpp>

namespace examples {
namespace tg = tilegrad;

// Step 1: the op, composed of existing ops.

/// Blends each element of a matrix with its left and right neighbours. The rows are mirrored at their ends.
inline tg::Tensor smooth_composed(const tg::Tensor& x, double side) {
    const std::int64_t width = x.size(1);
    const tg::Tensor padded = tg::pad(x, {1, 1}, tg::PadMode::Reflect);
    const tg::Tensor left = tg::slice(padded, 1, 0, width);
    const tg::Tensor right = tg::slice(padded, 1, 2, width + 2);
    return (1 - 2 * side) * x + side * (left + right);
}

// Step 3: its gradient, composed of existing ops.

inline tg::Tensor smooth_grad_composed(const tg::Tensor& dy, double side) {
    const std::int64_t last = dy.size(1) - 1;
    // What each output passes to a neighbour. The two end columns pass twice as much.
    const tg::Tensor share = side * tg::concat({2 * tg::slice(dy, 1, 0, 1), tg::slice(dy, 1, 1, last),
                                                2 * tg::slice(dy, 1, last, last + 1)},
                                               1);
    // Padding one end and cropping the other shifts the shares by a column.
    return (1 - 2 * side) * dy + tg::pad(share, {1, -1}) + tg::pad(share, {-1, 1});
}

// Step 4: a kernel for the CPU.

/// Runs a kernel that computes each output element from the same input element and its two neighbours.
inline tg::Tensor launch_on_rows(std::string_view name, const tg::Tensor& in, const tg::Kernel& kernel,
                                 const tg::GpuKernel& gpu = {}) {
    const bool dtype_fits = in.dtype() == tg::DType::Float32 || in.dtype() == tg::DType::Float64;
    if (!dtype_fits || in.rank() != 2 || in.size(1) < 2) {
        throw tg::Error(std::string(name) + ": expected a float32 or float64 matrix with at least two columns");
    }
    tg::Tensor out = tg::empty(in.shape(), in.dtype());
    const tg::Box with_halo = {tg::Reach::along(0), tg::Reach::window(1, 1, -1, 3)};
    tg::launch({.name = name,
                .space = {{in.size(0)}, {in.size(1)}},
                .operands = {tg::reads(in, with_halo), tg::writes(out)},
                .gpu = gpu},
               kernel);
    return out;
}

template <class T>
void smooth_block(const tg::Block& block, std::int64_t last, T side) {
    const tg::View& x = block.views[0];
    const tg::View& y = block.views[1];
    for (auto row = block.ranges[0].begin; row < block.ranges[0].end; ++row) {
        for (auto i = block.ranges[1].begin; i < block.ranges[1].end; ++i) {
            const T left = x.at<T>(row, i == 0 ? 1 : i - 1);
            const T right = x.at<T>(row, i == last ? last - 1 : i + 1);
            y.at<T>(row, i) = (1 - 2 * side) * x.at<T>(row, i) + side * (left + right);
        }
    }
}

inline tg::Kernel smooth_kernel(const tg::Tensor& x, double side) {
    return [last = x.size(-1) - 1, side](const tg::Block& block) {
        if (block.views[0].dtype == tg::DType::Float64) return smooth_block(block, last, side);
        smooth_block(block, last, static_cast<float>(side));
    };
}

// Step 5: a backward kernel.

template <class T>
void smooth_grad_block(const tg::Block& block, std::int64_t last, T side) {
    const tg::View& dy = block.views[0];
    const tg::View& dx = block.views[1];
    for (auto row = block.ranges[0].begin; row < block.ranges[0].end; ++row) {
        for (auto i = block.ranges[1].begin; i < block.ranges[1].end; ++i) {
            T sum = (1 - 2 * side) * dy.at<T>(row, i);
            if (i > 0) sum += (i == 1 ? 2 : 1) * side * dy.at<T>(row, i - 1);
            if (i < last) sum += (i == last - 1 ? 2 : 1) * side * dy.at<T>(row, i + 1);
            dx.at<T>(row, i) = sum;
        }
    }
}

inline tg::Kernel smooth_grad_kernel(const tg::Tensor& dy, double side) {
    return [last = dy.size(-1) - 1, side](const tg::Block& block) {
        if (block.views[0].dtype == tg::DType::Float64) return smooth_grad_block(block, last, side);
        smooth_grad_block(block, last, static_cast<float>(side));
    };
}

// Step 6: both kernels for a GPU.

inline tg::Tensor smooth_forward(const tg::Tensor& x, double side) {
    constexpr std::string_view body = R"(
        if (THREAD_INDEX >= count) return;
        const Index row = THREAD_INDEX / space[1], i = THREAD_INDEX % space[1], last = space[1] - 1;
        const Index step = x_strides[1], here = row * x_strides[0] + i * step;
        const T left = LOAD(x, i == 0 ? here + step : here - step);
        const T right = LOAD(x, i == last ? here - step : here + step);
        STORE(y, THREAD_INDEX, (1 - 2 * side) * LOAD(x, here) + side * (left + right));)";
    return launch_on_rows("smooth", x, smooth_kernel(x, side),
                          {.body = body, .operands = {"x", "y"}, .numbers = {{"side", side}}});
}

inline tg::Tensor smooth_backward(const tg::Tensor& dy, double side) {
    constexpr std::string_view body = R"(
        if (THREAD_INDEX >= count) return;
        const Index row = THREAD_INDEX / space[1], i = THREAD_INDEX % space[1], last = space[1] - 1;
        const Index step = dy_strides[1], here = row * dy_strides[0] + i * step;
        T sum = (1 - 2 * side) * LOAD(dy, here);
        if (i > 0) sum += (i == 1 ? 2 : 1) * side * LOAD(dy, here - step);
        if (i < last) sum += (i == last - 1 ? 2 : 1) * side * LOAD(dy, here + step);
        STORE(dx, THREAD_INDEX, sum);)";
    return launch_on_rows("smooth_grad", dy, smooth_grad_kernel(dy, side),
                          {.body = body, .operands = {"dy", "dx"}, .numbers = {{"side", side}}});
}

// Step 7: the finished op.

struct Smooth {
    static constexpr std::string_view name = "smooth";
    static constexpr tg::Saves saves = tg::save::nothing;
    double side = 0.25;
    bool transposed = false;  // Runs the backward kernel.

    tg::Tensor forward(const tg::Tensor& x) const {
        return transposed ? smooth_backward(x, side) : smooth_forward(x, side);
    }
    void backward(tg::BackwardStep& step) const { step.give(0, tg::run_op(Smooth{side, !transposed}, step.dy())); }

    tg::Attributes attributes() const { return {{"side", side}, {"transposed", std::int64_t{transposed}}}; }

    static tg::Samples samples() {
        const auto call = [](const tg::Tensors& x) { return tg::run_op(Smooth{0.3}, x[0]); };
        return {{call, {tg::randn({3, 2}, tg::DType::Float64)}}, {call, {tg::randn({2, 9}, tg::DType::Float64)}}};
    }
};

inline tg::Tensor smooth(const tg::Tensor& x, double side = 0.25) { return tg::run_op(Smooth{side}, x); }

// The forward kernel once more, in xtensor and for float32 only.

inline tg::Tensor smooth_with_xtensor(const tg::Tensor& input, float side) {
    return launch_on_rows("smooth", input, [last = input.size(-1) - 1, side](const tg::Block& block) {
        const auto x = tg::as_xtensor<float>(block.views[0]);
        auto y = tg::as_mutable_xtensor<float>(block.views[1]);
        const auto column = [&](std::int64_t i) { return xt::view(x, xt::all(), i - block.views[0].origin[1]); };
        for (auto i = block.ranges[1].begin; i < block.ranges[1].end; ++i) {
            xt::view(y, xt::all(), i - block.views[1].origin[1]) =
                (1 - 2 * side) * column(i) +
                side * (column(i == 0 ? 1 : i - 1) + column(i == last ? last - 1 : i + 1));
        }
    });
}

}  // namespace examples
