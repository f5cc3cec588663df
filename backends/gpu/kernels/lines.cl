// The Lines calls that hold whole lines. A line is read several times, which the caches make cheap.
#include "lanes.cl"

// It may miss a NaN, which then shows in the sum of the exponentials.
#define LARGER(a, b) ((b) > (a) ? (b) : (a))

// Declares `name`: the terms at all positions j of the line, joined.
#define TOTAL(type, name, start, join, term)    \
    type name = start;                          \
    EACH_POSITION(j) {                          \
        const type own = term;                  \
        name = join(name, own);                 \
    }                                           \
    COMBINE(name, room, join)
#define SUM(type, name, term) TOTAL(type, name, 0, PLUS, term)
#define PEAK(type, name, term) TOTAL(type, name, -INFINITY, LARGER, term)

#if has_weight
#define WEIGHT(j) weight[j]
#else
#define WEIGHT(j) ((T)1)
#endif

KERNEL(softmax) {
    SHARED T room[256];
    FOR_LINES();
    PEAK(T, peak, x[AT(j)]);
    if (zero_if_masked && peak == -INFINITY) peak = 0;
    SUM(T, sum, exp(x[AT(j)] - peak));
    const T scale = sum == 0 ? 0 : 1 / sum;
    EACH_POSITION(j) {
        const T grown = exp(x[AT(j)] - peak);
        y[AT(j)] = zero_if_masked && grown == 0 ? 0 : grown * scale;
    }
}

KERNEL(softmax_gradient) {
    SHARED T room[256];
    FOR_LINES();
    SUM(T, expected, STRONG_PRODUCT(y[AT(j)], dy[AT(j)]));
    EACH_POSITION(j) dx[AT(j)] = STRONG_PRODUCT(y[AT(j)], dy[AT(j)] - expected);
}

KERNEL(log_softmax) {
    SHARED T room[256];
    FOR_LINES();
    PEAK(T, peak, x[AT(j)]);
    SUM(T, sum, exp(x[AT(j)] - peak));
    const T log_sum = log(sum);
    EACH_POSITION(j) y[AT(j)] = (x[AT(j)] - peak) - log_sum;
}

KERNEL(log_softmax_gradient) {
    SHARED T room[256];
    FOR_LINES();
    SUM(T, sum, dy[AT(j)]);
    EACH_POSITION(j) {
        const T share = exp(y[AT(j)]);
        dx[AT(j)] = dy[AT(j)] - STRONG_PRODUCT(share, sum);
    }
}

// Declares `of_input`, one over the standard deviation, and `of_deviation`, which makes NORMALIZED(j). Wide holds
// the squares of any float32. Float64 has nothing wider, so it is scaled to about 1 and centered twice.
#if T_IS_DOUBLE
#define DEVIATION(j) ((x[AT(j)] / unit - mean) - rest)
#define STANDARDIZE()                                                                                   \
    PEAK(Wide, peak, fabs(x[AT(j)]));                                                                   \
    const Wide unit = GREATER(as_double(as_ulong(peak) & 0x7FF0000000000000UL), 0x1p-1022);             \
    SUM(Wide, mean, x[AT(j)] / unit);                                                                   \
    mean = centered ? mean / line_length : 0;                                                           \
    SUM(Wide, rest, x[AT(j)] / unit - mean);                                                            \
    rest = centered ? rest / line_length : 0;                                                           \
    SUM(Wide, squares, DEVIATION(j) * DEVIATION(j));                                                    \
    const Wide spread = hypot(sqrt(squares / line_length) * unit, sqrt(eps));                           \
    Wide of_input = 1 / spread;                                                                         \
    Wide of_deviation = squares == 0 && spread > 0 ? 0 : unit / spread
#else
#define DEVIATION(j) (x[AT(j)] - mean)
#define STANDARDIZE()                                          \
    SUM(Wide, mean, x[AT(j)]);                                 \
    mean = centered ? mean / line_length : 0;                  \
    SUM(Wide, squares, DEVIATION(j) * DEVIATION(j));           \
    Wide of_input = 1 / sqrt(squares / line_length + eps);     \
    Wide of_deviation = of_input
#endif
#define NORMALIZED(j) ((T)(DEVIATION(j) * of_deviation))

KERNEL(layer_norm) {
    SHARED Wide room[256];
    FOR_LINES();
    STANDARDIZE();
#if has_bias
    EACH_POSITION(j) y[AT(j)] = fma(NORMALIZED(j), WEIGHT(j), bias[j]);
#else
    EACH_POSITION(j) y[AT(j)] = NORMALIZED(j) * WEIGHT(j);
#endif
}

KERNEL(layer_norm_gradient) {
    SHARED Wide room[256];
    FOR_LINES();
    STANDARDIZE();
    // A line that has no share in the loss gets zeros, whatever it holds.
    bool is_unused = !IS_FINITE((T)of_input) || of_input == 0;
    for (Index j = 0; is_unused && j < line_end; ++j) is_unused = dy[AT(j)] == 0;
    SUM(Wide, correlation, dy[AT(j)] * WEIGHT(j) * NORMALIZED(j));
    SUM(Wide, total, dy[AT(j)] * WEIGHT(j));
    const T slope = correlation / line_length;
    const T offset = centered ? total / line_length : 0;
    EACH_POSITION(j) {
        const T normalized = is_unused ? 0 : NORMALIZED(j);
        const T own = dy[AT(j)];
        dx[AT(j)] = is_unused ? 0 : (own * WEIGHT(j) - fma(normalized, slope, offset)) * (T)of_input;
#if has_weight_terms
        weight_terms[AT(j)] = own * normalized;
#endif
    }
}

// Declares the line's `label`, which is -1 if it is ignored or wrong, and `label_weight`.
#define READ_LABEL()                                                      \
    long label = line < lines ? labels[line] : ignore_index;              \
    if (label == ignore_index) {                                          \
        label = -1;                                                       \
    } else if (label < 0 || label >= line_length) {                       \
        REPORT(label, line_length, ignore_index)                          \
        label = -1;                                                       \
    }                                                                     \
    const T label_weight = label < 0 ? 0 : WEIGHT(label)

KERNEL(cross_entropy) {
    SHARED T room[256];
    FOR_LINES();
    READ_LABEL();
    PEAK(T, peak, x[AT(j)]);
    SUM(T, sum, exp(x[AT(j)] - peak));
    const T log_sum = log(sum);
    const T surprise = label < 0 ? 0 : (peak - x[AT(label)]) + log_sum;
    T loss = STRONG_PRODUCT((1 - smoothing) * label_weight, surprise);
#if IS_SMOOTHED
    const T share = smoothing / line_length;
    SUM(T, spread, STRONG_PRODUCT(((peak / 2 - x[AT(j)] / 2) + log_sum / 2) * (2 * share), WEIGHT(j)));
    loss += spread;
#endif
    if (leads) {
        losses[line] = label < 0 ? 0 : loss;
        label_weights[line] = label_weight;
    }
}

KERNEL(cross_entropy_gradient) {
    SHARED T room[256];
    FOR_LINES();
    READ_LABEL();
    const T share = smoothing / line_length;
    const T label_share = (1 - smoothing) * label_weight;
#if IS_SMOOTHED
    SUM(T, even_shares, WEIGHT(j) * share);
#else
    const T even_shares = 0;
#endif
    PEAK(T, peak, x[AT(j)]);
    SUM(T, sum, exp(x[AT(j)] - peak));
    const T upstream = line < lines ? dy[line * dy_step] : 0;
    const T scale = (label_share + even_shares) / sum;
    const bool is_unused = label < 0 || upstream == 0 || label_share + even_shares == 0;
    EACH_POSITION(j) {
        const T target = WEIGHT(j) * share + (j == label ? label_share : 0);
        dx[AT(j)] = is_unused ? 0 : fma(exp(x[AT(j)] - peak), scale, -target) * upstream;
    }
}
