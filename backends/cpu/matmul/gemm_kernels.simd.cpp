#include "tilegrad/backends/cpu/matmul/gemm_kernels.hpp"

#include "tilegrad/backends/cpu/simd/vec.hpp"

namespace tilegrad::detail {
namespace {

using namespace simd;

constexpr int panel_vectors = register_count / 8;
constexpr int strip_rows = product_rows;
constexpr int line_bytes = 64;
constexpr int panel_bytes = panel_vectors * vector_bytes;
template <class T>
constexpr int panel = panel_vectors * lanes<T>;

template <class T, class Source>
Vec<T> load_as(const Source* source) {
    if constexpr (std::is_same_v<T, Source>) {
        return load(source);
    } else {
        return load_widened(source);
    }
}

/// Calls `body` with `data` as a pointer to its dtype, which is that of `T` or widens to it.
template <class T, class Body>
void with_typed(const void* data, DType dtype, const Body& body) {
    if constexpr (std::is_same_v<T, float>) {
        if (dtype == DType::Float16) return body(static_cast<const Float16*>(data));
        if (dtype == DType::BFloat16) return body(static_cast<const BFloat16*>(data));
    }
    body(static_cast<const T*>(data));
}

void fetch_for_writing(std::uintptr_t address) {
    __builtin_prefetch(reinterpret_cast<const void*>(address), 1, 2);  // NOLINT(performance-no-int-to-ptr)
}

/// Walks through `Upcoming`. Asking for all lines at once would stall the arithmetic until they are under way.
struct Prefetcher {
    Upcoming left;
    std::int64_t offset = 0;

    void fetch_line() {
        if (left.runs <= 0) return;
        __builtin_prefetch(left.run + offset, 0, 2);
        offset += line_bytes;
        if (offset < left.run_bytes + line_bytes) return;
        offset = 0;
        if (--left.runs > 0) left.run += left.step_bytes;
    }
};

template <class T, bool Interleaved>
[[gnu::always_inline]] inline void add_term(const T* a, std::int64_t row_step, const T* b,
                                            Vec<T> (&sums)[strip_rows][panel_vectors]) {
    // Wide panels outrun the processor's own prefetch from the level 2 cache.
    constexpr int ahead = panel_vectors > 2 ? 8 * panel<T> : 0;
    Vec<T> weights[panel_vectors];
#pragma GCC unroll 4
    for (int v = 0; v < panel_vectors; ++v) {
        weights[v] = load(b + v * lanes<T>);
        if (ahead > 0 && v * vector_bytes % line_bytes == 0) __builtin_prefetch(b + ahead + v * lanes<T>);
    }
#pragma GCC unroll 8
    for (int r = 0; r < strip_rows; ++r) {
        const Vec<T> factor = splat(a[Interleaved ? r : r * row_step]);
#pragma GCC unroll 4
        for (int v = 0; v < panel_vectors; ++v) sums[r][v] = fma(factor, weights[v], sums[r][v]);
    }
}

template <class T, bool Interleaved>
[[gnu::flatten]] void multiply_panels(const Product& p, const Upcoming& upcoming) {
    constexpr int chunk = 16;
    constexpr int depth_step = Interleaved ? strip_rows : 1;
    const std::int64_t row_step = p.a_row_step;
    const std::int64_t c_step = p.c_row_step;
    Prefetcher prefetcher{upcoming};
    for (std::int64_t column = 0; column < p.columns; column += panel<T>) {
        const T* a = static_cast<const T*>(p.a);
        const T* b = static_cast<const T*>(p.b) + column / panel<T> * p.b_panel_step;
        T* const c = static_cast<T*>(p.c) + column;
        Vec<T> sums[strip_rows][panel_vectors] = {};
        if (p.accumulates || p.bias != nullptr) {
#pragma GCC unroll 8
            for (int r = 0; r < strip_rows; ++r) {
                const T* start = p.accumulates ? c + r * c_step : static_cast<const T*>(p.bias) + column;
#pragma GCC unroll 4
                for (int v = 0; v < panel_vectors; ++v) sums[r][v] = load(start + v * lanes<T>);
            }
        }
        // The next tile may lie beyond C, so its address is a number.
        std::uintptr_t next_c =
            reinterpret_cast<std::uintptr_t>(c) +
            sizeof(T) * (column + panel<T> < p.columns ? panel<T> : strip_rows * c_step - column);
        std::int64_t k = 0;
        for (; k + chunk <= p.depth; k += chunk) {
            if (k < strip_rows * chunk) {
#pragma GCC unroll 8
                for (int byte = 0; byte < panel_bytes; byte += line_bytes) fetch_for_writing(next_c + byte);
                fetch_for_writing(next_c + panel_bytes - 1);
                next_c += sizeof(T) * c_step;
            }
            prefetcher.fetch_line();
            prefetcher.fetch_line();
#pragma GCC unroll 4
            for (int i = 0; i < chunk; ++i, a += depth_step, b += panel<T>)
                add_term<T, Interleaved>(a, row_step, b, sums);
        }
#pragma GCC unroll 1
        for (; k < p.depth; ++k, a += depth_step, b += panel<T>) add_term<T, Interleaved>(a, row_step, b, sums);
#pragma GCC unroll 8
        for (int r = 0; r < strip_rows; ++r) {
#pragma GCC unroll 4
            for (int v = 0; v < panel_vectors; ++v) store(c + r * c_step + v * lanes<T>, sums[r][v]);
        }
    }
}

template <class T>
void multiply_strip(const Product& strip, const Upcoming& upcoming) {
    (strip.a_depth_step == 1 ? multiply_panels<T, false> : multiply_panels<T, true>)(strip, upcoming);
}

template <class T, class Source>
void pack_rows(const Packing& p, const Source* source) {
    constexpr int rows_ahead = 4;
    for (std::int64_t k = 0; k < p.depth; ++k) {
        const Source* from = source + k * p.depth_step;
        const std::int64_t ahead = k + rows_ahead < p.depth ? rows_ahead * p.depth_step : 0;
        T* to = static_cast<T*>(p.target) + k * panel<T>;
        for (std::int64_t i = 0; i < p.panels; ++i, from += panel<T>, to += p.panel_step) {
#pragma GCC unroll 4
            for (int v = 0; v < panel_vectors; ++v) {
                __builtin_prefetch(from + ahead + v * lanes<T>, 0, 2);
                store(to + v * lanes<T>, load_as<T>(from + v * lanes<T>));
            }
        }
    }
}

template <class T, class Source>
[[gnu::flatten]] void pack_columns(const Packing& p, const Source* source) {
    const std::int64_t columns = p.panels * panel<T>;
    const std::int64_t step = p.column_step;
    for (std::int64_t column = 0; column < columns; column += lanes<T>) {
        const std::int64_t ahead = column + lanes<T> < columns ? lanes<T> * step : 0;
        T* to = static_cast<T*>(p.target) + column / panel<T> * p.panel_step + column % panel<T>;
        for (std::int64_t k = 0; k < p.depth; k += lanes<T>) {
            const Source* from = source + column * step + k;
            Vec<T> square[lanes<T>];
#pragma GCC unroll 16
            for (int i = 0; i < lanes<T>; ++i) {
                __builtin_prefetch(from + i * step + ahead, 0, 2);
                square[i] = load_as<T>(from + i * step);
            }
            transpose(square);
#pragma GCC unroll 16
            for (int i = 0; i < lanes<T>; ++i) store(to + (k + i) * panel<T>, square[i]);
        }
    }
}

template <class T>
void pack_panels(const Packing& p) {
    with_typed<T>(p.source, p.dtype, [&](const auto* source) {
        p.column_step == 1 ? pack_rows<T>(p, source) : pack_columns<T>(p, source);
    });
}

template <class T>
void interleave_rows(const void* source, std::int64_t step, std::int64_t strips, std::int64_t depth, void* target) {
    // Stores that follow each other in memory are far quicker than stores that take turns among the strips.
    constexpr std::int64_t run = 8;
    for (std::int64_t first = 0; first < depth; first += run) {
        for (std::int64_t s = 0; s < strips; ++s) {
            const T* from = static_cast<const T*>(source) + first * step + s * strip_rows;
            T* to = static_cast<T*>(target) + (s * depth + first) * strip_rows;
            if (first + run < depth && s + 1 < strips) {
                // Eight elements move at once. The two too many are written again with the next k.
                for (std::int64_t k = 0; k < run; ++k)
                    std::memcpy(to + k * strip_rows, from + k * step, 8 * sizeof(T));
                continue;
            }
            for (std::int64_t k = 0; k < run && first + k < depth; ++k)
                std::memcpy(to + k * strip_rows, from + k * step, strip_rows * sizeof(T));
        }
    }
}

/// A vector's dot product is the same whichever others share its pass.
template <class T, int Count, class Source>
void add_dots(const DotProducts& d, const Source* many, std::int64_t first) {
    const Source* vectors = many + first * d.many_step;
    const std::int64_t step = d.many_step;
    const std::int64_t ahead = first + 3 * Count <= d.many_count ? 2 * Count * step : 0;
    for (std::int64_t i = 0; i < d.few_count; ++i) {
        const T* x = static_cast<const T*>(d.few) + i * d.depth;
        Vec<T> sums[Count] = {};
        std::int64_t k = 0;
        for (; k + lanes<T> <= d.depth; k += lanes<T>) {
            const Vec<T> factors = load(x + k);
#pragma GCC unroll 4
            for (int j = 0; j < Count; ++j) {
                __builtin_prefetch(vectors + j * step + k + ahead, 0, 2);
                sums[j] = fma(factors, load_as<T>(vectors + j * step + k), sums[j]);
            }
        }
        T* results = static_cast<T*>(d.results) + i * d.result_few_step + first * d.result_many_step;
#pragma GCC unroll 4
        for (int j = 0; j < Count; ++j) {
            if (k < d.depth) {
                Source rest[lanes<T>] = {};
                std::memcpy(rest, vectors + j * step + k, (d.depth - k) * sizeof(Source));
                sums[j] = fma(load_first(x + k, d.depth - k), load_as<T>(rest), sums[j]);
            }
            results[j * d.result_many_step] += sum_lanes(sums[j]);
        }
    }
}

template <class T>
void add_dot_products(const DotProducts& d) {
    with_typed<T>(d.many, d.many_dtype, [&](const auto* many) {
        std::int64_t first = 0;
        for (; first + 4 <= d.many_count; first += 4) add_dots<T, 4>(d, many, first);
        for (; first < d.many_count; ++first) add_dots<T, 1>(d, many, first);
    });
}

template <class T>
constexpr GemmKernels::ForDType kernels_for{multiply_strip<T>, pack_panels<T>, interleave_rows<T>,
                                            add_dot_products<T>};

}  // namespace

TILEGRAD_KERNELS(GemmKernels) { return {kernels_for<float>, kernels_for<double>}; }

}  // namespace tilegrad::detail
