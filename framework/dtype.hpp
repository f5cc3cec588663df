#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

#include "tilegrad/framework/half.hpp"

namespace tilegrad {

/// The type of a tensor's elements.
enum class DType { Bool, UInt8, Int8, Int32, Int64, Float16, BFloat16, Float32, Float64 };

/// The size of one element in bytes.
constexpr std::size_t size_of(DType dtype) {
    constexpr unsigned char sizes[] = {1, 1, 1, 4, 8, 2, 2, 4, 8};
    return sizes[static_cast<int>(dtype)];
}

/// Whether `dtype` is a floating-point type. Only those can have gradients.
constexpr bool is_floating(DType dtype) { return dtype >= DType::Float16; }

/// The dtype of a result that combines `a` and `b`, like PyTorch's `promote_types`.
DType promote(DType a, DType b);

/// The name in lower case, as in "float32".
std::string_view to_string(DType dtype);
/// Writes `to_string(dtype)`.
std::ostream& operator<<(std::ostream& out, DType dtype);

namespace detail {

template <class T>
consteval DType find_dtype() {
    constexpr bool signed_integer = std::is_integral_v<T> && std::is_signed_v<T>;
    if constexpr (std::is_same_v<T, bool>)
        return DType::Bool;
    else if constexpr (std::is_same_v<T, std::uint8_t>)
        return DType::UInt8;
    else if constexpr (signed_integer && sizeof(T) == 1)
        return DType::Int8;
    else if constexpr (signed_integer && sizeof(T) == 4)
        return DType::Int32;
    else if constexpr (signed_integer && sizeof(T) == 8)
        return DType::Int64;
    else if constexpr (std::is_same_v<T, Float16>)
        return DType::Float16;
    else if constexpr (std::is_same_v<T, BFloat16>)
        return DType::BFloat16;
    else if constexpr (std::is_same_v<T, float>)
        return DType::Float32;
    else {
        static_assert(std::is_same_v<T, double>,
                      "tensors hold bool, uint8_t, int8_t, int32_t, int64_t, "
                      "Float16, BFloat16, float or double");
        return DType::Float64;
    }
}

/// The dtype that arithmetic on `dtype` is done in: float32, float64 or int64.
constexpr DType compute_dtype(DType dtype) {
    if (!is_floating(dtype)) return DType::Int64;
    return dtype == DType::Float64 ? DType::Float64 : DType::Float32;
}

/// The dtype of a result that has fractions: `dtype` if it is floating, else float32.
constexpr DType floating_dtype(DType dtype) { return is_floating(dtype) ? dtype : DType::Float32; }

/// Calls `visitor.template operator()<T>()` with the C++ type of `dtype`.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, const Visitor& visitor) {
    switch (dtype) {
        case DType::Bool: return visitor.template operator()<bool>();
        case DType::UInt8: return visitor.template operator()<std::uint8_t>();
        case DType::Int8: return visitor.template operator()<std::int8_t>();
        case DType::Int32: return visitor.template operator()<std::int32_t>();
        case DType::Int64: return visitor.template operator()<std::int64_t>();
        case DType::Float16: return visitor.template operator()<Float16>();
        case DType::BFloat16: return visitor.template operator()<BFloat16>();
        case DType::Float32: return visitor.template operator()<float>();
        case DType::Float64: break;
    }
    return visitor.template operator()<double>();
}

}  // namespace detail

/// The dtype whose elements are of the C++ type `T`.
template <class T>
inline constexpr DType dtype_of = detail::find_dtype<std::remove_cv_t<T>>();

/// A scalar argument, like libtorch's `Scalar`. Any C++ number converts to it. It remembers whether that was an
/// integer, so that `labels + 1` keeps an integer dtype.
class Number {
public:
    template <class T>
        requires std::is_arithmetic_v<T>
    constexpr Number(T value)
        : real_(static_cast<double>(value)),
          integer_(std::is_integral_v<T> ? static_cast<std::int64_t>(value) : 0),
          is_integer_(std::is_integral_v<T>) {}

    /// Whether it was made from an integer type.
    constexpr bool is_integer() const { return is_integer_; }
    /// The value as a double. An integer beyond 2^53 is rounded.
    constexpr double real() const { return real_; }
    /// The exact value, if `is_integer()`.
    constexpr std::int64_t integer() const { return integer_; }

private:
    double real_;
    std::int64_t integer_;
    bool is_integer_;
};

}  // namespace tilegrad
