#include "tilegrad/backends/cpu/attention/score_kernels.hpp"

#include "tilegrad/backends/cpu/simd/elementary.hpp"
#include "tilegrad/framework/random_word.hpp"

namespace tilegrad::detail {
namespace {

using namespace simd;

/// A NaN in `x` is passed over. It reaches the result through the sum.
template <class V>
V larger(V x, V peak) {
    return x > peak ? x : peak;
}

/// a * b, and 0 where `a` is.
template <class V>
V weighted(V a, V b) {
    return a == 0 ? V{} : a * b;
}

template <class T>
void add_mask(const ScoreTile& tile, T* scores, const T* mask, bool is_bool) {
    const Vec<T> hiding = splat<T>(is_bool ? 0 : -infinity<T>);
    for (std::int64_t key = 0; key < tile.keys; ++key) {
        for (std::int64_t at = key * tile.step; at < key * tile.step + tile.queries; at += lanes<T>) {
            const Vec<T> term = load(mask + at);
            store(scores + at,
                  term == hiding ? splat(-infinity<T>) : load(scores + at) + (is_bool ? Vec<T>{} : term));
        }
    }
}

template <class T>
void hide_later_keys(const ScoreTile& tile, T* scores, std::int64_t lead) {
    for (std::int64_t key = lead < 0 ? 0 : lead + 1; key < tile.keys; ++key) {
        for (std::int64_t query = 0; query < key - lead && query < tile.queries; query += lanes<T>) {
            T* at = scores + key * tile.step + query;
            store(at, lane_numbers<T>() < static_cast<T>(key - lead - query) ? splat(-infinity<T>) : load(at));
        }
    }
}

template <class T>
void draw_factors(const ScoreTile& tile, T* factors, const Draws& draws, T kept) {
    constexpr int count = lanes<std::uint64_t>;
    const auto threshold = static_cast<std::int64_t>(draws.threshold);
    for (std::int64_t query = 0; query < tile.queries; query += count) {
        const auto first = (lane_numbers<std::uint64_t>() + query) * draws.query_step + draws.first;
        for (std::int64_t key = 0; key < tile.keys; ++key) {
            const auto drawn = reinterpret<Vec<std::int64_t>>(random_word(draws.key, first + key) >> 40U);
            const Vec<double> factor = drawn < threshold ? Vec<double>{} : splat<double>(kept);
            store(factors + key * tile.step + query, __builtin_convertvector(factor, Vec<T, count>));
        }
    }
}

template <class T>
[[gnu::flatten]] void exponentiate(const ScoreTile& tile, T* scores, const T* factors, T* peaks, T* sums,
                                   T* corrections) {
    const std::int64_t step = tile.step;
    const std::int64_t end = tile.keys * step;
    for (std::int64_t query = 0; query < tile.queries; query += lanes<T>) {
        T* const column = scores + query;
        const Vec<T> earlier = load(peaks + query);
        Vec<T> peak = earlier;
        Vec<T> second = earlier;
        std::int64_t at = 0;
        for (; at + step < end; at += 2 * step) {
            peak = larger(load(column + at), peak);
            second = larger(load(column + at + step), second);
        }
        peak = larger(at < end ? larger(load(column + at), second) : second, peak);
        const Vec<T> shift = peak == -infinity<T> ? Vec<T>{} : peak;
        Vec<T> sum{};
        for (at = 0; at < end; at += step) {
            const Vec<T> grown = exp_below_zero(load(column + at) - shift);
            sum += grown;
            store(column + at, factors == nullptr ? grown : weighted(load(factors + query + at), grown));
        }
        const Vec<T> correction = exp_below_zero(earlier - shift);
        store(peaks + query, peak);
        store(sums + query, fma(load(sums + query), correction, sum));
        store(corrections + query, correction);
    }
}

template <class T>
[[gnu::flatten]] void differentiate(const ScoreTile& tile, T* scores, T* gradients, const T* factors,
                                    const T* peaks, const T* sums, const T* dots, T scale) {
    const std::int64_t step = tile.step;
    const std::int64_t end = tile.keys * step;
    for (std::int64_t query = 0; query < tile.queries; query += lanes<T>) {
        const Vec<T> shift = load(peaks + query);
        const Vec<T> share = 1 / load(sums + query);
        const Vec<T> dot = load(dots + query);
        for (std::int64_t at = query; at < end; at += step) {
            const Vec<T> score = load(scores + at);
            const Vec<T> weight = score == -infinity<T> ? Vec<T>{} : exp_below_zero(score - shift) * share;
            Vec<T> kept = weight;
            Vec<T> gradient = load(gradients + at);
            if (factors != nullptr) {
                kept = weighted(load(factors + at), kept);
                gradient = weighted(load(factors + at), gradient);
            }
            store(scores + at, kept);
            store(gradients + at, weight == 0 ? Vec<T>{} : weighted(gradient - dot, weight * scale));
        }
    }
}

template <class T>
void scale_rows(T* rows, std::int64_t count, std::int64_t length, std::int64_t step, const T* factors,
                std::int64_t factor_step) {
    for (std::int64_t i = 0; i < count; ++i) {
        const T factor = factors[i * factor_step];
        if (factor == 1) continue;
        T* const row = rows + i * step;
        for (std::int64_t at = 0; at < length; at += lanes<T>)
            store_some(row + at, factor == 0 ? Vec<T>{} : load_some(row + at, length - at) * factor, length - at);
    }
}

template <class T>
constexpr ScoreKernelsFor<T> kernels_for{add_mask<T>,      hide_later_keys<T>, draw_factors<T>, exponentiate<T>,
                                         differentiate<T>, scale_rows<T>,      lanes<T>};

}  // namespace

TILEGRAD_KERNELS(ScoreKernels) { return {kernels_for<float>, kernels_for<double>}; }

}  // namespace tilegrad::detail
