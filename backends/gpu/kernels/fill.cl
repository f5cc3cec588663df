// Fill calls, with the CPU's stream of random numbers.

// The top `bits` bits of `word`, as a number in [0, 1).
FUNCTION Wide fraction(ulong word, int bits) { return (Wide)(word >> (64 - bits)) / (Wide)(1UL << bits); }

#define FOR_POSITIONS()              \
    const Index i = THREAD_INDEX;    \
    if (i >= count) return
#define SET(value) STORE(y, i * y_step, value)

KERNEL(constant) {
    FOR_ELEMENTS();
    T values[W];
    EACH(w) values[w] = (T)bits;
    PUT(y, values)
}

KERNEL(positions) {
    FOR_POSITIONS();
    SET(i);
}

KERNEL(linspace) {
    FOR_POSITIONS();
    SET(i == 0 ? first : i == count - 1 ? last : first + (last - first) * (T)i / (T)(count - 1));
}

KERNEL(uniform) {
    FOR_POSITIONS();
    SET((T)(random_word(key[0], i) >> (64 - bits)) * unit);
}

KERNEL(normal) {
    FOR_POSITIONS();
    const T radius = sqrt(-2 * log(1 - fraction(random_word(key[0], 2 * (ulong)i), 53)));
    SET(radius * cos(6.283185307179586 * fraction(random_word(key[0], 2 * (ulong)i + 1), 53)));
}

KERNEL(integers) {
    FOR_POSITIONS();
    SET((ulong)low + high_long_product(random_word(key[0], i), (ulong)high - (ulong)low));
}

// The Feistel network of backends/cpu/copy/fill.cpp.
KERNEL(permutation) {
    FOR_POSITIONS();
    const ulong mask = (1UL << half_bits) - 1;
    ulong place = i;
    do {
        ulong left = place >> half_bits;
        ulong right = place & mask;
        for (int turn = 0; turn < 12; ++turn) {
            const ulong mixed = (left + random_word(key[0], right * 12 + turn)) & mask;
            left = right;
            right = mixed;
        }
        place = (left << half_bits) | right;
    } while (place >= (ulong)count);
    SET(place);
}
