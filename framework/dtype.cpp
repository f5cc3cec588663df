#include "tilegrad/framework/dtype.hpp"

#include <algorithm>
#include <ostream>

namespace tilegrad {

DType promote(DType a, DType b) {
    const auto [narrow, wide] = std::minmax(a, b);
    // Neither of these pairs holds the other. PyTorch gives int16 for the first, which we do not have.
    if (narrow == DType::UInt8 && wide == DType::Int8) return DType::Int32;
    if (narrow == DType::Float16 && wide == DType::BFloat16) return DType::Float32;
    return wide;
}

std::string_view to_string(DType dtype) {
    constexpr std::string_view names[] = {"bool",    "uint8",    "int8",    "int32",  "int64",
                                          "float16", "bfloat16", "float32", "float64"};
    return names[static_cast<int>(dtype)];
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

}  // namespace tilegrad
