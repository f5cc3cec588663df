// Update calls, with the rules of backends/cpu/map/update_kernels.simd.cpp. METHOD is a primitive::Update::Method.

#define IS_ADAM (METHOD == 3 || METHOD == 4)
#define IS_RMS_PROP (METHOD >= 5)
#define IS_CENTERED (METHOD >= 7)
#define STATES (has_state0 + has_state1 + has_state2)
#define IS_SQUARE(s) (IS_ADAM ? (s) > 0 : IS_RMS_PROP && (s) == 0)
#define SMALLEST ((T)(T_IS_DOUBLE ? 0x1p-1022 : 0x1p-126))

// The members of UpdateConstants.
enum { STEP_SIZE, WEIGHT_DECAY, SHRINK, MOMENTUM, GRADIENT_WEIGHT, SQUARE_RATE, ROOT_SCALE, EPS };

// Defines `name`, which updates `state` in type V, and returns the parameter.
#define DEFINE_RULE(name, V, moved, divided)                                                            \
    FUNCTION V name(V parameter, V gradient, V* state, const V* c) {                                    \
        if (c[WEIGHT_DECAY] != 0) gradient = fma(parameter, c[WEIGHT_DECAY], gradient);                 \
        V direction = gradient;                                                                         \
        if (IS_ADAM) {                                                                                  \
            state[0] = moved(state[0], gradient, c[GRADIENT_WEIGHT]);                                   \
            V square = state[1] = moved(state[1], gradient * gradient, c[SQUARE_RATE]);                 \
            if (STATES == 3) square = state[2] = state[2] > square ? state[2] : square;                 \
            direction = divided(state[0], fma(sqrt(square), c[ROOT_SCALE], c[EPS]));                    \
        } else if (IS_RMS_PROP) {                                                                       \
            V spread = state[0] = moved(state[0], gradient * gradient, c[SQUARE_RATE]);                 \
            if (IS_CENTERED) {                                                                          \
                state[1] = moved(state[1], gradient, c[SQUARE_RATE]);                                   \
                spread -= state[1] * state[1];                                                          \
                if (spread < 0) spread = 0;                                                             \
            }                                                                                           \
            direction = divided(gradient, sqrt(spread) + c[EPS]);                                       \
            const int last = 1 + IS_CENTERED;                                                           \
            if (STATES > last) direction = state[last] = fma(state[last], c[MOMENTUM], direction);      \
        } else if (STATES == 1) {                                                                       \
            state[0] = fma(state[0], c[MOMENTUM], gradient * c[GRADIENT_WEIGHT]);                       \
            direction = METHOD == 2 ? fma(state[0], c[MOMENTUM], gradient) : state[0];                  \
        }                                                                                               \
        return fma(direction, -c[STEP_SIZE], parameter * c[SHRINK]);                                    \
    }
#define MOVED(mean, value, rate) fma((value) - (mean), rate, mean)
#define DIVIDED(a, b) ((a) / (b))
#define MOVED_WIDELY(mean, value, rate) ((mean) * (1 - (rate)) + (value) * (rate))
// With an eps of 0, a parameter that never had a gradient stays where it is.
#define DIVIDED_WIDELY(a, b) ((a) == 0 ? 0 : (a) / (b))
DEFINE_RULE(stepped, T, MOVED, DIVIDED)
DEFINE_RULE(stepped_widely, double, MOVED_WIDELY, DIVIDED_WIDELY)

FUNCTION T updated(T parameter, T gradient, T* state, const T* narrow, const double* wide) {
    const bool has_tiny_eps = wide[SQUARE_RATE] > 0 && wide[EPS] < (T_IS_DOUBLE ? 1e-140 : 1e-16);
    const bool has_tiny_step = wide[STEP_SIZE] > 0 && wide[STEP_SIZE] < SMALLEST;
    T after[3] = {state[0], state[1], state[2]};
    T result = stepped(parameter, gradient, after, narrow);
    // With such options, a step can be wrong although nothing overflows.
    bool is_hard = has_tiny_eps || has_tiny_step || wide[SQUARE_RATE] > 0.999 || !IS_FINITE(result);
    bool came_finite = IS_FINITE(parameter) && IS_FINITE(gradient);
    UNROLL for (int s = 0; s < STATES; ++s) {
        is_hard = is_hard || (IS_SQUARE(s) && (state[s] < 0 || !IS_FINITE(after[s])));
        came_finite = came_finite && IS_FINITE(state[s]);
    }
    if (is_hard && came_finite) {
        double exact[3];
        UNROLL for (int s = 0; s < 3; ++s) exact[s] = IS_SQUARE(s) && state[s] < 0 ? (double)state[s] * state[s] : state[s];
        result = stepped_widely(parameter, gradient, exact, wide);
        UNROLL for (int s = 0; s < STATES; ++s) {
            const bool is_lost = !IS_FINITE((T)exact[s]) || (exact[s] < SMALLEST && has_tiny_eps);
            after[s] = IS_SQUARE(s) && is_lost ? -sqrt(exact[s]) : exact[s];
        }
    }
    UNROLL for (int s = 0; s < STATES; ++s) state[s] = fabs(after[s]) < SMALLEST ? 0 : after[s];
    return result;
}

KERNEL(update) {
    FOR_ELEMENTS();
    T narrow[8];
    double wide[8];
    UNROLL for (int i = 0; i < 8; ++i) narrow[i] = wide[i] = constants[i];
    GET(gradients, gradient)
    GET(parameters, parameter)
    T states[3][W] = {{0}};
#if has_state0
    READ(states[0], state0, OFFSET(state0), state0_strides[0])
#endif
#if has_state1
    READ(states[1], state1, OFFSET(state1), state1_strides[0])
#endif
#if has_state2
    READ(states[2], state2, OFFSET(state2), state2_strides[0])
#endif
    EACH(w) {
        T state[3] = {states[0][w], states[1][w], states[2][w]};
        parameters[w] = updated(parameters[w], gradients[w], state, narrow, wide);
        UNROLL for (int s = 0; s < 3; ++s) states[s][w] = state[s];
    }
    PUT(parameter, parameters)
#if has_state0
    PUT(state0, states[0])
#endif
#if has_state1
    PUT(state1, states[1])
#endif
#if has_state2
    PUT(state2, states[2])
#endif
}
