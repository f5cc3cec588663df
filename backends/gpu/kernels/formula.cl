// The operations of framework/formula/expression.hpp, on values of type V.
// FORMULA(V, result) is a formula's statements, which read INPUT(0), ... and the constants c0, ...

#if T_IS_FLOATING
#define op_negate(V, x) (-x)
#define op_add(V, a, b) (a + b)
#define op_subtract(V, a, b) (a - b)
#define op_multiply(V, a, b) (a * b)
#define op_abs(V, x) fabs(x)
#define op_bitwise_and(V, a, b) 0
#define op_floor(V, x) floor(x)
#define op_round(V, x) rint(x)
#define op_fmod(V, a, b) fmod(a, b)
// Through Wide, pow(2, 10) is exactly 1024.
#define op_pow(V, a, b) (b == 2 ? a * a : b == 1 ? a : (V)pow((Wide)a, (Wide)b))
#define TRUNCATED_QUOTIENT(V, a, b) (b == 0 ? a / b : rint((a - fmod(a, b)) / b))
#else
#define op_negate(V, x) ((V)(0 - (ulong)x))
#define op_add(V, a, b) ((V)((ulong)a + (ulong)b))
#define op_subtract(V, a, b) ((V)((ulong)a - (ulong)b))
#define op_multiply(V, a, b) ((V)((ulong)a * (ulong)b))
// Oclgrind cannot run what a compiler makes of the usual form.
#define op_abs(V, x) op_multiply(V, x, op_sign(V, x))
#define op_bitwise_and(V, a, b) (a & b)
#define op_floor(V, x) x
#define op_round(V, x) x
// A division by 0 has been reported, but its kernel still runs.
#define op_fmod(V, a, b) (b == 0 || b == -1 ? 0 : a % b)
#define op_pow(V, a, b) integer_power(a, b)
#define TRUNCATED_QUOTIENT(V, a, b) (b == -1 ? op_negate(V, a) : b == 0 ? 0 : a / b)

FUNCTION long integer_power(long base, long exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    ulong result = 1;
    for (ulong factor = base, bits = exponent; bits != 0; bits >>= 1, factor *= factor) {
        if ((bits & 1) != 0) result *= factor;
    }
    return result;
}
#endif

#define ROUNDS_FURTHER(V, a, b) (op_fmod(V, a, b) != 0 && (op_fmod(V, a, b) < 0) != (b < 0))
#define op_remainder(V, a, b) (ROUNDS_FURTHER(V, a, b) ? op_fmod(V, a, b) + b : op_fmod(V, a, b))
#define op_floor_divide(V, a, b) (TRUNCATED_QUOTIENT(V, a, b) - (V)ROUNDS_FURTHER(V, a, b))
#define op_where(V, condition, a, b) (condition ? a : b)
#define op_is_nan(V, x) IS_NAN(x)
#define op_is_normal(V, x) (IS_FINITE(x) && fabs(x) >= (sizeof(V) == 4 ? (V)0x1p-126f : (V)0x1p-1022))
#define op_sign(V, x) ((V)((x > 0) - (x < 0)))
#define op_with_sign_of(V, a, b) copysign(b, a)
#define op_sigmoid(V, x) ((x < 0 ? exp(-fabs(x)) : 1) / (1 + exp(-fabs(x))))
#define op_log_sigmoid(V, x) ((x > 0 ? 0 : x) - log1p(exp(-fabs(x))))
#define op_acos(V, x) acos(x)
#define op_asin(V, x) asin(x)
#define op_atan(V, x) atan(x)
#define op_cos(V, x) cos(x)
#define op_erf(V, x) erf(x)
#define op_erfc(V, x) erfc(x)
#define op_exp(V, x) exp(x)
#define op_expm1(V, x) expm1(x)
#define op_log(V, x) log(x)
#define op_log10(V, x) log10(x)
#define op_log1p(V, x) log1p(x)
#define op_log2(V, x) log2(x)
#define op_sin(V, x) sin(x)
#define op_sqrt(V, x) sqrt(x)
#define op_tan(V, x) tan(x)
#define op_tanh(V, x) tanh(x)
