// Resample calls, for up to three neighbouring axes at once. Table i has the starts of its rows, and from
// first_taps[i] on, the indices of its taps. An axis without a table has length 1.
#define IS_DILATED 0
#include "windows.cl"

#define TAPS_OF(i) {table##i[pixel[i]], table##i[pixel[i] + 1]}
#define SOURCE_OF(i, tap) table##i[first_taps[i] + (tap)]

KERNEL(weigh) {
    FOR_PIXELS();
    const Span columns = TAPS_OF(2);
    T sums[W] = {0};
    Index slice = 0;
    Index row = 0;
#if has_table0
    const Span slices = TAPS_OF(0);
    for (Index i = slices.first; i < slices.end; ++i) {
        slice = SOURCE_OF(0, i);
#endif
        T of_slice[W] = {0};
#if has_table1
        const Span rows = TAPS_OF(1);
        for (Index j = rows.first; j < rows.end; ++j) {
            row = SOURCE_OF(1, j);
#endif
            T of_row[W] = {0};
            const Index row_start = source_start + (slice * source_rows + row) * source_columns * channels;
            for (Index k = columns.first; k < columns.end; ++k) {
                T values[W];
                READ(values, source, row_start + SOURCE_OF(2, k) * channels, source_step)
                EACH(w) of_row[w] = fma(values[w], weights2[k], of_row[w]);
            }
#if has_table1
            EACH(w) of_slice[w] = fma(of_row[w], weights1[j], of_slice[w]);
        }
#else
        EACH(w) of_slice[w] = of_row[w];
#endif
#if has_table0
        EACH(w) sums[w] = fma(of_slice[w], weights0[i], sums[w]);
    }
#else
    EACH(w) sums[w] = of_slice[w];
#endif
#if MAKES_BYTES
    EACH(w) sums[w] = to_even ? rint(sums[w]) : sums[w] + rounding_bias;
#endif
    WRITE(target, target_at, target_step, sums)
}

#define FIND_SOURCE(i, name)                                      \
    const Span taps##i = TAPS_OF(i);                              \
    is_found = is_found && taps##i.first < taps##i.end;       \
    name = is_found ? SOURCE_OF(i, taps##i.first) : 0

// Each output is a copy of one input, or zero.
KERNEL(move) {
    FOR_PIXELS();
    bool is_found = true;
    Index slice = 0, row = 0, column = 0;
#if has_table0
    FIND_SOURCE(0, slice);
#endif
#if has_table1
    FIND_SOURCE(1, row);
#endif
    FIND_SOURCE(2, column);
    T values[W] = {0};
    if (is_found) {
        READ(values, source, source_start + ((slice * source_rows + row) * source_columns + column) * channels,
             source_step)
    }
    WRITE(target, target_at, target_step, values)
}
