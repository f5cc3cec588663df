#include "tilegrad/backends/cpu/pool/planes.hpp"

#include "tilegrad/backends/cpu/simd/shuffles.hpp"

namespace tilegrad::detail {
namespace {

template <class T>
simd::Vec<T> lane_sums(const T* values, std::int64_t count) {
    constexpr int lanes = simd::lanes<T>;
    simd::Vec<T> even{};
    simd::Vec<T> odd{};
    std::int64_t i = 0;
    for (; i + 2 * lanes <= count; i += 2 * lanes) {
        even += simd::load(values + i);
        odd += simd::load(values + i + lanes);
    }
    if (i + lanes <= count) {
        even += simd::load(values + i);
        i += lanes;
    }
    if (i < count) odd += simd::load_first(values + i, count - i);
    return even + odd;
}

/// The sums of the lanes of `Count` vectors from `next()`, side by side. Summing many at once shares the shuffles.
template <int Count, class Next>
auto sum_each(const Next& next) {
    if constexpr (Count == 1) {
        return next();
    } else {
        const auto a = sum_each<Count / 2>(next);
        const auto b = sum_each<Count / 2>(next);
        return simd::unscramble(simd::scrambled_alternates<0, 0>(a, b) + simd::scrambled_alternates<1, 1>(a, b));
    }
}

/// Writes the first `sums` sums of chunks, for planes of `length` values that follow each other.
template <class T>
[[gnu::flatten]] void sum_planes(const T* values, std::int64_t length, T* target, std::int64_t sums, T divisor) {
    constexpr int lanes = simd::lanes<T>;
    std::int64_t left = length;
    for (std::int64_t first = 0; first < sums; first += lanes) {
        std::int64_t wanted = sums - first;
        const auto totals = sum_each<lanes>([&] {
            const std::int64_t count = wanted-- <= 0 ? 0 : left < plane_chunk ? left : plane_chunk;
            left = left == count ? length : left - count;
            return lane_sums(std::exchange(values, values + count), count);
        });
        if (sums - first >= lanes) {
            simd::store(target + first, totals / divisor);
        } else {
            simd::store_first(target + first, totals / divisor, sums - first);
        }
    }
}

template <class T>
void sum_chunks(const View& x, const View& y, T divisor) {
    const std::int64_t together = x.strides[0] == x.shape[1] && y.strides[0] == y.shape[1] ? y.shape[0] : 1;
    for (std::int64_t plane = 0; plane < y.shape[0]; plane += together) {
        sum_planes(x.data<T>() + plane * x.strides[0], x.shape[1], y.data<T>() + plane * y.strides[0],
                   together * y.shape[1], divisor);
    }
}

/// Writes `count` elements, of which `vector_at(i)` and `element_at(i)` give those from i on.
template <class T>
void write_run(T* target, std::int64_t count, const auto& vector_at, const auto& element_at) {
    const std::int64_t last = count - simd::lanes<T>;
    if (last < 0) {
        for (std::int64_t i = 0; i < count; ++i) target[i] = element_at(i);
        return;
    }
    for (std::int64_t i = 0; i < last; i += simd::lanes<T>) simd::store(target + i, vector_at(i));
    simd::store(target + last, vector_at(last));
}

template <class T>
[[gnu::flatten]] void fill(const View& dy, const View& dx, T divisor) {
    const T scale = 1 / divisor;
    const bool is_planar = dx.strides[1] == 1 && dx.shape[2] == 1;
    for (std::int64_t plane = 0; plane < dx.shape[0]; ++plane) {
        T* const target = dx.data<T>() + plane * dx.strides[0];
        const T* const values = dy.data<T>() + plane * dy.strides[0];
        if (is_planar) {
            const T share = *values * scale;
            write_run(target, dx.shape[1], [&](auto) { return simd::splat(share); }, [&](auto) { return share; });
            continue;
        }
        for (std::int64_t position = 0; position < dx.shape[1]; ++position) {
            write_run(
                target + position * dx.strides[1], dx.shape[2],
                [&](auto i) { return simd::load(values + i) * scale; }, [&](auto i) { return values[i] * scale; });
        }
    }
}

}  // namespace

TILEGRAD_KERNELS(PlaneKernels) {
    return {[](const Block& block, double divisor) {
                const View& x = block.views[0];
                x.dtype == DType::Float32 ? sum_chunks<float>(x, block.views[1], divisor)
                                          : sum_chunks<double>(x, block.views[1], divisor);
            },
            [](const Block& block, double divisor) {
                const View& dy = block.views[0];
                dy.dtype == DType::Float32 ? fill<float>(dy, block.views[1], divisor)
                                           : fill<double>(dy, block.views[1], divisor);
            }};
}

}  // namespace tilegrad::detail
