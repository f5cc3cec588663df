#pragma once

#include <limits>

#include "tilegrad/framework/dtype.hpp"

namespace tilegrad::detail {

/// What a floating dtype can hold.
struct Format {
    double epsilon;   ///< The gap between 1 and the next number.
    double smallest;  ///< The smallest subnormal.
    double largest;
};

constexpr Format format_of(DType dtype) {
    switch (dtype) {
        case DType::Float16: return {0x1p-10, 0x1p-24, 65504};
        case DType::BFloat16: return {0x1p-7, 0x1p-133, 0x1.FEp127};
        case DType::Float32: return {0x1p-23, 0x1p-149, std::numeric_limits<float>::max()};
        default: return {0x1p-52, std::numeric_limits<double>::min(), std::numeric_limits<double>::max()};
    }
}

}  // namespace tilegrad::detail
