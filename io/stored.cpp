#include "tilegrad/io/stored.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read and written in the machine's byte order");
using Kind = StoredType::Kind;

DType holding_dtype(StoredType type) {
    switch (type.kind) {
        case Kind::Bool: return DType::Bool;
        case Kind::Unsigned: return type.bytes == 1 ? DType::UInt8 : type.bytes == 2 ? DType::Int32 : DType::Int64;
        case Kind::Signed: return type.bytes == 1 ? DType::Int8 : type.bytes <= 4 ? DType::Int32 : DType::Int64;
        case Kind::Float:
            return type.bytes == 2 ? DType::Float16 : type.bytes == 4 ? DType::Float32 : DType::Float64;
        case Kind::BFloat: break;
    }
    return DType::BFloat16;
}

/// Turns the `count` values of type `From` at `data` into as many of type `To`, last first so that none is lost.
template <class From, class To>
void widen(std::string_view subject, std::byte* data, std::size_t count) {
    for (std::size_t i = count; i-- > 0;) {
        From stored{};
        std::memcpy(&stored, data + i * sizeof(From), sizeof(From));
        require(std::in_range<To>(stored), subject, "the value {} is too large for {}", stored, dtype_of<To>);
        const auto wide = static_cast<To>(stored);
        std::memcpy(data + i * sizeof(To), &wide, sizeof(To));
    }
}

}  // namespace

StoredType stored_type(DType dtype) {
    const Kind kind = dtype == DType::Bool       ? Kind::Bool
                      : dtype == DType::UInt8    ? Kind::Unsigned
                      : dtype == DType::BFloat16 ? Kind::BFloat
                      : is_floating(dtype)       ? Kind::Float
                                                 : Kind::Signed;
    return {kind, size_of(dtype)};
}

std::uint64_t stored_bytes(std::string_view subject, const Shape& shape, StoredType type) {
    require(shape.size() <= max_stored_rank, subject, "the shape has {} axes, and the limit is {}", shape.size(),
            max_stored_rank);
    return static_cast<std::uint64_t>(element_count(subject, shape)) * type.bytes;
}

Tensor read_stored(std::string_view subject, const Shape& shape, StoredType type, bool big_endian,
                   const ByteSource& source) {
    Tensor result = new_tensor(subject, shape, holding_dtype(type));
    const auto count = static_cast<std::size_t>(result.numel());
    if (count == 0) return result;
    std::byte* data = host_data(result, true);
    source(data, count * type.bytes);

    if (big_endian && type.bytes > 1) {
        for (std::size_t i = 0; i < count; ++i) std::reverse(data + i * type.bytes, data + (i + 1) * type.bytes);
    }
    if (type.kind == Kind::Bool) {
        for (std::size_t i = 0; i < count; ++i) data[i] = std::min(data[i], std::byte{1});
    }
    if (type == StoredType{Kind::Signed, 2}) widen<std::int16_t, std::int32_t>(subject, data, count);
    if (type == StoredType{Kind::Unsigned, 2}) widen<std::uint16_t, std::int32_t>(subject, data, count);
    if (type == StoredType{Kind::Unsigned, 4}) widen<std::uint32_t, std::int64_t>(subject, data, count);
    if (type == StoredType{Kind::Unsigned, 8}) widen<std::uint64_t, std::int64_t>(subject, data, count);
    return result;
}

RowMajorBytes::RowMajorBytes(const Tensor& x) : dense_(converted(x, x.dtype(), Layout::ChannelsFirst)) {}

std::string_view RowMajorBytes::view() const {
    return {reinterpret_cast<const char*>(host_data(dense_, false)),
            static_cast<std::size_t>(dense_.numel()) * size_of(dense_.dtype())};
}

}  // namespace tilegrad::detail
