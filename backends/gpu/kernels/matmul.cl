// Matrix products. Each operand's `steps` are those between its rows and between its columns.

#if T_IS_FLOATING
#define MULTIPLY_ADD(a, b, c) fma(a, b, c)
#else
#define MULTIPLY_ADD(a, b, c) ((T)((ulong)(a) * (ulong)(b) + (ulong)(c)))
#endif
#define A(row, k) LOAD(a, a_start + (row) * a_steps[0] + (k) * a_steps[1])
#define B(k, column) LOAD(b, b_start + (k) * b_steps[0] + (column) * b_steps[1])
#define C(row, column) c[c_start + (row) * c_steps[0] + (column) * c_steps[1]]
#define FIND_MATRICES(number)             \
    LOCATE(number);                       \
    const Index a_start = OFFSET(a);      \
    const Index b_start = OFFSET(b);      \
    const Index c_start = OFFSET(c)

// Works out a `sum` that is NaN again, without the terms that have a strong zero.
#define REPAIR(sum, row, column)                                                              \
    if ((zeros[0] || zeros[1]) && IS_NAN(sum)) {                                              \
        T again = 0;                                                                          \
        for (Index k = 0; k < depth && !IS_NAN(again); ++k) {                                 \
            const T left = A(row, k);                                                         \
            const T right = B(k, column);                                                     \
            if (!(zeros[0] && left == 0) && !(zeros[1] && right == 0)) again = MULTIPLY_ADD(left, right, again); \
        }                                                                                     \
        sum = again;                                                                          \
    }

// A group makes a tile of 64 by 64, and each thread 4 by 4 of it.
KERNEL(product) {
    SHARED T a_tile[16][68];
    SHARED T b_tile[16][68];
    Index rest = GROUP;
    const Index first_column = 64 * take_digit(&rest, column_tiles);
    const Index first_row = 64 * take_digit(&rest, row_tiles);
    FIND_MATRICES(rest);
    const int own_row = 4 * (THREAD / 16);
    const int own_column = 4 * (THREAD % 16);
    const bool has_work = first_row + own_row < rows && first_column + own_column < columns;
    T sums[4][4] = {{0}};
    for (Index first_k = 0; first_k < depth; first_k += 16) {
        // Neighbouring threads load along the axis on which the elements are neighbours.
        UNROLL for (int turn = 0; turn < 4; ++turn) {
            const int i = THREAD + 256 * turn;
            const int a_k = a_steps[1] == 1 ? i % 16 : i / 64;
            const int row = a_steps[1] == 1 ? i / 16 : i % 64;
            a_tile[a_k][row] = first_row + row < rows && first_k + a_k < depth ? A(first_row + row, first_k + a_k) : 0;
            const int b_k = b_steps[1] == 1 ? i / 64 : i % 16;
            const int column = b_steps[1] == 1 ? i % 64 : i / 16;
            b_tile[b_k][column] =
                first_column + column < columns && first_k + b_k < depth ? B(first_k + b_k, first_column + column) : 0;
        }
        BARRIER();
        if (has_work) {
            UNROLL for (int k = 0; k < 16; ++k) {
                UNROLL for (int i = 0; i < 4; ++i) {
                    UNROLL for (int j = 0; j < 4; ++j)
                        sums[i][j] = MULTIPLY_ADD(a_tile[k][own_row + i], b_tile[k][own_column + j], sums[i][j]);
                }
            }
        }
        BARRIER();
    }
    UNROLL for (int i = 0; i < 4; ++i) {
        UNROLL for (int j = 0; j < 4; ++j) {
            const Index row = first_row + own_row + i;
            const Index column = first_column + own_column + j;
            if (row >= rows || column >= columns) continue;
            T sum = sums[i][j];
            REPAIR(sum, row, column)
#if has_bias
            sum += bias[OFFSET(bias) + column * bias_steps[1]];
#endif
            C(row, column) = sum;
        }
    }
}

// After a library's product with strong zeros in a. What is not finite in b shows in every row of its column of c,
// so the first row tells which columns to look at.
KERNEL(repair_columns) {
    Index rest = GROUP;
    const Index column = 32 * take_digit(&rest, column_tiles) + THREAD % 32;
    FIND_MATRICES(rest);
    const bool is_suspect = column < columns && !IS_FINITE(C(0, column));
    BARRIER();
    for (Index row = THREAD / 32; is_suspect && row < rows; row += 8) {
        REPAIR(C(row, column), row, column)
    }
}

// Likewise, with strong zeros on both sides.
KERNEL(repair_elements) {
    Index rest = THREAD_INDEX;
    if (rest >= count) return;
    const Index column = take_digit(&rest, all_columns);
    const Index row = take_digit(&rest, all_rows);
    FIND_MATRICES(rest);
    REPAIR(C(row, column), row, column)
}
