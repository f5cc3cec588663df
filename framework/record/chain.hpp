// Elementwise kernels that a program has fused into one.
#pragma once

#include <vector>

#include "tilegrad/framework/primitives/map.hpp"
#include "tilegrad/framework/small_vector.hpp"

namespace tilegrad::detail {

/// Maps of one number of elements. They run in turn on each small piece, so what one passes to the next stays in
/// the cache. Each element gets the bits that the maps would give alone.
struct Chain {
    /// Where it runs, in relation to the kernel whose launch it joins.
    enum class Place {
        Alone,     ///< In its place.
        Prologue,  ///< On each box of the `joint`, before the kernel reads that.
        Epilogue,  ///< On each box of the `joint`, once the kernel has written that.
    };

    struct Value {
        DType dtype;
        /// Its position among the launch's operands, or -1 if it never reaches memory. The operand has `count`
        /// elements, which are taken in row-major order. It is contiguous if a link writes it.
        int operand = -1;
    };

    struct Link {
        primitive::Map map;       ///< Without a formula, it converts its input to the output's dtype.
        SmallVector<int> inputs;  ///< Positions in `values`.
        int output = 0;
    };

    std::int64_t count = 0;
    std::vector<Value> values;
    std::vector<Link> links;
    Place place = Place::Alone;
    std::size_t joint = 0;  ///< The operand of the kernel whose elements are the chain's, in the order of memory.
    int joint_value = -1;   ///< For a prologue: the value that the kernel reads there.
};

}  // namespace tilegrad::detail
