#include "tilegrad/backends/cpu/matmul/product.hpp"

#include "tilegrad/backends/cpu/simd/vec.hpp"

namespace tilegrad::detail {
namespace {

using namespace simd;

constexpr int panel_vectors = register_count / 8;

/// The part of a product that one pass through the registers covers.
template <class T>
struct Patch {
    const T* a;
    const T* b;
    T* c;
    const T* bias;
    std::int64_t last_lanes;  ///< The columns in the last vector.
};

enum class Kind {
    Plain,
    Ragged,     ///< Nothing may be read past the last column of B.
    PerColumn,  ///< Ragged, and A has columns too.
};

template <class T>
Vec<T> load_some(const T* source, std::int64_t count) {
    return count == lanes<T> ? load(source) : load_first(source, count);
}

template <class T, int Rows, int Vectors, Kind Form>
[[gnu::always_inline]] inline void add_segment(const Product& p, const T* const (&a)[Rows], std::int64_t k,
                                               const T* b, std::int64_t last_lanes, Vec<T> (&sums)[Rows][Vectors]) {
    const std::int64_t a_step = p.a_depth_step;
    const std::int64_t b_step = p.b_depth_step;
    const auto vector_of = [=](const T* row, int v) {
        return Form != Kind::Plain && v == Vectors - 1 ? load_first(row + v * lanes<T>, last_lanes)
                                                       : load(row + v * lanes<T>);
    };
#pragma GCC unroll 2
    for (std::int64_t left = p.depth; left > 0; --left, k += a_step, b += b_step) {
        Vec<T> weights[Vectors];
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) weights[v] = vector_of(b, v);
#pragma GCC unroll 8
        for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
            for (int v = 0; v < Vectors; ++v) {
                sums[r][v] =
                    fma(Form == Kind::PerColumn ? vector_of(a[r] + k, v) : splat(a[r][k]), weights[v], sums[r][v]);
            }
        }
    }
}

template <class T, int Rows, int Vectors, Kind Form>
[[gnu::flatten]] void multiply_rows(const Product& p, const Patch<T>& patch, std::int64_t row, std::int64_t end) {
    const auto lanes_in = [last = patch.last_lanes](int v) { return v == Vectors - 1 ? last : lanes<T>; };
    const auto c_row = [&](std::int64_t i) {
        return patch.c + (p.c_rows != nullptr ? p.c_rows[i] : i * p.c_row_step);
    };
    for (; row < end; row += Rows) {
        const T* a[Rows];
        Vec<T> sums[Rows][Vectors] = {};
#pragma GCC unroll 8
        for (int r = 0; r < Rows; ++r) {
            a[r] = patch.a + (p.a_rows != nullptr ? p.a_rows[row + r] : (row + r) * p.a_row_step);
        }
        if (p.accumulates || patch.bias != nullptr) {
#pragma GCC unroll 8
            for (int r = 0; r < Rows; ++r) {
                const T* start = p.accumulates ? c_row(row + r) : patch.bias;
#pragma GCC unroll 4
                for (int v = 0; v < Vectors; ++v) sums[r][v] = load_some(start + v * lanes<T>, lanes_in(v));
            }
        }
        for (std::int64_t s = 0; s < p.segment_count; ++s) {
            add_segment<T, Rows, Vectors, Form>(p, a, p.segments[s].a, patch.b + p.segments[s].b, patch.last_lanes,
                                                sums);
        }
#pragma GCC unroll 8
        for (int r = 0; r < Rows; ++r) {
            T* const c = c_row(row + r);
#pragma GCC unroll 4
            for (int v = 0; v < Vectors; ++v) {
                if (lanes_in(v) == lanes<T>) {
                    store(c + v * lanes<T>, sums[r][v]);
                } else {
                    store_first(c + v * lanes<T>, sums[r][v], lanes_in(v));
                }
            }
        }
    }
}

/// All rows: in sixes, but with fours at the end, since fewer rows than that leave the multipliers idle.
template <class T, int Vectors, Kind Form>
void multiply_panel(const Product& p, const Patch<T>& patch) {
    std::int64_t row = 0;
    const auto take = [&]<int Rows>(std::int64_t count) {
        if (count > 0) multiply_rows<T, Rows, Vectors, Form>(p, patch, row, row + count * Rows);
        row += count * Rows;
    };
    if constexpr (std::is_same_v<T, float> && Form != Kind::PerColumn) {
        const std::int64_t sixes = p.rows / product_rows;
        const std::int64_t rest = p.rows % product_rows;
        take.template operator()<product_rows>(sixes > 0 && (rest == 2 || rest == 3) ? sixes - 1 : sixes);
    }
    if constexpr (std::is_floating_point_v<T>) take.template operator()<4>((p.rows - row) / 4);
    take.template operator()<1>(p.rows - row);
}

/// Picks the kernel with enough vectors for `columns`.
template <class T, int Vectors = panel_vectors>
void multiply_columns(const Product& p, Patch<T> patch, std::int64_t columns) {
    if constexpr (Vectors > 1) {
        if (columns <= (Vectors - 1) * lanes<T>) return multiply_columns<T, Vectors - 1>(p, patch, columns);
    }
    patch.last_lanes = columns - (Vectors - 1) * lanes<T>;
    if constexpr (std::is_floating_point_v<T>) {
        if (p.per_column) return multiply_panel<T, Vectors, Kind::PerColumn>(p, patch);
        if (patch.last_lanes == lanes<T> || p.b_panel_step != 0)
            return multiply_panel<T, Vectors, Kind::Plain>(p, patch);
    }
    multiply_panel<T, Vectors, Kind::Ragged>(p, patch);
}

template <class T>
void multiply(const Product& p) {
    constexpr std::int64_t panel = panel_vectors * lanes<T>;
    for (std::int64_t column = 0; column < p.columns; column += panel) {
        const Patch<T> patch{
            static_cast<const T*>(p.a) + (p.per_column ? column : 0),
            static_cast<const T*>(p.b) + (p.b_panel_step != 0 ? column / panel * p.b_panel_step : column),
            static_cast<T*>(p.c) + column, p.bias == nullptr ? nullptr : static_cast<const T*>(p.bias) + column, 0};
        multiply_columns(p, patch, p.columns - column < panel ? p.columns - column : panel);
    }
}

template <class T>
constexpr ProductKernel kernel_for{multiply<T>, panel_vectors * lanes<T>, lanes<T>};

}  // namespace

TILEGRAD_KERNELS(ProductKernels) { return {kernel_for<float>, kernel_for<double>, kernel_for<std::uint64_t>}; }

}  // namespace tilegrad::detail
