#include "tilegrad/backends/cpu/normalize/channel_kernels.hpp"

#include "tilegrad/backends/cpu/simd/elementary.hpp"

namespace tilegrad::detail {
namespace {

using namespace simd;

/// Channels-last rows are taken this many at a time, so that each vector of channels finds them in the cache.
constexpr std::int64_t rows_at_once = 16;

constexpr std::int64_t smaller(std::int64_t a, std::int64_t b) { return a < b ? a : b; }

/// The two sums, lane by lane. In float64 a single pass gives the variance of float32 values to their last bit.
template <bool Backward>
struct Sums {
    Vec<double> plain{};
    Vec<double> product{};

    template <class T>
    void add(const T* x, const T* dy, Vec<double> center, std::int64_t count) {
        const Vec<double> deviation = load_wide(x, count) - center;
        const Vec<double> term = Backward ? load_wide(dy, count) : deviation;
        plain += term;
        product = fma(term, Backward ? (term == 0 ? 0 : deviation) : deviation, product);
    }
};

/// The operands of a block. Going forward there is no dy, and x stands in for it.
template <class T, bool Backward>
struct Operands {
    const View& x;
    const View& dy;
    const Range& sets;
    const Range& rows;
    const Range& channels;
    const Range& inner;

    explicit Operands(const Block& block)
        : x(block.views[0]),
          dy(block.views[Backward ? 1 : 0]),
          sets(block.ranges[0]),
          rows(block.ranges[1]),
          channels(block.ranges[2]),
          inner(block.ranges[3]) {}

    bool is_channels_last() const { return inner.size() == 1 && x.strides[2] == 1; }

    /// Calls `body(set, row, row_count, channel, width)` for each vector of channels in each run of rows.
    template <int Lanes>
    void for_each_column(const auto& body) const {
        for (std::int64_t set = sets.begin; set < sets.end; ++set) {
            for (std::int64_t row = rows.begin; row < rows.end; row += rows_at_once) {
                const std::int64_t count = smaller(rows_at_once, rows.end - row);
                std::int64_t channel = channels.begin;
                for (; channel + Lanes <= channels.end; channel += Lanes) body(set, row, count, channel, Lanes);
                if (channel < channels.end) body(set, row, count, channel, channels.end - channel);
            }
        }
    }

    /// Calls `body(set, row, channel)` for each run of inner positions.
    void for_each_run(const auto& body) const {
        for (std::int64_t set = sets.begin; set < sets.end; ++set) {
            for (std::int64_t row = rows.begin; row < rows.end; ++row) {
                for (std::int64_t channel = channels.begin; channel < channels.end; ++channel)
                    body(set, row, channel);
            }
        }
    }

    /// The processor's own prefetch does not follow a walk down the columns.
    void fetch_later_rows(const T* in_x, const T* in_dy, std::int64_t row) const {
        if (row + rows_at_once >= rows.end) return;
        __builtin_prefetch(in_x + rows_at_once * x.strides[1], 0, 2);
        if (Backward) __builtin_prefetch(in_dy + rows_at_once * dy.strides[1], 0, 2);
    }

    T* start(const View& view, std::int64_t set, std::int64_t row, std::int64_t channel) const {
        return &view.at<T>(set, row, channel, inner.begin);
    }
};

template <class T, bool Backward>
[[gnu::flatten]] void sum_channels(const Block& block) {
    const Operands<T, Backward> in(block);
    const View& centers = block.views[2];
    const View& totals = block.views[3];
    for (std::int64_t set = in.sets.begin; block.first && set < in.sets.end; ++set) {
        for (std::int64_t channel = in.channels.begin; channel < in.channels.end; ++channel) {
            totals.at<double>(0, set, channel) = totals.at<double>(1, set, channel) = 0;
        }
    }
    if (in.is_channels_last()) {
        in.template for_each_column<lanes<double>>(
            [&](auto set, auto row, auto count, auto channel, std::int64_t width) {
                const T* x = in.start(in.x, set, row, channel);
                const T* dy = in.start(in.dy, set, row, channel);
                const Vec<double> center = load_wide(&centers.at<T>(set, channel), width);
                Sums<Backward> sums;
                for (std::int64_t i = 0; i < count; ++i) {
                    in.fetch_later_rows(x + i * in.x.strides[1], dy + i * in.dy.strides[1], row + i);
                    sums.add(x + i * in.x.strides[1], dy + i * in.dy.strides[1], center, width);
                }
                double* plain = &totals.at<double>(0, set, channel);
                double* product = &totals.at<double>(1, set, channel);
                store_some(plain, load_some(plain, width) + sums.plain, width);
                store_some(product, load_some(product, width) + sums.product, width);
            });
        return;
    }
    in.for_each_run([&](auto set, auto row, auto channel) {
        constexpr int width = lanes<double>;
        const T* x = in.start(in.x, set, row, channel);
        const T* dy = in.start(in.dy, set, row, channel);
        const Vec<double> center = splat<double>(centers.at<T>(set, channel));
        const std::int64_t length = in.inner.size();
        Sums<Backward> even;
        Sums<Backward> odd;
        std::int64_t i = 0;
        for (; i + 2 * width <= length; i += 2 * width) {
            even.add(x + i, dy + i, center, width);
            odd.add(x + i + width, dy + i + width, center, width);
        }
        for (; i < length; i += width) {
            even.add(x + i, dy + i, lane_numbers<double>() < static_cast<double>(length - i) ? center : 0,
                     length - i);
        }
        totals.at<double>(0, set, channel) += sum_lanes(even.plain + odd.plain);
        totals.at<double>(1, set, channel) += sum_lanes(even.product + odd.product);
    });
}

/// The coefficients of each lane, and the map that they give.
template <class T, bool Backward>
struct Affine {
    Vec<T> unit;
    Vec<T> center;
    Vec<T> scale;
    Vec<T> shift;
    Vec<T> slope;

    /// `read` makes a vector from an address. `first` is the first channel's first coefficient.
    Affine(const T* first, std::int64_t row_step, const auto& read)
        : unit(read(first + unit_row * row_step)),
          center(read(first + center_row * row_step)),
          scale(read(first + scale_row * row_step)),
          shift(read(first + shift_row * row_step)),
          slope(read(first + slope_row * row_step)) {}

    void apply(const T* x, const T* dy, T* result, std::int64_t count) const {
        const Vec<T> deviation = fma(load_some(x, count), unit, -center);
        const Vec<T> mapped =
            Backward ? fma(slope == 0 ? 0 : deviation, slope, shift) : fma(deviation, scale, shift);
        store_some(result, Backward ? fma(load_some(dy, count), scale, mapped) : mapped, count);
    }
};

template <class T, bool Backward>
[[gnu::flatten]] void map_channels(const Block& block) {
    const Operands<T, Backward> in(block);
    const View& results = block.views[3];
    const View& coefficients = block.views[2];
    const std::int64_t row_step = coefficients.strides[0];
    if (in.is_channels_last()) {
        // Loading the coefficients anew for each row costs less than a walk down the columns.
        const std::int64_t width = in.channels.size();
        const std::int64_t steps[] = {in.x.strides[1], in.dy.strides[1], results.strides[1]};
        for (std::int64_t set = in.sets.begin; set < in.sets.end; ++set) {
            const T* first = &coefficients.at<T>(0, set, in.channels.begin);
            const T* x = in.start(in.x, set, in.rows.begin, in.channels.begin);
            const T* dy = in.start(in.dy, set, in.rows.begin, in.channels.begin);
            T* result = in.start(results, set, in.rows.begin, in.channels.begin);
            for (std::int64_t row = 0, rows = in.rows.size(); row < rows; ++row) {
                for (std::int64_t i = 0; i < width; i += lanes<T>) {
                    const Affine<T, Backward> affine(first + i, row_step,
                                                     [&](const T* own) { return load_some(own, width - i); });
                    affine.apply(x + row * steps[0] + i, dy + row * steps[1] + i, result + row * steps[2] + i,
                                 width - i);
                }
            }
        }
        return;
    }
    in.for_each_run([&](auto set, auto row, auto channel) {
        const Affine<T, Backward> affine(&coefficients.at<T>(0, set, channel), row_step,
                                         [](const T* own) { return splat(*own); });
        const T* x = in.start(in.x, set, row, channel);
        const T* dy = in.start(in.dy, set, row, channel);
        T* result = in.start(results, set, row, channel);
        const std::int64_t length = in.inner.size();
        for (std::int64_t i = 0; i < length; i += lanes<T>) affine.apply(x + i, dy + i, result + i, length - i);
    });
}

template <class T>
constexpr ChannelKernels<T> compiled{sum_channels<T, false>, sum_channels<T, true>, map_channels<T, false>,
                                     map_channels<T, true>};

}  // namespace

TILEGRAD_KERNELS(ChannelKernels<float>) { return compiled<float>; }
TILEGRAD_KERNELS(ChannelKernels<double>) { return compiled<double>; }

}  // namespace tilegrad::detail
