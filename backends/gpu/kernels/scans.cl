// The Lines calls that order or scan a line.
#include "lanes.cl"

#define NO_KEY (~0UL)

// An unsigned number with the order of `value`. NaN is the largest, and both zeros are one.
FUNCTION ulong sort_key(T value) {
#if !T_IS_FLOATING
    return (ulong)value ^ (1UL << 63);
#else
#if T_IS_DOUBLE
    const ulong bits = as_ulong(value + 0);
#else
    const ulong bits = (ulong)as_uint(value + 0) << 32;
#endif
    return IS_NAN(value) ? NO_KEY : bits ^ (bits >> 63 != 0 ? NO_KEY : 1UL << 63);
#endif
}

KERNEL(extreme) {
    SHARED ulong room[256];
    FOR_LINES();
    ulong own = 0;
    ulong place = NO_KEY;
    EACH_POSITION(j) {
        const T value = x[AT(j)];
        const ulong key = largest || IS_NAN(value) ? sort_key(value) : ~sort_key(value);
        if (key > own || place == NO_KEY) {
            own = key;
            place = j;
        }
    }
    ulong best = own;
    COMBINE(best, room, GREATER);
    if (own != best) place = NO_KEY;
    COMBINE(place, room, LESSER);
    if (leads) {
        extremes[line] = x[AT((Index)place)];
        positions[line] = place;
    }
}

// A merge sort in which each element finds its own place. This puts it in order within its run, by counting.
KERNEL(sort_runs) {
    if (THREAD_INDEX >= count) return;
    Index outer = THREAD_INDEX;
    const Index own = take_digit(&outer, line_length);
    const Index column = take_digit(&outer, inner);
    const Index start = outer * x_steps[0] + column * x_steps[2];
    const ulong flip = descending ? NO_KEY : 0;
    const ulong key = sort_key(LOAD(x, start + own * x_steps[1])) ^ flip;
    const Index first = own / RUN * RUN;
    Index place = THREAD_INDEX - own + first;
    for (Index j = first; j < LESSER(first + RUN, line_length.by); ++j) {
        const ulong other = sort_key(LOAD(x, start + j * x_steps[1])) ^ flip;
        place += other < key || (other == key && j < own);
    }
    keys[place] = key;
    positions[place] = own;
}

// Joins neighbouring runs. Of equal keys, those of the first run come first.
KERNEL(merge_runs) {
    if (THREAD_INDEX >= count) return;
    Index line = THREAD_INDEX;
    const Index own = take_digit(&line, line_length);
    const Index start = line * line_length.by;
    const Index run = (Index)1 << run_bits;
    const ulong key = earlier_keys[THREAD_INDEX];
    const bool is_second = (own & run) != 0;
    const Index other = LESSER((own ^ run) >> run_bits << run_bits, line_length.by);
    Index low = other;
    for (Index high = LESSER(other + run, line_length.by); low < high;) {
        const Index middle = (low + high) / 2;
        const ulong found = earlier_keys[start + middle];
        if (found < key || (found == key && is_second)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    const Index place = start + (own & ~run) + (low - other);
    keys[place] = key;
    positions[place] = earlier_positions[THREAD_INDEX];
}

// Each lane takes one stretch of the line, and starts from the sum of those before it.
KERNEL(cumulative_sum) {
#if T_IS_FLOATING
    typedef Wide Total;
#else
    typedef ulong Total;
#endif
    SHARED Total room[256];
    FOR_LINES();
    const Index stretch = (line_length + lanes - 1) >> lane_bits;
    const Index end = LESSER((lane + 1) * stretch, line_end);
    Total total = 0;
    for (Index j = lane * stretch; lane + 1 < lanes && j < end; ++j) total += x[AT(j)];
    room[THREAD] = total;
    BARRIER();
    total = 0;
    for (int k = 0; k < lane; ++k) total += room[first_lane + k * lane_step];
    for (Index j = lane * stretch; j < end; ++j) y[AT(j)] = total += x[AT(j)];
}

// A thread walks each line.
KERNEL(scan) {
    if (THREAD_INDEX >= count) return;
    Index outer = THREAD_INDEX;
    const Index column = take_digit(&outer, inner);
    const Index line_start = outer * line_length * inner.by + column;
    T total = y[line_start] = x[line_start];
    for (Index j = 1; j < line_length; ++j) {
        const T term = x[AT(j)];
#if MULTIPLIES
        total *= term;
#elif has_factors
        total = term + (total == 0 || factors[AT(j)] == 0 ? 0 : factors[AT(j)] * total);
#else
        total = GREATER(total, term) + log1p(exp(total == term ? 0 : -fabs(total - term)));
#endif
        y[AT(j)] = total;
    }
}

KERNEL(search) {
    if (THREAD_INDEX >= count) return;
    GLOBAL const T* line = sorted + quotient(THREAD_INDEX, draws) * line_length;
    const ulong key = sort_key(sought[THREAD_INDEX]);
    Index low = 0;
    for (Index high = line_length; low < high;) {
        const Index middle = (low + high) / 2;
        const ulong found = sort_key(line[middle]);
        if (found < key || (found == key && above)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    positions[THREAD_INDEX] = low;
}
