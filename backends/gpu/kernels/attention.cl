// What lies between the products of attention, on a block of scores (head, query, key).
#include "lanes.cl"

#define LARGER(a, b) ((b) > (a) ? (b) : (a))

// Declares what the row with this number in the block needs.
#define FIND_ROW(number)                                                  \
    Index head = (number);                                                \
    const Index query = first_query + take_digit(&head, block_queries);   \
    head += first_head;                                                   \
    LOCATE(head);                                                         \
    const Index statistics_at = 2 * head * queries + query

#if has_mask
#define MASK(j) LOAD(mask, OFFSET(mask) + query * mask_steps[0] + (j) * mask_steps[1])
#define IS_MASKED(j) (MASK(j) == (mask_is_bool ? 0 : -INFINITY))
#define ADDED(j) (mask_is_bool ? 0 : MASK(j))
#else
#define IS_MASKED(j) false
#define ADDED(j) 0
#endif
#define SCORE(j, at) ((is_causal && (j) > query) || IS_MASKED(j) ? -INFINITY : scores[at] * scale + ADDED(j))

#if has_key
#define IS_DROPPED(j) ((long)(random_word(key[0], ((ulong)head * queries + query) * keys + (j)) >> 40) < threshold)
#define AFTER_DROPOUT(j, value) (IS_DROPPED(j) ? 0 : (value) * kept)
#else
#define AFTER_DROPOUT(j, value) (value)
#endif

// Turns the scores into weights.
KERNEL(weigh) {
    SHARED T room[256];
    FOR_LINES();
    FIND_ROW(line);
    T peak = -INFINITY;
    EACH_POSITION(j) {
        const T score = SCORE(j, AT(j));
        peak = LARGER(peak, score);
    }
    COMBINE(peak, room, LARGER);
    if (peak == -INFINITY) peak = 0;
    T sum = 0;
    EACH_POSITION(j) sum += exp(SCORE(j, AT(j)) - peak);
    COMBINE(sum, room, PLUS);
    const T share = sum == 0 ? 0 : 1 / sum;
    EACH_POSITION(j) scores[AT(j)] = AFTER_DROPOUT(j, exp(SCORE(j, AT(j)) - peak) * share);
    if (leads) {
        statistics[statistics_at] = peak;
        statistics[statistics_at + queries] = sum;
    }
}

// Turns the scores into weights, and the gradients of those into the gradients of the scores.
KERNEL(differentiate) {
    Index row = THREAD_INDEX;
    if (row >= count) return;
    const Index first = W * take_digit(&row, row_packs);
    FIND_ROW(row);
    const T peak = statistics[statistics_at];
    const T share = 1 / statistics[statistics_at + queries];
    const T expected = dots[head * queries + query];
    T weights[W], slopes[W];
    READ(slopes, gradients, THREAD_INDEX * W, 1)
    EACH(w) {
        const T score = SCORE(first + w, THREAD_INDEX * W + w);
        const T weight = score == -INFINITY ? 0 : exp(score - peak) * share;
        const T excess = AFTER_DROPOUT(first + w, slopes[w]) - expected;
        weights[w] = AFTER_DROPOUT(first + w, weight);
        slopes[w] = STRONG_PRODUCT(excess, weight * scale);
    }
    WRITE(scores, THREAD_INDEX * W, 1, weights)
    WRITE(gradients, THREAD_INDEX * W, 1, slopes)
}
