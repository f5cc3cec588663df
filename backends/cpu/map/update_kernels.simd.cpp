// The optimizers' row kernels.
#include <limits>

#include "tilegrad/backends/cpu/map/row_kernels.hpp"
#include "tilegrad/backends/cpu/simd/math.hpp"
#include "tilegrad/framework/primitives/update.hpp"

namespace tilegrad::detail {
namespace {

using simd::fma;
using simd::sqrt;

/// The type of the rare update that leaves the parameter's range on its way. It holds the square of any double.
using Wide = long double;

Wide fma(Wide a, Wide b, Wide c) { return a * b + c; }
Wide sqrt(Wide x) { return __builtin_sqrtl(x); }

/// UpdateConstants as vectors, or as `Wide`.
template <class V>
struct Factors {
    V step_size, weight_decay, shrink, momentum, gradient_weight, square_rate, root_scale, eps;

    static Factors from(const UpdateConstants& c, const auto& make) {
        return {make(c.step_size),       make(c.weight_decay), make(c.shrink),     make(c.momentum),
                make(c.gradient_weight), make(c.square_rate),  make(c.root_scale), make(c.eps)};
    }
};

/// Zero in place of a subnormal value. The averages of a dead unit decay into that range and stay there, where
/// many processors compute a hundred times slower.
template <class V>
V flushed(V x) {
    using Bits = simd::Mask<V>;
    const auto exponent = simd::reinterpret<Bits>(simd::splat(std::numeric_limits<simd::Lane<V>>::infinity()));
    return simd::reinterpret<V>(simd::reinterpret<Bits>(x) & ((simd::reinterpret<Bits>(x) & exponent) != 0));
}

template <class V>
V moved_towards(V mean, V value, V rate) {
    return fma(value - mean, rate, mean);
}
Wide moved_towards(Wide mean, Wide value, Wide rate) { return mean * (1 - rate) + value * rate; }

template <class V>
V quotient(V a, V b) {
    return a / b;
}
/// With an eps of 0, a parameter that never had a gradient stays where it is.
Wide quotient(Wide a, Wide b) { return a == 0 ? 0 : a / b; }

// A rule updates its state, and returns the direction that the parameter steps against. `is_square` tells which
// of its states are means of squares.

struct Sgd {
    static constexpr int states = 0;
    static constexpr bool is_square(int /*state*/) { return false; }

    template <class V>
    static V direction(V gradient, V* /*state*/, const Factors<V>& /*factors*/) {
        return gradient;
    }
};

template <bool Nesterov>
struct Momentum {
    static constexpr int states = 1;
    static constexpr bool is_square(int /*state*/) { return false; }

    template <class V>
    static V direction(V gradient, V* state, const Factors<V>& factors) {
        const V velocity = state[0] = fma(state[0], factors.momentum, gradient * factors.gradient_weight);
        return Nesterov ? fma(velocity, factors.momentum, gradient) : velocity;
    }
};

template <bool AmsGrad>
struct Adam {
    static constexpr int states = AmsGrad ? 3 : 2;
    static constexpr bool is_square(int state) { return state > 0; }

    template <class V>
    static V direction(V gradient, V* state, const Factors<V>& factors) {
        const V mean = state[0] = moved_towards(state[0], gradient, factors.gradient_weight);
        V square = state[1] = moved_towards(state[1], gradient * gradient, factors.square_rate);
        if constexpr (AmsGrad) square = state[2] = state[2] > square ? state[2] : square;
        return quotient(mean, fma(sqrt(square), factors.root_scale, factors.eps));
    }
};

template <bool Centered, bool WithMomentum>
struct RmsProp {
    static constexpr int states = 1 + int{Centered} + int{WithMomentum};
    static constexpr bool is_square(int state) { return state == 0; }

    template <class V>
    static V direction(V gradient, V* state, const Factors<V>& factors) {
        V spread = state[0] = moved_towards(state[0], gradient * gradient, factors.square_rate);
        if constexpr (Centered) {
            const V mean = state[1] = moved_towards(state[1], gradient, factors.square_rate);
            spread -= mean * mean;
            // Under a steady gradient the variance is all rounding, and may come out negative.
            spread = spread < 0 ? V{} : spread;
        }
        V scaled = quotient(gradient, sqrt(spread) + factors.eps);
        if constexpr (WithMomentum) scaled = state[states - 1] = fma(state[states - 1], factors.momentum, scaled);
        return scaled;
    }
};

/// Below this, the root of a mean of squares that underflows would show beside eps.
template <class T>
constexpr double least_safe_eps = std::is_same_v<T, float> ? 1e-16 : 1e-140;

/// Updates the element at `i` in `Wide`.
template <class Rule, class T>
[[gnu::cold, gnu::noinline]] void update_widely(void* const* rows, std::int64_t i, const UpdateConstants& c) {
    using Limits = std::numeric_limits<T>;
    const auto at = [&](int row) -> T& { return static_cast<T*>(rows[row])[i]; };
    const auto factors = Factors<Wide>::from(c, [](double value) -> Wide { return value; });
    Wide state[Rule::states + 1] = {};
    for (int s = 0; s < Rule::states; ++s) {
        state[s] = at(2 + s);
        if (Rule::is_square(s) && state[s] < 0) state[s] *= state[s];
    }
    const Wide direction = Rule::direction(at(0) + at(1) * factors.weight_decay, state, factors);
    at(1) = static_cast<T>(at(1) * factors.shrink - direction * factors.step_size);
    for (int s = 0; s < Rule::states; ++s) {
        const bool is_lost = state[s] > Limits::max() || (state[s] < Limits::min() && c.eps < least_safe_eps<T>);
        const Wide kept = Rule::is_square(s) && is_lost ? -sqrt(state[s]) : state[s];
        at(2 + s) = __builtin_fabsl(kept) < Limits::min() ? 0 : static_cast<T>(kept);
    }
}

template <class Rule, class T>
[[gnu::flatten]] void update_row(void* const* rows, std::int64_t count, const double* constants) {
    using V = simd::Vec<T>;
    using Limits = std::numeric_limits<T>;
    UpdateConstants c;
    std::memcpy(static_cast<void*>(&c), constants, sizeof c);
    const auto factors = Factors<V>::from(c, [](double value) { return simd::splat(static_cast<T>(value)); });
    // Without decay, an infinite parameter must not turn its gradient into NaN.
    const bool decays = c.weight_decay != 0;
    // With such options, a step can be wrong although nothing overflows.
    const bool tiny_eps = c.square_rate > 0 && c.eps < least_safe_eps<T>;
    const bool tiny_step = c.step_size > 0 && c.step_size < Limits::min();
    const bool is_delicate = tiny_eps || tiny_step || c.square_rate > 0.999;
    constexpr int row_count = 2 + Rule::states;
    T* row[row_count];
    for (int r = 0; r < row_count; ++r) row[r] = static_cast<T*>(rows[r]);

    // With `only_ordinary` it stores nothing and returns false where an element needs more care.
    const auto update_at = [&](std::int64_t i, auto load, auto store, auto only_ordinary) {
        V before[row_count];
        V after[row_count];
#pragma GCC unroll 8
        for (int r = 0; r < row_count; ++r) before[r] = after[r] = load(row[r] + i);
        const V gradient = decays ? fma(before[1], factors.weight_decay, before[0]) : before[0];
        const V direction = Rule::direction(gradient, after + 2, factors);
        after[1] = fma(direction, -factors.step_size, before[1] * factors.shrink);

        // Any other state that overflows takes the parameter with it.
        V total = after[1];
        simd::Mask<V> hard{};
#pragma GCC unroll 8
        for (int r = 2; r < row_count; ++r) {
            if (!Rule::is_square(r - 2)) continue;
            total += after[r];
            hard |= before[r] < 0;
            if (only_ordinary || !is_delicate) continue;
            hard |= after[r] < before[r] * static_cast<T>(1e-4);
            if (tiny_eps) hard |= (after[r] < Limits::min()) & ((gradient != 0) | (before[r] != 0));
        }
        if (!only_ordinary && tiny_step) hard |= simd::abs(direction) > static_cast<T>(Limits::min() / c.step_size);
        hard |= simd::is_not_finite(total);

        if (!simd::any_lane(hard)) [[likely]] {
#pragma GCC unroll 8
            for (int r = 1; r < row_count; ++r) store(row[r] + i, r == 1 ? after[r] : flushed(after[r]));
            return true;
        }
        if (only_ordinary) return false;
        // No wider type mends what came in as infinity or NaN.
#pragma GCC unroll 8
        for (int r = 0; r < row_count; ++r) hard &= ~simd::is_not_finite(load(row[r] + i));
#pragma GCC unroll 8
        for (int r = 1; r < row_count; ++r)
            store(row[r] + i, hard ? load(row[r] + i) : (r == 1 ? after[r] : flushed(after[r])));
        for (int lane = 0; lane < simd::lanes<T> && i + lane < count; ++lane) {
            if (hard[lane] != 0) update_widely<Rule, T>(rows, i + lane, c);
        }
        return true;
    };
    const auto load = [](const T* from) { return simd::load(from); };
    const auto store = [](T* to, V v) { simd::store(to, v); };
    std::int64_t i = 0;
    // A loop without calls keeps the factors in registers.
    while (!is_delicate && i + simd::lanes<T> <= count && update_at(i, load, store, std::true_type()))
        i += simd::lanes<T>;
    for (; i + simd::lanes<T> <= count; i += simd::lanes<T>) update_at(i, load, store, std::false_type());
    if (const std::int64_t rest = count - i; rest > 0) {
        update_at(
            i, [=](const T* from) { return simd::load_first(from, rest); },
            [=](T* to, V v) { simd::store_first(to, v, rest); }, std::false_type());
    }
}

template <class... Rules>
constexpr UpdateKernels kernels_of = {{{update_row<Rules, float>, update_row<Rules, double>}...}};

}  // namespace

TILEGRAD_KERNELS(UpdateKernels) {
    return kernels_of<Sgd, Momentum<false>, Momentum<true>, Adam<false>, Adam<true>, RmsProp<false, false>,
                      RmsProp<false, true>, RmsProp<true, false>, RmsProp<true, true>>;
}

}  // namespace tilegrad::detail
