// Pool calls. Backward, each input gathers from the windows that hold it.
#include "windows.cl"

// This axis's factor in the divisor of a mean. `limit` is the end of the padding if that counts, and else 0.
FUNCTION T weight_of(WindowAxis axis, Index window, Index limit) {
    if (limit > 0) return taps_before(axis, window_start(axis, window), limit);
    const Span inside = taps_inside(axis, window);
    return GREATER(inside.end - inside.first, 1);
}
#define DIVISOR_OF(at)                                                                          \
    (common_divisor != 0 ? common_divisor                                                       \
                         : weight_of(axes[0], at[0], limits[0]) * weight_of(axes[1], at[1], limits[1]) * \
                               weight_of(axes[2], at[2], limits[2]))

KERNEL(mean) {
    FOR_PIXELS();
    DECLARE_WINDOW();
    SUM sums[W] = {0};
    T values[W];
    EACH_TAP(pixel) {
        READ(values, source, source_start + INPUT_NUMBER * channels, source_step)
        // Scaled by a power of two, the sum is no larger than the mean, and has the same bits.
        EACH(w) sums[w] += values[w] * scale;
    }
    const SUM divisor = DIVISOR_OF(pixel) * scale;
    EACH(w) values[w] = sums[w] / divisor;
    WRITE(target, target_at, target_step, values)
}

KERNEL(mean_gradient) {
    FOR_PIXELS();
    DECLARE_WINDOW();
    T sums[W] = {0};
    EACH_WINDOW(pixel) {
        T values[W];
        READ(values, source, source_start + WINDOW_NUMBER * channels, source_step)
        const T share = 1 / DIVISOR_OF(window);
        EACH(w) sums[w] = fma(values[w], share, sums[w]);
    }
    WRITE(target, target_at, target_step, sums)
}

// The first maximum wins, or the last NaN.
KERNEL(maximum) {
    FOR_PIXELS();
    DECLARE_WINDOW();
    T best[W];
    Index found[W];
    EACH(w) {
        best[w] = -INFINITY;
        found[w] = -1;
    }
    EACH_TAP(pixel) {
        T values[W];
        READ(values, source, source_start + INPUT_NUMBER * channels, source_step)
        EACH(w) {
            if (values[w] > best[w] || IS_NAN(values[w]) || found[w] < 0) {
                best[w] = values[w];
                found[w] = BY_TAPS ? TAP_NUMBER : INPUT_NUMBER;
            }
        }
    }
    WRITE(target, target_at, target_step, best)
#if has_winners
    WRITE_AS(winners, target_at, target_step, found, AS_IS)
#endif
}

KERNEL(maximum_gradient) {
    FOR_PIXELS();
    DECLARE_WINDOW();
    T sums[W] = {0};
    EACH_WINDOW(pixel) {
        T values[W];
        Index found[W];
        READ(values, source, source_start + WINDOW_NUMBER * channels, source_step)
        READ_AS(found, winners, source_start + WINDOW_NUMBER * channels, source_step, AS_IS)
        const Index own = BY_TAPS ? TAP_NUMBER : NUMBER_IN(inputs, pixel[0], pixel[1], pixel[2]);
        EACH(w) sums[w] += found[w] == own ? values[w] : 0;
    }
    WRITE(target, target_at, target_step, sums)
}

KERNEL(tap_positions) {
    FOR_PIXELS();
    DECLARE_WINDOW();
    Index found[W];
    READ_AS(found, source, target_at, target_step, AS_IS)
    EACH(w) {
        Index place[3];
        UNROLL for (int i = 2; i >= 0; --i)
            place[i] = window_start(axes[i], pixel[i]) + tap_distance(axes[i], take_digit(found + w, taps[i]));
        found[w] = INPUT_NUMBER;
    }
    WRITE_AS(target, target_at, target_step, found, AS_IS)
}
