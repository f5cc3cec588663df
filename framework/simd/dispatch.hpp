// Picking kernels at run time.
//
// A file named *.simd.cpp is compiled once per SimdLevel. It fills in a struct of function pointers with
// TILEGRAD_KERNELS, and any other file gets the right copy from `kernels<Table>()`.
#pragma once

#include "tilegrad/framework/simd/level.hpp"

namespace tilegrad::detail {

template <class Table, SimdLevel Level>
Table compiled_kernels();

/// The kernels of `Table` for the level in use.
template <class Table>
const Table& kernels() {
    static const Table table = [] {
#if defined(__x86_64__) && !defined(TILEGRAD_WITHOUT_AVX512)
        if (simd_level() == SimdLevel::Avx512) return compiled_kernels<Table, SimdLevel::Avx512>();
#endif
#if defined(__x86_64__)
        if (simd_level() == SimdLevel::Avx2) return compiled_kernels<Table, SimdLevel::Avx2>();
#endif
        return compiled_kernels<Table, SimdLevel::Baseline>();
    }();
    return table;
}

}  // namespace tilegrad::detail

/// Starts the function that returns this level's `Table`. Use it in namespace tilegrad::detail.
#define TILEGRAD_KERNELS(Table) \
    template <>                 \
    Table compiled_kernels<Table, simd::level>()
