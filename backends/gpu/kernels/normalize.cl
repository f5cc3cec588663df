// Normalize calls on (sets, rows, channels, positions): sums, then coefficients for each channel, then a map. The
// arithmetic is that of backends/cpu/normalize/.
#include "lanes.cl"

// Two sums for each channel of each set, as (2, parts, sets, channels). Summing around a value from the data keeps a
// large mean from drowning the variance.
KERNEL(sum_channels) {
    SHARED double room[256];
    FOR_LINES();
    Index set = line;
    const Index channel = take_digit(&set, channels);
    const Index start = set * line_length * channels.by + channel * positions.by;
#if has_dy
    const double center = line < lines ? (T)statistics[line] : 0;
#else
    const double center = line < lines ? x[start] : 0;
#endif
    double plain = 0;
    double product = 0;
    _Pragma("unroll 4") EACH_POSITION(j) {
        const Index at = start + j + quotient(j, positions) * (channels.by - 1) * positions.by;
        const double deviation = x[at] - center;
#if has_dy
        const double term = dy[at];
#else
        const double term = deviation;
#endif
        plain += term;
        product = term == 0 ? product : fma(term, deviation, product);
    }
    COMBINE(plain, room, PLUS);
    COMBINE(product, room, PLUS);
    if (leads) {
        sums[part * lines + line] = plain;
        sums[(parts.by + part) * lines + line] = product;
    }
}

// How the map measures deviations: from the mean as T holds it, in a unit near the standard deviation.
typedef struct {
    T center;
    double rest;
    double unit;
} Deviations;

FUNCTION Deviations deviations_of(double mean, double inverse) {
    const double smallest = T_IS_DOUBLE ? 0x1p-1022 : 0x1p-126;
    const double power = as_double(as_ulong(inverse) & 0x7FF0000000000000UL);
    Deviations from = {(T)mean, mean - (T)mean, 1};
    if (!IS_FINITE(mean) || fabs(mean) * inverse < 16) from.rest = 0;
    if (inverse > 0 && inverse < 0x1p-20) from.unit = GREATER(power, smallest);
    if (inverse > 0x1p20 && fabs(mean) < 1) from.unit = LESSER(power, 1 / smallest);
    return from;
}

// A line is one group of one set. Its lanes add up the parts of the sums, and its leader goes on alone.
#define FOR_GROUPS()                                                                          \
    SHARED double room[256];                                                                  \
    FOR_LINES();                                                                              \
    const Index all = lines * group_size;                                                     \
    const Index first = line * group_size;                                                    \
    const Index set = quotient(first, channels)
#define ADD_UP_PARTS()                                                                        \
    for (Index c = first; c < first + group_size; ++c) {                                      \
        double plain = 0;                                                                     \
        double product = 0;                                                                   \
        EACH_POSITION(j) {                                                                    \
            plain += sums[j * all + c];                                                       \
            product += sums[(line_length + j) * all + c];                                     \
        }                                                                                     \
        COMBINE(plain, room, PLUS);                                                           \
        COMBINE(product, room, PLUS);                                                         \
        if (leads) {                                                                          \
            PLAIN(c) = plain;                                                                 \
            PRODUCT(c) = product;                                                             \
        }                                                                                     \
    }
#define EACH_CHANNEL(c) for (Index c = first; c < first + group_size; ++c)
#define CHANNEL(c) ((c) - set * channels.by)
#define PLAIN(c) sums[c]
#define PRODUCT(c) sums[line_length * all + (c)]
#define OFFSET_OF(c) (PLAIN(c) / channel_size)
#define MEAN_OF(c) (x[set * channel_size * channels.by + CHANNEL(c) * positions] + OFFSET_OF(c))
#define PARAMETER(name, c) ((double)name[CHANNEL(c) * name##_step[0]])
#if has_weight
#define WEIGHT(c) PARAMETER(weight, c)
#else
#define WEIGHT(c) 1.0
#endif
#define SET_COEFFICIENTS(c, scale, shift, slope)        \
    coefficients[c] = from.unit;                        \
    coefficients[all + (c)] = from.center * from.unit;  \
    coefficients[2 * all + (c)] = (scale);              \
    coefficients[3 * all + (c)] = (shift);              \
    coefficients[4 * all + (c)] = (slope)
#define MOVE(running, measured)                                                                        \
    running[CHANNEL(first) * running##_step[0]] =                                                         \
        (momentum == 1 ? 0 : (1 - momentum) * PARAMETER(running, first)) + momentum * (measured)

KERNEL(forward_coefficients) {
    FOR_GROUPS();
#if has_sums
    ADD_UP_PARTS()
    if (!leads) return;
    const double anchor = MEAN_OF(first);
    double mean = 0;
    EACH_CHANNEL(c) mean += MEAN_OF(c) - anchor;
    mean = fabs(anchor) == INFINITY ? anchor : anchor + mean / group_size;
    double variance = 0;
    EACH_CHANNEL(c) {
        const double own = PRODUCT(c) / channel_size - OFFSET_OF(c) * OFFSET_OF(c);
        variance += (own < 0 ? 0 : own) + (MEAN_OF(c) - mean) * (MEAN_OF(c) - mean);
    }
    variance /= group_size;
#if has_running_mean
    if (momentum != 0) {
        MOVE(running_mean, mean);
        MOVE(running_var, variance * channel_size / (channel_size - 1));
    }
#endif
#else
    if (!leads) return;
    const double mean = PARAMETER(running_mean, first);
    const double variance = PARAMETER(running_var, first);
#endif
    const double inverse = 1 / sqrt(variance + eps);
    const Deviations from = deviations_of(mean, inverse);
    EACH_CHANNEL(c) {
        statistics[c] = mean;
        statistics[all + c] = inverse;
        const double scale = inverse * WEIGHT(c);
        double shift = from.rest == 0 ? 0 : -from.rest * scale;
#if has_bias
        shift += PARAMETER(bias, c);
#endif
        SET_COEFFICIENTS(c, scale / from.unit, shift, 0);
    }
}

#define CORRELATION(c) ((PRODUCT(c) - from.rest * PLAIN(c)) * inverse)

KERNEL(gradient_coefficients) {
    FOR_GROUPS();
    ADD_UP_PARTS()
    if (!leads) return;
    double inverse = statistics[all + first];
    // Beside statistics that are NaN, only a dy of zeros gives sums of zero.
    bool is_unused = IS_NAN(inverse);
    EACH_CHANNEL(c) is_unused = is_unused && PLAIN(c) == 0 && PRODUCT(c) == 0;
    if (is_unused) inverse = 0;
    const Deviations from = deviations_of(statistics[first], inverse);
    const double elements = (double)channel_size * group_size;
    double shift = 0;
    double slope = 0;
    if (measures) {
        EACH_CHANNEL(c) {
            const double scale = inverse * WEIGHT(c);
            shift -= scale * PLAIN(c) / elements;
            slope -= scale * CORRELATION(c) * (inverse / from.unit) / elements;
        }
    }
    shift -= slope * (from.rest * from.unit);
    EACH_CHANNEL(c) {
        bias_gradient[c] = PLAIN(c);
        weight_gradient[c] = CORRELATION(c);
        SET_COEFFICIENTS(c, inverse * WEIGHT(c), shift, slope);
    }
}

#define GET_COEFFICIENT(name, row) \
    T name[W];                     \
    READ(name, coefficients, OFFSET(coefficients) + row * all, coefficients_strides[0])

KERNEL(map_channels) {
    FOR_ELEMENTS();
    GET(values, x)
    GET_COEFFICIENT(unit, 0)
    GET_COEFFICIENT(center, 1)
    GET_COEFFICIENT(scale, 2)
    GET_COEFFICIENT(shift, 3)
    EACH(w) values[w] = fma(values[w], unit[w], -center[w]);
#if has_dy
    GET(upstream, dy)
    GET_COEFFICIENT(slope, 4)
    EACH(w) values[w] = fma(upstream[w], scale[w], slope[w] == 0 ? shift[w] : fma(values[w], slope[w], shift[w]));
#else
    EACH(w) values[w] = fma(values[w], scale[w], shift[w]);
#endif
    PUT(result, values)
}
