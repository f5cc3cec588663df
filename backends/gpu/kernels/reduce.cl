// Reduce calls.
#include "formula.cl"
#include "lanes.cl"

#define TERM(j) (SQUARES ? LOAD(x, AT(j)) * LOAD(x, AT(j)) : LOAD(x, AT(j)) * scale)
#define INPUT(i) x##i[j]

KERNEL(sum) {
    SHARED T room[256];
    FOR_LINES();
    // Four sums keep four loads in flight.
    T sums[4] = {0, 0, 0, 0};
    const Index stride = parts.by * lanes;
    Index j = part * lanes + lane;
    for (; j + 3 * stride < line_end; j += 4 * stride) {
        UNROLL for (int k = 0; k < 4; ++k) sums[k] += TERM(j + k * stride);
    }
    for (; j < line_end; j += stride) sums[0] += TERM(j);
    T total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    COMBINE(total, room, PLUS);
    if (leads) STORE(totals, PART_AT, total / divisor);
}

KERNEL(sum_formula) {
    SHARED Wide room[256];
    FOR_LINES();
    Wide total = 0;
    EACH_POSITION(j) {
        T term;
        { FORMULA(T, term) }
        Wide wide = term;
        // The term may overflow where its share of the mean does not.
        if (!IS_FINITE(term)) { FORMULA(Wide, wide) }
        total += wide * scale;
    }
    COMBINE(total, room, PLUS);
    if (leads) totals[part] = total;
}
