// Numbers as files store them, to and from tensors.
#pragma once

#include <functional>
#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// No file may give a tensor more axes than this.
inline constexpr std::size_t max_stored_rank = 64;

/// The type of a file's elements.
struct StoredType {
    enum class Kind { Bool, Unsigned, Signed, Float, BFloat };
    Kind kind;
    std::size_t bytes;

    friend bool operator==(StoredType, StoredType) = default;
};

/// A row of a format's table of types.
struct NamedType {
    std::string_view name;
    StoredType type;
};

/// How a file stores `dtype`.
StoredType stored_type(DType dtype);

/// The bytes that `shape` takes. Fails in the name of `subject` if no tensor can have that shape.
std::uint64_t stored_bytes(std::string_view subject, const Shape& shape, StoredType type);

/// Puts the next `count` stored bytes at `target`.
using ByteSource = std::function<void(void* target, std::size_t count)>;

/// A row-major tensor of stored elements. Integer types that tensors lack become the next one that holds them.
Tensor read_stored(std::string_view subject, const Shape& shape, StoredType type, bool big_endian,
                   const ByteSource& source);

/// The elements of a tensor as files want them: row-major and little-endian.
class RowMajorBytes {
public:
    explicit RowMajorBytes(const Tensor& x);

    std::string_view view() const;

private:
    Tensor dense_;
};

}  // namespace tilegrad::detail
