// Products of two matrices on the calling thread, in the ways that suit their sizes and layouts.
#pragma once

#include "tilegrad/backends/cpu/tiles/epilogue.hpp"
#include "tilegrad/framework/device/block.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/primitives/strong_zeros.hpp"
#include "tilegrad/framework/strided_loop.hpp"

namespace tilegrad::detail {

/// The last two axes of `view`, at `index` of the others.
inline Plane plane_at(const View& view, const Ints& index) {
    return {view.bytes + offset_of(index, view.strides) * static_cast<std::int64_t>(size_of(view.dtype)),
            view.dtype, view.strides[view.rank - 2], view.strides[view.rank - 1]};
}

/// c = a * b + bias, or c += a * b. `c` is contiguous along its rows. `a` and `b` have its dtype, or are 16-bit
/// floats if it is float32.
struct Matrices {
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t depth;
    Plane a;
    Plane b;
    Plane c;
    const std::byte* bias = nullptr;  ///< One per column, in the dtype of `c`.
    bool accumulates = false;
    const Epilogue* epilogue = nullptr;  ///< It is run on all of `c`.
};

/// How products of one size and layout are computed. It serves their parts too, so that those agree.
class Gemm {
public:
    /// The first two sum each element in the order of the depth, so they give the same bits.
    enum class Method {
        Panels,      ///< One panel of `b` at a time, where it lies if that is good enough.
        Packed,      ///< A packed block of `b` stays in the level 2 cache, and six rows of `a` in the level 1.
        FewRows,     ///< Dot products, which read a `b` that is contiguous along the depth once.
        FewColumns,  ///< Likewise, for `a`.
    };

    /// The data of `whole` is not read. A packed block of `b` takes up to `cache_bytes`; with 0, none is made
    /// unless `a` or `b` has to be widened.
    Gemm(const Matrices& whole, StrongZeros zeros, std::size_t cache_bytes);

    Method method() const { return method_; }
    /// The most columns in one packed block, for a part this deep.
    std::int64_t block_columns(std::int64_t depth) const;
    std::size_t scratch_bytes(std::int64_t rows, std::int64_t columns, std::int64_t depth) const;
    void operator()(const Matrices& part, std::byte* scratch) const;

private:
    void multiply(const Matrices& m, StrongZeros zeros, std::byte* scratch) const;
    void multiply_packed(const Matrices& m, StrongZeros zeros, std::byte* scratch) const;

    Method method_ = Method::Panels;
    DType dtype_;
    StrongZeros zeros_;
    std::int64_t cache_bytes_;
};

}  // namespace tilegrad::detail
