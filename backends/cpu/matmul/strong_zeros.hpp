// Products in which a zero wins against infinity and NaN. Kernels test their operands, and take this slower way if
// they must.
#pragma once

#include "tilegrad/backends/cpu/matmul/product.hpp"
#include "tilegrad/framework/device/block.hpp"
#include "tilegrad/framework/primitives/strong_zeros.hpp"

namespace tilegrad::detail {

struct Plane;

/// The sum of the magnitudes in a box of float32 or float64. It is finite only if all of them are.
double magnitude_sum(const View& box);
/// Likewise. A plane may hold 16-bit floats too.
double magnitude_sum(const Plane& plane, std::int64_t rows, std::int64_t columns);
/// As the product kernel for float32 or float64, and slower. B must not come in panels.
void run_with_strong_zeros(const Product& product, DType dtype, StrongZeros zeros);

struct StrongZeroKernels {
    struct ForDType {
        double (*magnitude_sum)(const void* rows, std::int64_t row_count, std::int64_t step, std::int64_t columns);
        void (*multiply)(const Product& product, StrongZeros zeros);
    };
    ForDType float32;
    ForDType float64;
};

}  // namespace tilegrad::detail
