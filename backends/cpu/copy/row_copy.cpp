// Conversion between any two dtypes.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "tilegrad/backends/cpu/copy/copy_kernels.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/host_copy.hpp"

namespace tilegrad::detail {
namespace {

template <class To, class From>
To convert(From value) {
    if constexpr (std::is_same_v<To, From>) {
        return value;
    } else if constexpr (std::is_class_v<From>) {
        return convert<To>(static_cast<float>(value));
    } else if constexpr (std::is_class_v<To>) {
        return To(static_cast<float>(value));
    } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
        using Limits = std::numeric_limits<To>;
        if (value >= static_cast<From>(Limits::max())) return Limits::max();
        if (value <= static_cast<From>(Limits::min())) return Limits::min();
        return std::isnan(value) ? To{0} : static_cast<To>(value);
    } else {
        return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here
    }
}

template <class From, class To>
void convert_run(const From* from, To* to, std::int64_t count) {
    constexpr auto is = [](DType source, DType target) {
        return dtype_of<From> == source && dtype_of<To> == target;
    };
    if constexpr (std::is_same_v<From, To>) {
        std::memcpy(to, from, count * sizeof(To));
    } else if constexpr (is(DType::Float16, DType::Float32)) {
        kernels<CopyKernels>().from_float16(from, to, count);
    } else if constexpr (is(DType::Float32, DType::Float16)) {
        kernels<CopyKernels>().to_float16(from, to, count);
    } else if constexpr (is(DType::BFloat16, DType::Float32)) {
        kernels<CopyKernels>().from_bfloat16(from, to, count);
    } else if constexpr (is(DType::Float32, DType::BFloat16)) {
        kernels<CopyKernels>().to_bfloat16(from, to, count);
    } else {
        for (std::int64_t i = 0; i < count; ++i) to[i] = convert<To>(from[i]);
    }
}

template <class From, class To>
void copy_row(const void* source, std::int64_t source_step, void* target, std::int64_t target_step,
              std::int64_t count) {
    const auto* from = static_cast<const From*>(source);
    auto* to = static_cast<To*>(target);
    if (count == 0) return;
    if (source_step == 1 && target_step == 1) return convert_run(from, to, count);
    if (source_step == 0 && target_step == 1) return std::fill(to, to + count, convert<To>(*from));
    if constexpr (std::is_same_v<From, To>) {
        if (source_step == -1 && target_step == 1) return void(std::reverse_copy(from + 1 - count, from + 1, to));
    }
    for (; count > 0; --count, from += source_step, to += target_step) *to = convert<To>(*from);
}

}  // namespace

RowCopy row_copy(DType source, DType target) {
    return visit_dtype(source, [=]<class From>() {
        return visit_dtype(target, []<class To>() -> RowCopy { return copy_row<From, To>; });
    });
}

}  // namespace tilegrad::detail
