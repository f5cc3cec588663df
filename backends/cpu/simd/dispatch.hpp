// Picking kernels at run time.
//
// A file named *.simd.cpp is compiled once per SimdLevel. It fills in a struct of function pointers with
// TILEGRAD_KERNELS, and any other file gets the right copy from `kernels<Table>()`.
#pragma once

#include <tilegrad_vector_levels.hpp>

#include "tilegrad/framework/simd/level.hpp"

namespace tilegrad::detail {

template <class Table, SimdLevel Level>
Table compiled_kernels();

// The levels that this build has.
inline constexpr SimdLevel lowest_level = SimdLevel::TILEGRAD_LOWEST_LEVEL;
inline constexpr SimdLevel highest_level = SimdLevel::TILEGRAD_HIGHEST_LEVEL;

template <class Table, SimdLevel Level = highest_level>
Table kernels_in_use() {
    if constexpr (Level > lowest_level) {
        if (simd_level() < Level) return kernels_in_use<Table, SimdLevel{static_cast<int>(Level) - 1}>();
    } else {
        simd_level();  // It fails on a machine below this level.
    }
    return compiled_kernels<Table, Level>();
}

/// The kernels of `Table` for the level in use.
template <class Table>
const Table& kernels() {
    static const Table table = kernels_in_use<Table>();
    return table;
}

}  // namespace tilegrad::detail

/// Starts the function that returns this level's `Table`. Use it in namespace tilegrad::detail.
#define TILEGRAD_KERNELS(Table) \
    template <>                 \
    Table compiled_kernels<Table, simd::level>()
