#pragma once

#include "tilegrad/framework/device/block.hpp"
#include "tilegrad/framework/primitives/sample.hpp"

namespace tilegrad::detail {

/// They run a block of the space (N, P, C). Its views are the two of the source, the table, the picks, and the
/// gradient of the points. With `by_channels`, the table and the picks are contiguous along C, and vectors go along
/// it.
struct SampleKernels {
    using Run = void (*)(const Block& block, const primitive::Sample& sample, bool by_channels);

    Run float32;
    Run float64;
};

}  // namespace tilegrad::detail
