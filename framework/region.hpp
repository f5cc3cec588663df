// Where a tensor's elements lie in memory.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// The addresses of a tensor's elements. It does not keep them alive.
struct Region {
    explicit Region(const Tensor& x) : Region(x.body().data, x.dtype(), x.shape(), x.strides()) {}
    Region(const std::byte* first, DType dtype, Shape lengths, Ints steps);

    /// The bytes from the first element to the end of the last.
    std::int64_t extent() const;
    /// Whether two elements may share an address in another way than by a stride of zero, as in sliding windows.
    bool may_overlap_itself() const;

    std::int64_t address;  ///< Of the first element.
    std::int64_t element_size;
    Shape shape;
    Ints strides;
};

/// False only if the two share no byte. Rows, columns and interleaved slices of one tensor are told apart.
bool may_overlap(const Region& a, const Region& b);
bool may_overlap(const Tensor& a, const Tensor& b);

}  // namespace tilegrad::detail
