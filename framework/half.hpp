// The two 16-bit floating-point types. They are storage formats: arithmetic on them is done in float.
#pragma once

#include <bit>
#include <cstdint>

namespace tilegrad {

/// An IEEE half-precision number. Conversion from float rounds to the nearest value, ties to even.
struct Float16 {
    std::uint16_t bits;  ///< The bit pattern.

    Float16() = default;
    explicit Float16(float value) noexcept : bits(encode(value)) {}

    /// Converts to float, which is exact.
    operator float() const noexcept {
        const std::uint32_t sign = (bits & 0x8000U) << 16U;
        const std::uint32_t magnitude = bits & 0x7FFFU;
        if (magnitude >= 0x7C00U) return std::bit_cast<float>(sign | 0x7F800000U | (magnitude << 13U));
        // The product moves the exponent from bias 15 to bias 127, and normalises a subnormal.
        const float scaled = std::bit_cast<float>(magnitude << 13U) * 0x1p112F;
        return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(scaled));
    }

private:
    static std::uint16_t encode(float value) noexcept {
        const auto word = std::bit_cast<std::uint32_t>(value);
        const std::uint32_t magnitude = word & 0x7FFFFFFFU;
        std::uint32_t code = 0;
        if (magnitude > 0x7F800000U) {
            code = 0x7E00U;
        } else if (magnitude >= std::bit_cast<std::uint32_t>(65520.0F)) {
            code = 0x7C00U;
        } else if (magnitude < std::bit_cast<std::uint32_t>(0x1p-14F)) {
            // Next to 0.5 floats are 2^-24 apart, as our subnormals are, so the sum does the rounding.
            code = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FFU;
        } else {
            code = (magnitude - (112U << 23U) + 0xFFFU + ((magnitude >> 13U) & 1U)) >> 13U;
        }
        return static_cast<std::uint16_t>(((word >> 16U) & 0x8000U) | code);
    }
};

/// A bfloat16 number: the upper 16 bits of a float. Conversion from float rounds to the nearest value, ties to
/// even.
struct BFloat16 {
    std::uint16_t bits;  ///< The bit pattern.

    BFloat16() = default;
    explicit BFloat16(float value) noexcept : bits(encode(value)) {}

    /// Converts to float, which is exact.
    operator float() const noexcept { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

private:
    static std::uint16_t encode(float value) noexcept {
        const auto word = std::bit_cast<std::uint32_t>(value);
        if ((word & 0x7FFFFFFFU) > 0x7F800000U) return 0x7FC0U;
        return static_cast<std::uint16_t>((word + 0x7FFFU + ((word >> 16U) & 1U)) >> 16U);
    }
};

}  // namespace tilegrad
