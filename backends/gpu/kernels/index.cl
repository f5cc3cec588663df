// Index calls. A thread has one pick of (outer, count, inner), and position[1] is its turn. The strides of the
// table leave that axis out.

// Whether `place` lies in the table. Any other is reported, but for a -1 that may be left out.
#define REQUIRE_INSIDE(place)                                             \
    const bool is_inside = place >= 0 && place < table_length;            \
    if (!is_inside && !(place == -1 && has_background)) {                 \
        REPORT(place, table_length, 0)                                    \
    }

KERNEL(take) {
    FOR_ELEMENTS();
    const long place = index[OFFSET(index)];
    REQUIRE_INSIDE(place)
    if (is_inside) {
        picks[OFFSET(picks)] = table[OFFSET(table) + (Index)place * table_step];
    } else if (!has_background) {
        picks[OFFSET(picks)] = 0;
    }
}

// The picks are sorted by their places. The first of each place serves them all, in order, so no two threads meet.
KERNEL(scatter) {
    FOR_ELEMENTS();
    const Index line = OFFSET(keys);
    const long key = keys[line + position[1]];
    if (position[1] > 0 && keys[line + position[1] - 1] == key) return;
    const long place = (ulong)key ^ (1UL << 63);
    REQUIRE_INSIDE(place)
    if (!is_inside) return;
    const Index at = OFFSET(table) + (Index)place * table_step;
    T value = table[at];
    for (Index j = position[1]; j < lengths[1].by && keys[line + j] == key; ++j) {
        const T pick = picks[OFFSET(picks) + (Index)turns[line + j] * pick_step];
        if ((KEEPS_LARGEST && pick <= value) || (KEEPS_SMALLEST && pick >= value)) continue;
        if ((KEEPS_LARGEST || KEEPS_SMALLEST) && IS_NAN(value)) break;
        value = ADDS ? value + pick : pick;
    }
    table[at] = value;
}
