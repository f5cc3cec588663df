// Windows over three axes, depth first, as add_window describes them.

#ifndef IS_UNEVEN
#define IS_UNEVEN 0
#endif

// Starts a kernel of run_on_pixels. The thread's W values lie `source_step` or `target_step` apart.
#define FOR_PIXELS()                                                                               \
    if (THREAD_INDEX >= count) return;                                                             \
    LOCATE(THREAD_INDEX);                                                                          \
    const Index pixel[] = {position[3], position[2], position[1]};                                 \
    const Index channel = position[0] * (packs_channels ? W : 1);                                  \
    const Index plane = position[4] * (packs_channels ? 1 : W);                                    \
    const Index source_step = packs_channels ? 1 : source_plane;                                   \
    const Index target_step = packs_channels ? 1 : target_plane;                                   \
    const Index source_start = plane * source_plane + channel;                                     \
    const Index target_at = plane * target_plane + channel +                                       \
                            ((pixel[0] * lengths[2].by + pixel[1]) * lengths[1].by + pixel[2]) * channels

// The number of a point in a box with these lengths.
#define NUMBER_IN(sizes, d, h, w) (((d) * sizes[1].by + (h)) * sizes[2].by + (w))

typedef struct {
    Index input, output, taps, pad;
    Divisor stride, dilation;
} WindowAxis;
#define WINDOW_AXIS(i) {inputs[i].by, outputs[i].by, taps[i].by, pads[i], window_strides[i], dilations[i]}
#define DECLARE_WINDOW() const WindowAxis axes[] = {WINDOW_AXIS(0), WINDOW_AXIS(1), WINDOW_AXIS(2)}

typedef struct {
    Index first, end;
} Span;

FUNCTION Index window_start(WindowAxis axis, Index window) {
    return IS_UNEVEN ? (long)window * axis.input / axis.output : window * axis.stride.by - axis.pad;
}

FUNCTION Index tap_distance(WindowAxis axis, Index tap) { return IS_DILATED ? tap * axis.dilation.by : tap; }

// How many taps of a window that starts at `start` lie before `limit`.
FUNCTION Index taps_before(WindowAxis axis, Index start, Index limit) {
    if (start >= limit) return 0;
    return LESSER(axis.taps, IS_DILATED ? quotient(limit - start - 1, axis.dilation) + 1 : limit - start);
}

// The taps of a window that lie in the data.
FUNCTION Span taps_inside(WindowAxis axis, Index window) {
    const Index start = window_start(axis, window);
    const Index limit = IS_UNEVEN ? ((long)(window + 1) * axis.input + axis.output - 1) / axis.output : axis.input;
    const Span inside = {taps_before(axis, start, 0), taps_before(axis, start, limit)};
    return inside;
}

// What to try for the windows that hold an input: windows, or taps where a dilation makes those fewer.
typedef struct {
    Index first, end;
    bool are_taps;
} Candidates;

FUNCTION Candidates candidates(WindowAxis axis, Index at) {
    const Index padded = at + axis.pad;
    const Index extent = tap_distance(axis, axis.taps - 1) + 1;
    Candidates found = {0, 0, false};
    if (IS_UNEVEN) {
        found.first = (long)at * axis.output / axis.input;
        found.end = ((long)(at + 1) * axis.output + axis.input - 1) / axis.input;
    } else if (padded >= 0) {
        found.first = padded < extent ? 0 : quotient(padded - extent, axis.stride) + 1;
        found.end = LESSER(quotient(padded, axis.stride) + 1, axis.output);
    }
    if (IS_DILATED && axis.taps < found.end - found.first) {
        found.first = taps_before(axis, window_start(axis, axis.output - 1), at);
        found.end = taps_before(axis, -axis.pad, at + 1);
        found.are_taps = true;
    }
    return found;
}

// The window and the tap of a candidate. False if it does not hold `at` after all.
FUNCTION bool covers(WindowAxis axis, Index at, Index candidate, bool is_tap, Index* window, Index* tap) {
    if (is_tap) {
        *tap = candidate;
        *window = at + axis.pad - candidate * axis.dilation.by;
        return take_digit(window, axis.stride) == 0;
    }
    *window = candidate;
    *tap = at - window_start(axis, candidate);
    return !IS_DILATED || take_digit(tap, axis.dilation) == 0;
}

// Runs the next statement for each tap of the window `at` that lies in the data, at `place`.
#define EACH_TAP_OF(i, at)                                                                                    \
    for (tap[i] = inside[i].first, place[i] = window_start(axes[i], at[i]) + tap_distance(axes[i], tap[i]);   \
         tap[i] < inside[i].end; ++tap[i], place[i] += tap_distance(axes[i], 1))
#define EACH_TAP(at)                                                                                               \
    const Span inside[] = {taps_inside(axes[0], at[0]), taps_inside(axes[1], at[1]), taps_inside(axes[2], at[2])}; \
    Index tap[3], place[3];                                                                                        \
    EACH_TAP_OF(0, at) EACH_TAP_OF(1, at) EACH_TAP_OF(2, at)

// Runs the next statement for each `window` that holds the input `at`, with its `tap`.
#define EACH_WINDOW_OF(i, at)                                          \
    for (Index c##i = tried[i].first; c##i < tried[i].end; ++c##i)     \
        if (covers(axes[i], at[i], c##i, tried[i].are_taps, window + i, tap + i))
#define EACH_WINDOW(at)                                                                   \
    const Candidates tried[] = {candidates(axes[0], at[0]), candidates(axes[1], at[1]),   \
                                candidates(axes[2], at[2])};                              \
    Index window[3], tap[3];                                                              \
    EACH_WINDOW_OF(0, at) EACH_WINDOW_OF(1, at) EACH_WINDOW_OF(2, at)

#define INPUT_NUMBER NUMBER_IN(inputs, place[0], place[1], place[2])
#define WINDOW_NUMBER NUMBER_IN(outputs, window[0], window[1], window[2])
#define TAP_NUMBER NUMBER_IN(taps, tap[0], tap[1], tap[2])
