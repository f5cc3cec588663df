// Means over whole planes, which are too short for a sweep when channels come first, and too long when images are
// large.
#include "tilegrad/framework/simd/shuffles.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/pool/kernels.hpp"

namespace tilegrad::detail {

/// Kernels on `by_positions` views. Sums are for channels-first tensors only.
struct PlaneKernels {
    void (*sum_chunks)(const Block& block, double divisor);
    void (*fill)(const Block& block, double divisor);
};

namespace {

/// Sums go chunk by chunk, and then over the chunks' sums. That keeps them accurate, and apart from the tile
/// memory.
constexpr std::int64_t chunk = 1024;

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
            const std::int64_t count = wanted-- <= 0 ? 0 : left < chunk ? left : chunk;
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
                visit_pooling_dtype(block.views[0].dtype,
                                    [&]<class T> { sum_chunks<T>(block.views[0], block.views[1], divisor); });
            },
            [](const Block& block, double divisor) {
                visit_pooling_dtype(block.views[0].dtype,
                                    [&]<class T> { fill<T>(block.views[0], block.views[1], divisor); });
            }};
}

#ifdef TILEGRAD_SIMD_BASELINE
namespace {

std::int64_t plane_divisor(const Pooling& pooling) {
    return pooling.divisor_override != 0 ? pooling.divisor_override : pooling.plane_size();
}

/// The sum of each chunk of `x`, which has one spatial axis, over `divisor`.
Tensor chunk_sums(const Pooling& whole, const Tensor& x, std::int64_t divisor) {
    const std::int64_t length = x.size(2);
    const std::int64_t kernel = length < chunk ? length : chunk;
    Pooling chunks{.op = whole.op, .input_shape = x.shape(), .layout = whole.layout, .divisor_override = divisor};
    chunks.axes[2] = {{.input = length, .output = ceil_div(length, chunk), .kernel = kernel, .stride = kernel}};
    if (chunks.channels() > 1) return window_means(chunks, x);

    Tensor sums = new_tensor(whole.op, chunks.output_shape(), x.dtype(), whole.layout);
    const Tensor from = by_positions(x, whole.layout);
    const Tensor to = by_positions(sums, whole.layout);
    launch(
        {.name = whole.op,
         .space = {{to.size(0)}, {to.size(1)}, {1}},
         .operands = {reads(from, {Reach::along(0), Reach::window(1, chunk, 0, chunk), Reach::all()}), writes(to)},
         .cost = static_cast<double>(kernel) / 2 + 4},
        [divisor](const Block& block) { kernels<PlaneKernels>().sum_chunks(block, static_cast<double>(divisor)); });
    return sums;
}

}  // namespace

Tensor plane_means(const Pooling& pooling, const Tensor& x) {
    const auto reshaped = [&](const Tensor& tensor, const Shape& shape) {
        return strided_view(tensor, shape, dense_strides(shape, pooling.layout));
    };
    Tensor sums = reshaped(x, {x.size(0), x.size(1), pooling.plane_size()});
    while (sums.size(2) > chunk) sums = chunk_sums(pooling, sums, 1);
    return reshaped(chunk_sums(pooling, sums, plane_divisor(pooling)), pooling.output_shape());
}

Tensor fill_planes(const Pooling& pooling, const Tensor& dy) {
    Tensor dx = new_tensor(pooling.op, pooling.input_shape, dy.dtype(), pooling.layout);
    const Tensor from = by_positions(dy, pooling.layout);
    const Tensor to = by_positions(dx, pooling.layout);
    launch({.name = pooling.op,
            .space = {{to.size(0)}, {to.size(1), 64}, {to.size(2), 1024}},
            .operands = {reads(from, {Reach::along(0), Reach::all(), Reach::along(2)}), writes(to)},
            .cost = 0.5},
           [divisor = static_cast<double>(plane_divisor(pooling))](const Block& block) {
               kernels<PlaneKernels>().fill(block, divisor);
           });
    return dx;
}
#endif

}  // namespace tilegrad::detail
