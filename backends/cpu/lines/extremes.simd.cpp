#include "tilegrad/backends/cpu/lines/kernels.hpp"
#include "tilegrad/backends/cpu/simd/elementary.hpp"

namespace tilegrad::detail {
namespace {

using namespace simd;

/// Whether `candidate` displaces `best`, for numbers or vectors. NaN beats everything but NaN.
template <bool Largest, class T>
auto beats(T candidate, T best) {
    return !(Largest ? candidate <= best : candidate >= best) && best == best;  // NOLINT(misc-redundant-expression)
}

/// The best of `count` vectors that lie `stride` apart, lane by lane. `steps` gets which one each came from.
template <bool Largest, class T>
Vec<T> best_of(const T* source, std::int64_t count, std::int64_t stride, std::int64_t width, Mask<Vec<T>>& steps) {
    Vec<T> best = load_some(source, width);
    Mask<Vec<T>> step{};
    steps = step;
    for (std::int64_t i = 1; i < count; ++i) {
        step += 1;
        const Vec<T> candidate = load_some(source + i * stride, width);
        const auto wins = beats<Largest>(candidate, best);
        best = wins ? candidate : best;
        steps = wins ? step : steps;
    }
    return best;
}

/// The position of the first extreme of a line without gaps.
template <bool Largest, class T>
std::int64_t find_along(const T* line, std::int64_t length) {
    const std::int64_t vectors = length < 4 * lanes<T> ? 0 : length / lanes<T>;
    std::int64_t found = 0;
    if (vectors > 0) {
        Mask<Vec<T>> steps;
        const Vec<T> best = best_of<Largest>(line, vectors, lanes<T>, lanes<T>, steps);
        for (int lane = 0; lane < lanes<T>; ++lane) {
            const std::int64_t position = std::int64_t{steps[lane]} * lanes<T> + lane;
            const T value = best[lane];
            if (position < found ? !beats<Largest>(line[found], value) : beats<Largest>(value, line[found])) {
                found = position;
            }
        }
    }
    // On vectors the choice is a blend; on numbers it would be a branch that no predictor can learn.
    Vec<T> best = splat(line[found]);
    Mask<Vec<T>> winner = Mask<Vec<T>>{} - 1;
    Mask<Vec<T>> step{};
    for (std::int64_t i = vectors * lanes<T>; i < length; ++i, step += 1) {
        const auto wins = beats<Largest>(splat(line[i]), best);
        best = wins ? splat(line[i]) : best;
        winner = wins ? step : winner;
    }
    if (winner[0] >= 0) found = vectors * lanes<T> + winner[0];
    return found;
}

template <bool Largest, class T>
[[gnu::flatten]] void find_extremes(const Block& block) {
    const View& x = block.views[0];
    const Range inner = block.ranges[2];
    const std::int64_t begin = block.ranges[1].begin;
    const std::int64_t length = block.ranges[1].size();
    for (std::int64_t outer = block.ranges[0].begin; outer < block.ranges[0].end; ++outer) {
        const auto offer = [&](std::int64_t column, T value, std::int64_t position) {
            T& best = block.views[1].at<T>(outer, 0, column);
            if (!block.first && !beats<Largest>(value, best)) return;
            best = value;
            block.views[2].at<std::int64_t>(outer, 0, column) = begin + position;
        };
        for (std::int64_t column = inner.begin; column < inner.end; column += lanes<T>) {
            const T* line = &x.at<T>(outer, begin, column);
            if (inner.size() == 1 && x.strides[1] == 1) {
                const std::int64_t position = find_along<Largest>(line, length);
                offer(column, line[position], position);
                continue;
            }
            const std::int64_t width = inner.end - column < lanes<T> ? inner.end - column : lanes<T>;
            Mask<Vec<T>> steps;
            const Vec<T> best = best_of<Largest>(line, length, x.strides[1], width, steps);
            for (int lane = 0; lane < width; ++lane) offer(column + lane, best[lane], steps[lane]);
        }
    }
}

}  // namespace

TILEGRAD_KERNELS(ExtremeKernels) {
    return {{find_extremes<false, float>, find_extremes<true, float>},
            {find_extremes<false, double>, find_extremes<true, double>},
            {find_extremes<false, std::int64_t>, find_extremes<true, std::int64_t>}};
}

}  // namespace tilegrad::detail
