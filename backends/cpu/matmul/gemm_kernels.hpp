// The inner loops of gemm.cpp. Steps count elements.
#pragma once

#include "tilegrad/backends/cpu/matmul/product.hpp"

namespace tilegrad::detail {

/// Runs of memory that are needed soon. A kernel fetches them line by line as it computes.
struct Upcoming {
    const std::byte* run = nullptr;
    std::int64_t runs = 0;
    std::int64_t run_bytes = 0;
    std::int64_t step_bytes = 0;
};

/// Every dot product of a few contiguous vectors with many others.
struct DotProducts {
    std::int64_t depth;
    const void* few;  ///< Without gaps.
    std::int64_t few_count;
    const void* many;
    DType many_dtype;
    std::int64_t many_count;
    std::int64_t many_step;
    void* results;  ///< Added to.
    std::int64_t result_few_step;
    std::int64_t result_many_step;
};

/// `depth` rows of B, and where their panels go.
struct Packing {
    const void* source;
    DType dtype;
    std::int64_t depth_step;  ///< This or the next is 1.
    std::int64_t column_step;
    std::int64_t depth;  ///< Whole vectors, unless `column_step` is 1.
    std::int64_t panels;
    void* target;
    std::int64_t panel_step;
};

struct GemmKernels {
    struct ForDType {
        /// As the product kernel, for `product_rows` rows and whole panels of a packed B. A is contiguous along the
        /// depth, or comes from `interleave_rows`.
        void (*multiply_strip)(const Product& strip, const Upcoming& upcoming);
        void (*pack_panels)(const Packing& packing);
        /// Turns rows that lie side by side, `step` apart along the depth, into (strip, depth, row).
        void (*interleave_rows)(const void* source, std::int64_t step, std::int64_t strips, std::int64_t depth,
                                void* target);
        void (*add_dot_products)(const DotProducts& dots);
    };
    ForDType float32;
    ForDType float64;
};

}  // namespace tilegrad::detail
