#include "tilegrad/backends/cpu/copy/copy_kernels.hpp"

#include "tilegrad/backends/cpu/simd/vec.hpp"

namespace tilegrad::detail {
namespace {

using namespace simd;

template <class Half>
[[gnu::flatten]] void widen(const void* source, void* target, std::int64_t count) {
    const auto* halves = static_cast<const Half*>(source);
    auto* floats = static_cast<float*>(target);
    std::int64_t i = 0;
    for (; i + lanes<float> <= count; i += lanes<float>) store(floats + i, load_widened(halves + i));
    for (; i < count; ++i) floats[i] = halves[i];
}

template <class Half>
[[gnu::flatten]] void narrow(const void* source, void* target, std::int64_t count) {
    const auto* floats = static_cast<const float*>(source);
    auto* halves = static_cast<Half*>(target);
    std::int64_t i = 0;
    for (; i + lanes<float> <= count; i += lanes<float>) store_narrowed(halves + i, load(floats + i));
    for (; i < count; ++i) halves[i] = Half(floats[i]);
}

/// Squares of `Side` elements a side. The last in each direction overlaps the one before it.
template <class T, int Side>
[[gnu::flatten]] void transpose_squares(std::int64_t rows, std::int64_t columns, const T* source,
                                        std::int64_t source_step, T* target, std::int64_t target_step) {
    constexpr std::int64_t band =
        64;  // Columns whose cache lines stay at hand from one row of squares to the next.
    for (std::int64_t first = 0; first < columns; first += band) {
        for (std::int64_t r = 0; r < rows; r += Side) {
            const std::int64_t row = r + Side > rows ? rows - Side : r;
            for (std::int64_t c = first; c < first + band && c < columns; c += Side) {
                const std::int64_t column = c + Side > columns ? columns - Side : c;
                Vec<T, Side> square[Side];
#pragma GCC unroll 16
                for (int i = 0; i < Side; ++i) square[i] = load<T, Side>(source + (column + i) * source_step + row);
                transpose(square);
#pragma GCC unroll 16
                for (int i = 0; i < Side; ++i) store(target + (row + i) * target_step + column, square[i]);
            }
        }
    }
}

template <class T, int Side = lanes<T>>
void transpose_plane(std::int64_t rows, std::int64_t columns, const void* source, std::int64_t source_step,
                     void* target, std::int64_t target_step) {
    if constexpr (Side * sizeof(T) > 16) {
        if (rows < Side || columns < Side) {
            return transpose_plane<T, Side / 2>(rows, columns, source, source_step, target, target_step);
        }
    }
    transpose_squares<T, Side>(rows, columns, static_cast<const T*>(source), source_step, static_cast<T*>(target),
                               target_step);
}

}  // namespace

TILEGRAD_KERNELS(CopyKernels) {
    return {widen<Float16>,   narrow<Float16>,        widen<BFloat16>,
            narrow<BFloat16>, transpose_plane<float>, transpose_plane<double>};
}

}  // namespace tilegrad::detail
