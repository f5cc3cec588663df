// How a GPU runs each primitive, and the pieces that several of them are built from.
#pragma once

#include "tilegrad/backends/gpu/runtime/launch.hpp"
#include "tilegrad/framework/primitives/call.hpp"

namespace tilegrad::detail::gpu {

void run_on_gpu(const Task& task, const Call& call, const primitive::Map& map);
void run_on_gpu(const Task& task, const Call& call, const primitive::Copy& copy);
void run_on_gpu(const Task& task, const Call& call, const primitive::Fill& fill);
void run_on_gpu(const Task& task, const Call& call, const primitive::Reduce& reduce);
void run_on_gpu(const Task& task, const Call& call, const primitive::Lines& lines);
void run_on_gpu(const Task& task, const Call& call, const primitive::Normalize& normalize);
void run_on_gpu(const Task& task, const Call& call, const primitive::Index& index);
void run_on_gpu(const Task& task, const Call& call, const primitive::Matmul& matmul);
void run_on_gpu(const Task& task, const Call& call, const primitive::Attention& attention);
void run_on_gpu(const Task& task, const Call& call, const primitive::Conv& conv);
void run_on_gpu(const Task& task, const Call& call, const primitive::Pool& pool);
void run_on_gpu(const Task& task, const Call& call, const primitive::Resample& resample);
void run_on_gpu(const Task& task, const Call& call, const primitive::Update& update);
void run_on_gpu(const Task& task, const Call& call, const primitive::Check& check);
void run_on_gpu(const Task& task, const Call& call, const primitive::Host& host);

bool fills_in_float64(const primitive::Fill& fill);

/// total += part, which broadcasts to it.
void add_to(const Task& task, const Tensor& total, const Tensor& part);

/// How `sum_lines` treats its terms and totals.
struct Summing {
    bool squares = false;
    double scale = 1;    ///< A factor of each term.
    double divisor = 1;  ///< Of each total.
};
/// Sums a contiguous `x` (outer, length, inner) along axis 1 into a contiguous `totals`.
void sum_lines(const Task& task, const Tensor& x, const Tensor& totals, const Summing& summing = {});

/// Lines in stable order, each as (lines, length): keys whose unsigned order is the wanted one, and positions.
struct SortedLines {
    Tensor keys;
    Tensor positions;
};
/// Of `x` (outer, length, inner), which is not empty, along axis 1.
SortedLines sort_lines(const Task& task, const Tensor& x, bool descending);

/// c = a b + bias, with any strides. The leading axes of the others broadcast to those of `c`. The bias is
/// (..., 1, n), or an undefined tensor.
void multiply(const Task& task, const Tensor& a, const Tensor& b, const Tensor& c, const Tensor& bias = {},
              StrongZeros zeros = {});
/// `x` with its last two axes swapped.
Tensor transposed(const Tensor& x);

}  // namespace tilegrad::detail::gpu
