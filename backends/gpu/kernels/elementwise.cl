// Map, Copy and Check calls.
#include "formula.cl"

#define GET_INPUT(i) GET(input##i, x##i);
#define INPUT(i) input##i[w]

KERNEL(map) {
    FOR_ELEMENTS();
    FOR_INPUTS(GET_INPUT)
    T results[W];
    EACH(w) { FORMULA(T, results[w]) }
    PUT(y, results)
}

KERNEL(copy) {
    FOR_ELEMENTS();
    GET(values, x)
    PUT(y, values)
}

KERNEL(add) {
    FOR_ELEMENTS();
    GET(parts, part)
    GET(totals, total)
    EACH(w) totals[w] += parts[w];
    PUT(total, totals)
}

// x is contiguous along its columns, and y along its rows. A tile turns in shared memory, so both are coalesced.
KERNEL(transpose) {
    SHARED T tile[32][33];
    Index rest = GROUP;
    const Index first_row = 32 * take_digit(&rest, row_tiles);
    const Index first_column = 32 * take_digit(&rest, column_tiles);
    LOCATE(rest);
    const int along = THREAD % 32;
    UNROLL for (int across = THREAD / 32, turn = 0; turn < 4; ++turn, across += 8) {
        if (first_row + across < rows && first_column + along < columns)
            tile[across][along] = LOAD(x, OFFSET(x) + (first_row + across) * row_step + first_column + along);
    }
    BARRIER();
    UNROLL for (int across = THREAD / 32, turn = 0; turn < 4; ++turn, across += 8) {
        if (first_row + along < rows && first_column + across < columns)
            STORE(y, OFFSET(y) + (first_column + across) * column_step + first_row + along, tile[along][across]);
    }
}

KERNEL(check) {
    if (THREAD_INDEX < count && flags[THREAD_INDEX] == 0) {
        REPORT(0, 0, 0)
    }
}
