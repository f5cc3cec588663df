#include "tilegrad/optim/update_kernels.hpp"

#include <limits>

#include "tilegrad/framework/simd/math.hpp"

namespace tilegrad::detail {
namespace {

using simd::fma;

/// UpdateConstants as vectors.
template <class V>
struct Factors {
    V step_size, weight_decay, shrink, momentum, gradient_weight, square_rate, root_scale, eps;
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

// A rule updates its state, and returns the direction that the parameter steps against.

struct Sgd {
    static constexpr int states = 0;

    template <class V>
    static V direction(V gradient, V* /*state*/, const Factors<V>& /*factors*/) {
        return gradient;
    }
};

template <bool Nesterov>
struct Momentum {
    static constexpr int states = 1;

    template <class V>
    static V direction(V gradient, V* state, const Factors<V>& factors) {
        const V velocity = state[0] = fma(state[0], factors.momentum, gradient * factors.gradient_weight);
        return Nesterov ? fma(velocity, factors.momentum, gradient) : velocity;
    }
};

template <bool AmsGrad>
struct Adam {
    static constexpr int states = AmsGrad ? 3 : 2;

    template <class V>
    static V direction(V gradient, V* state, const Factors<V>& factors) {
        const V mean = state[0] = moved_towards(state[0], gradient, factors.gradient_weight);
        V square = state[1] = moved_towards(state[1], gradient * gradient, factors.square_rate);
        if constexpr (AmsGrad) square = state[2] = state[2] > square ? state[2] : square;
        return mean / fma(simd::sqrt(square), factors.root_scale, factors.eps);
    }
};

template <bool Centered, bool WithMomentum>
struct RmsProp {
    static constexpr int states = 1 + int{Centered} + int{WithMomentum};

    template <class V>
    static V direction(V gradient, V* state, const Factors<V>& factors) {
        V spread = state[0] = moved_towards(state[0], gradient * gradient, factors.square_rate);
        if constexpr (Centered) {
            const V mean = state[1] = moved_towards(state[1], gradient, factors.square_rate);
            spread -= mean * mean;
            // Under a steady gradient the variance is all rounding, and may come out negative.
            spread = spread < 0 ? V{} : spread;
        }
        V scaled = gradient / (simd::sqrt(spread) + factors.eps);
        if constexpr (WithMomentum) scaled = state[states - 1] = fma(state[states - 1], factors.momentum, scaled);
        return scaled;
    }
};

template <class Rule, class T>
[[gnu::flatten]] void update_row(void* const* rows, std::int64_t count, const double* constants) {
    using V = simd::Vec<T>;
    UpdateConstants c;
    std::memcpy(static_cast<void*>(&c), constants, sizeof c);
    const auto all = [](double value) { return simd::splat(static_cast<T>(value)); };
    const Factors<V> factors{all(c.step_size),       all(c.weight_decay), all(c.shrink),     all(c.momentum),
                             all(c.gradient_weight), all(c.square_rate),  all(c.root_scale), all(c.eps)};
    // Without decay, an infinite parameter must not turn its gradient into NaN.
    const bool decays = c.weight_decay != 0;
    constexpr int row_count = 2 + Rule::states;
    T* row[row_count];
    for (int r = 0; r < row_count; ++r) row[r] = static_cast<T*>(rows[r]);

    const auto update_at = [&](std::int64_t i, auto load, auto store) {
        V values[row_count];
#pragma GCC unroll 8
        for (int r = 0; r < row_count; ++r) values[r] = load(row[r] + i);
        const V gradient = decays ? fma(values[1], factors.weight_decay, values[0]) : values[0];
        const V direction = Rule::direction(gradient, values + 2, factors);
#pragma GCC unroll 8
        for (int r = 2; r < row_count; ++r) store(row[r] + i, flushed(values[r]));
        store(row[1] + i, fma(direction, -factors.step_size, values[1] * factors.shrink));
    };
    std::int64_t i = 0;
    for (; i + simd::lanes<T> <= count; i += simd::lanes<T>) {
        update_at(i, [](const T* from) { return simd::load(from); }, [](T* to, V v) { simd::store(to, v); });
    }
    if (const std::int64_t rest = count - i; rest > 0) {
        update_at(
            i, [=](const T* from) { return simd::load_first(from, rest); },
            [=](T* to, V v) { simd::store_first(to, v, rest); });
    }
}

template <class Rule>
constexpr UpdateRows rows_of = {update_row<Rule, float>, update_row<Rule, double>};

}  // namespace

TILEGRAD_KERNELS(UpdateKernels) {
    return {.sgd = rows_of<Sgd>,
            .momentum = {rows_of<Momentum<false>>, rows_of<Momentum<true>>},
            .adam = {rows_of<Adam<false>>, rows_of<Adam<true>>},
            .rmsprop = {{rows_of<RmsProp<false, false>>, rows_of<RmsProp<false, true>>},
                        {rows_of<RmsProp<true, false>>, rows_of<RmsProp<true, true>>}}};
}

}  // namespace tilegrad::detail
