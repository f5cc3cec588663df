// How the CPU runs each primitive: it states the work, and launches a kernel on the tiles.
#pragma once

#include "tilegrad/framework/primitives/call.hpp"

namespace tilegrad::detail {

void run_on_tiles(const Call& call, const primitive::Map& map);
void run_on_tiles(const Call& call, const primitive::Copy& copy);
void run_on_tiles(const Call& call, const primitive::Fill& fill);
void run_on_tiles(const Call& call, const primitive::Reduce& reduce);
void run_on_tiles(const Call& call, const primitive::Lines& lines);
void run_on_tiles(const Call& call, const primitive::Normalize& normalize);
void run_on_tiles(const Call& call, const primitive::Index& index);
void run_on_tiles(const Call& call, const primitive::Matmul& matmul);
void run_on_tiles(const Call& call, const primitive::Attention& attention);
void run_on_tiles(const Call& call, const primitive::Conv& conv);
void run_on_tiles(const Call& call, const primitive::Pool& pool);
void run_on_tiles(const Call& call, const primitive::Resample& resample);
void run_on_tiles(const Call& call, const primitive::Sample& sample);
void run_on_tiles(const Call& call, const primitive::Update& update);
void run_on_tiles(const Call& call, const primitive::Check& check);
void run_on_tiles(const Call& call, const primitive::Host& host);

// The primitives that have limits.
bool fits_tiles(const Call& call, const primitive::Lines& lines);
bool fits_tiles(const Call& call, const primitive::Attention& attention);
bool fits_tiles(const Call& call, const primitive::Pool& pool);

// Matrices without leading axes, on this thread. The cost is in copies of one float.
double matmul_cost(const Call& call);
void multiply_at_once(const Call& call, const primitive::Matmul& matmul);

// Likewise, the rows of a contiguous matrix added up, as for the gradient of a bias. The cost is that of one term.
inline constexpr double sum_cost = 0.5;
bool sums_rows(const Call& call, const primitive::Reduce& reduce);
void sum_rows_at_once(const Call& call, const primitive::Reduce& reduce);

}  // namespace tilegrad::detail
