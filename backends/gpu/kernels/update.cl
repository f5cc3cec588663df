// Update calls, with the rules of backends/cpu/map/update_kernels.simd.cpp. METHOD is a primitive::Update::Method.

#define IS_ADAM (METHOD == 3 || METHOD == 4)
#define IS_RMS_PROP (METHOD >= 5)
#define IS_CENTERED (METHOD >= 7)
#define STATES (has_state0 + has_state1 + has_state2)
#define IS_SQUARE(s) (IS_ADAM ? (s) > 0 : IS_RMS_PROP && (s) == 0)
#define SMALLEST ((T)(T_IS_DOUBLE ? 0x1p-1022 : 0x1p-126))

// The members of UpdateConstants.
enum { STEP_SIZE, WEIGHT_DECAY, SHRINK, MOMENTUM, GRADIENT_WEIGHT, SQUARE_RATE, ROOT_SCALE, EPS };

#define VELOCITY (IS_RMS_PROP ? 1 + IS_CENTERED : 0)
#define HAS_VELOCITY (!IS_ADAM && STATES > VELOCITY)

// Updates the velocity, if the method has one, and gives the parameter.
#define FINISH_STEP()                                                                                          \
    if (HAS_VELOCITY) {                                                                                        \
        state[VELOCITY] = fma(state[VELOCITY], c[MOMENTUM], IS_RMS_PROP ? direction : gradient * c[GRADIENT_WEIGHT]); \
        direction = METHOD == 2 ? fma(state[VELOCITY], c[MOMENTUM], gradient) : state[VELOCITY];               \
    }                                                                                                          \
    return fma(direction, -c[STEP_SIZE], parameter * c[SHRINK])

FUNCTION T moved(T mean, T value, T rate) { return fma(value - mean, rate, mean); }

// Updates `state`, and returns the parameter.
FUNCTION T stepped(T parameter, T gradient, T* state, const T* c) {
    if (c[WEIGHT_DECAY] != 0) gradient = fma(parameter, c[WEIGHT_DECAY], gradient);
    T direction = gradient;
    if (IS_ADAM) {
        state[0] = moved(state[0], gradient, c[GRADIENT_WEIGHT]);
        T square = state[1] = moved(state[1], gradient * gradient, c[SQUARE_RATE]);
        if (STATES == 3) square = state[2] = GREATER(state[2], square);
        direction = state[0] / fma(sqrt(square), c[ROOT_SCALE], c[EPS]);
    } else if (IS_RMS_PROP) {
        T spread = state[0] = moved(state[0], gradient * gradient, c[SQUARE_RATE]);
        if (IS_CENTERED) {
            state[1] = moved(state[1], gradient, c[SQUARE_RATE]);
            spread -= state[1] * state[1];
        }
        direction = gradient / (sqrt(spread < 0 ? 0 : spread) + c[EPS]);
    }
    FINISH_STEP();
}

FUNCTION double moved_widely(double mean, double value, double rate) { return mean * (1 - rate) + value * rate; }
FUNCTION double moved_root(double root, double value, double rate) {
    return hypot(root * sqrt(1 - rate), value * sqrt(rate));
}
// With an eps of 0, a parameter that never had a gradient stays where it is.
FUNCTION double divided(double a, double b) { return a == 0 ? 0 : a / b; }

// The same, on the roots of the means of squares, which neither overflow nor underflow.
FUNCTION double stepped_widely(double parameter, double gradient, double* state, const double* c) {
    gradient = fma(parameter, c[WEIGHT_DECAY], gradient);
    double direction = gradient;
    if (IS_ADAM) {
        state[0] = moved_widely(state[0], gradient, c[GRADIENT_WEIGHT]);
        double root = state[1] = moved_root(state[1], gradient, c[SQUARE_RATE]);
        if (STATES == 3) root = state[2] = GREATER(state[2], root);
        direction = divided(state[0] / c[ROOT_SCALE], root + c[EPS] / c[ROOT_SCALE]);
    } else if (IS_RMS_PROP) {
        double root = state[0] = moved_root(state[0], gradient, c[SQUARE_RATE]);
        if (IS_CENTERED) {
            state[1] = moved_widely(state[1], gradient, c[SQUARE_RATE]);
            const double share = LESSER(divided(fabs(state[1]), root), 1);
            root *= sqrt((1 - share) * (1 + share));
        }
        direction = divided(gradient, root + c[EPS]);
    }
    FINISH_STEP();
}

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
        UNROLL for (int s = 0; s < 3; ++s)
            exact[s] = !IS_SQUARE(s) ? state[s] : state[s] < 0 ? -state[s] : sqrt((double)state[s]);
        result = stepped_widely(parameter, gradient, exact, wide);
        UNROLL for (int s = 0; s < STATES; ++s) {
            const T square = exact[s] * exact[s];
            const bool is_lost = !IS_FINITE(square) || (square < SMALLEST && has_tiny_eps);
            after[s] = !IS_SQUARE(s) ? exact[s] : is_lost ? -exact[s] : square;
        }
    }
    UNROLL for (int s = 0; s < STATES; ++s) state[s] = fabs(after[s]) < SMALLEST ? 0 : after[s];
    return result;
}

KERNEL(update) {
    // On the CPU, the error would have come before this step.
    if (HAS_FAULT) return;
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
