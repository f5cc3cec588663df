// Conv calls, on channels-last tensors. A row is one output pixel of one sample.
#include "windows.cl"

// Declares the `sample` and the `pixel` of a row of something with these spatial sizes.
#define FIND_PIXEL(row, sizes)                                    \
    Index sample = (row);                                         \
    Index pixel[3];                                               \
    UNROLL for (int i = 2; i >= 0; --i) pixel[i] = take_digit(&sample, sizes[i])
#define VOLUME(sizes) (sizes[0].by * sizes[1].by * sizes[2].by)
#define FOR_THREAD(rest)          \
    Index rest = THREAD_INDEX;    \
    if (rest >= count) return

// Declares the `place` that tap `number` of the pixel's window reads, and whether that `is_inside`.
#define FIND_PLACE(number)                                                                                \
    Index tap_rest = (number);                                                                            \
    Index place[3];                                                                                       \
    bool is_inside = true;                                                                                \
    UNROLL for (int i = 2; i >= 0; --i) {                                                                 \
        place[i] = window_start(axes[i], pixel[i]) + tap_distance(axes[i], take_digit(&tap_rest, taps[i])); \
        is_inside = is_inside && place[i] >= 0 && place[i] < axes[i].input;                               \
    }

#if has_bias
#define START_FROM_BIAS(sums, channel) T sums[W]; EACH(w) sums[w] = bias[(channel) + w]
#else
#define START_FROM_BIAS(sums, channel) T sums[W] = {0}
#endif

// Writes the windows of some rows as (row, group, tap, channel of the group).
KERNEL(unfold) {
    FOR_THREAD(rest);
    DECLARE_WINDOW();
    const Index within = W * take_digit(&rest, group_packs);
    const Index tap_number = take_digit(&rest, all_taps);
    const Index channel = take_digit(&rest, groups) * W * group_packs.by + within;
    FIND_PIXEL(first_row + rest, outputs);
    FIND_PLACE(tap_number)
    T values[W] = {0};
    if (is_inside) {
        READ(values, x, (sample * VOLUME(inputs) + INPUT_NUMBER) * channels + channel, 1)
    }
    WRITE(windows, THREAD_INDEX * W, 1, values)
}

// The transpose of unfold, for the samples from `first_sample` on. Those that began in earlier rows are added to.
KERNEL(fold) {
    FOR_THREAD(rest);
    DECLARE_WINDOW();
    const Index within = W * take_digit(&rest, group_packs);
    const Index group = take_digit(&rest, groups);
    FIND_PIXEL(rest, inputs);
    const Index at = first_sample * VOLUME(inputs) * channels + THREAD_INDEX * W;
    const Index sample_row = (first_sample + sample) * VOLUME(outputs) - first_row;
    START_FROM_BIAS(sums, group * W * group_packs.by + within);
    if (sample_row < 0) {
        READ(sums, x, at, 1)
    }
    EACH_WINDOW(pixel) {
        const Index row = sample_row + WINDOW_NUMBER;
        if (row < 0 || row >= rows) continue;
        T values[W];
        READ(values, windows, ((row * groups.by + group) * all_taps.by + TAP_NUMBER) * W * group_packs.by + within, 1)
        EACH(w) sums[w] += values[w];
    }
    WRITE(x, at, 1, sums)
}

// The direct kernels serve groups too small for a product. Their weight is (tap, input of the group, output). With
// W above 1, each group has one input and one output.

KERNEL(direct_forward) {
    FOR_THREAD(rest);
    DECLARE_WINDOW();
    const Index output = W * take_digit(&rest, packs);
    const Index first_input = quotient(output, group_outputs) * group_inputs.by;
    FIND_PIXEL(rest, outputs);
    START_FROM_BIAS(sums, output);
    EACH_TAP(pixel) {
        for (Index i = 0; i < (W > 1 ? 1 : group_inputs.by); ++i) {
            T values[W], factors[W];
            READ(values, x, (sample * VOLUME(inputs) + INPUT_NUMBER) * channels + first_input + i, 1)
            READ(factors, weight, (TAP_NUMBER * group_inputs.by + i) * out_channels + output, 1)
            EACH(w) sums[w] = fma(values[w], factors[w], sums[w]);
        }
    }
    WRITE(y, THREAD_INDEX * W, 1, sums)
}

KERNEL(direct_input_gradient) {
    FOR_THREAD(rest);
    DECLARE_WINDOW();
    const Index input = W * take_digit(&rest, packs);
    Index group = input;
    const Index within = take_digit(&group, group_inputs);
    FIND_PIXEL(rest, inputs);
    START_FROM_BIAS(sums, input);
    EACH_WINDOW(pixel) {
        for (Index i = 0; i < (W > 1 ? 1 : group_outputs.by); ++i) {
            const Index output = group * group_outputs.by + i;
            T values[W], factors[W];
            READ(values, y, (sample * VOLUME(outputs) + WINDOW_NUMBER) * out_channels + output, 1)
            READ(factors, weight, (TAP_NUMBER * group_inputs.by + within) * out_channels + output, 1)
            EACH(w) sums[w] = fma(values[w], factors[w], sums[w]);
        }
    }
    WRITE(x, THREAD_INDEX * W, 1, sums)
}

// Each part of the rows gives a whole weight, and those are added afterwards.
KERNEL(direct_weight_gradient) {
    FOR_THREAD(part);
    DECLARE_WINDOW();
    const Index output = W * take_digit(&part, packs);
    const Index input = quotient(output, group_outputs) * group_inputs.by + take_digit(&part, group_inputs);
    const Index tap_number = take_digit(&part, all_taps);
    T sums[W] = {0};
    for (Index row = part * part_rows; row < LESSER((part + 1) * part_rows, rows); ++row) {
        FIND_PIXEL(row, outputs);
        FIND_PLACE(tap_number)
        if (!is_inside) continue;
        T values[W], factors[W];
        READ(values, x, (sample * VOLUME(inputs) + INPUT_NUMBER) * channels + input, 1)
        READ(factors, y, row * out_channels + output, 1)
        EACH(w) {
            const bool is_zero = (zeros[0] && values[w] == 0) || (zeros[1] && factors[w] == 0);
            sums[w] = is_zero ? sums[w] : fma(values[w], factors[w], sums[w]);
        }
    }
    WRITE(weights, THREAD_INDEX * W, 1, sums)
}
