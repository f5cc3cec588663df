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
void run_on_tiles(const Call& call, const primitive::Update& update);
void run_on_tiles(const Call& call, const primitive::Host& host);

// The primitives that have limits.
bool fits_tiles(const Call& call, const primitive::Lines& lines);
bool fits_tiles(const Call& call, const primitive::Attention& attention);
bool fits_tiles(const Call& call, const primitive::Pool& pool);

// Matrices without leading axes, on this thread. The cost is in copies of one float.
double matmul_cost(const Call& call);
void multiply_at_once(const Call& call, const primitive::Matmul& matmul);

}  // namespace tilegrad::detail
