// What every kernel starts with: the words in which CUDA and OpenCL differ, and access to operands.
// runtime/source.cpp has defined T, T_IS_FLOATING, T_IS_DOUBLE, HAS_DOUBLE and IS_WIDE, and for each operand x,
// has_x and the conversions x_load and x_store.

#ifdef __CUDACC_RTC__
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef char* Slot;
#define BUFFER(i)
#define ADDRESS(i) arguments.addresses[i]
#define ENTRY extern "C" __global__ void __launch_bounds__(256)
#define FUNCTION __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
#define BARRIER() __syncthreads()
#define THREAD ((int)threadIdx.x)
#define GROUP ((Index)blockIdx.x)
#define GROUP_SIZE ((int)blockDim.x)
#define as_float(v) __uint_as_float(v)
#define as_uint(v) __float_as_uint(v)
#define as_double(v) __longlong_as_double(v)
#define as_ulong(v) ((ulong)__double_as_longlong(v))
#define high_product(a, b) __umulhi(a, b)
#define high_long_product(a, b) __umul64hi(a, b)
#define compare_and_swap(at, old, value) atomicCAS(at, old, value)
#undef INFINITY
#define INFINITY as_float(0x7F800000u)
FUNCTION float from_float16(ushort bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
FUNCTION ushort to_float16(float value) {
    ushort bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#else
#if HAS_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#pragma OPENCL FP_CONTRACT OFF
typedef long Slot;
#define BUFFER(i) , __global char* buffer_##i
#define ADDRESS(i) (buffer_##i + arguments.addresses[i])
#define ENTRY __kernel void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define SHARED __local
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define THREAD ((int)get_local_id(0))
#define GROUP ((Index)get_group_id(0))
#define GROUP_SIZE ((int)get_local_size(0))
#define high_product(a, b) ((uint)((ulong)(a) * (b) >> 32))
#define high_long_product(a, b) mul_hi(a, b)
#define compare_and_swap(at, old, value) atomic_cmpxchg(at, old, value)
FUNCTION float from_float16(ushort bits) { return vload_half(0, (const half*)&bits); }
FUNCTION ushort to_float16(float value) {
    ushort bits;
    vstore_half_rte(value, 0, (half*)&bits);
    return bits;
}
#endif

#if IS_WIDE
typedef long Index;
#else
typedef int Index;
#endif
// For sums that must not lose bits or overflow.
#if HAS_DOUBLE
typedef double Wide;
#else
typedef float Wide;
#endif

#define THREAD_INDEX (GROUP * GROUP_SIZE + THREAD)
#define UNROLL _Pragma("unroll")
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define IS_NAN(v) ((v) != (v))
#define IS_FINITE(v) (fabs(v) < INFINITY)
#define SATURATED(v, low, high) ((v) >= (high) ? (high) : (v) <= (low) ? (low) : IS_NAN(v) ? 0 : (long)(v))
#define float_from_bits(v) as_float((uint)(v))
#define double_from_bits(v) as_double(v)
// a * b, and 0 where either is, even if the other is infinite or NaN.
#define STRONG_PRODUCT(a, b) ((a) == 0 || (b) == 0 ? 0 : (a) * (b))

FUNCTION float from_bfloat16(ushort bits) { return as_float((uint)bits << 16); }
FUNCTION ushort to_bfloat16(float value) {
    const uint word = as_uint(value);
    return IS_NAN(value) ? 0x7FC0 : (word + 0x7FFFu + ((word >> 16) & 1u)) >> 16;
}

// As framework/random_word.hpp.
FUNCTION ulong random_word(ulong key, ulong index) {
    ulong word = key + (index + 1) * 0x9E3779B97F4A7C15UL;
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9UL;
    word = (word ^ (word >> 27)) * 0x94D049BB133111EBUL;
    return word ^ (word >> 31);
}

// A GPU has no instruction that divides integers, so the host works out a multiplier.
typedef struct {
    Index by;
    uint multiplier;
    uint shift;
} Divisor;
#define DIVISOR(value, magic) {(Index)(value), (uint)(magic), (uint)((magic) >> 32)}

// Of a number that is not negative.
FUNCTION Index quotient(Index value, Divisor divisor) {
#if IS_WIDE
    return value / divisor.by;
#else
    return (high_product((uint)value, divisor.multiplier) + (uint)value) >> divisor.shift;
#endif
}

// Takes the last digit off `rest`, and returns it.
FUNCTION Index take_digit(Index* rest, Divisor base) {
    const Index whole = *rest;
    *rest = quotient(whole, base);
    return whole - *rest * base.by;
}

// The first thread to find bad input tells the host, which throws when it next waits.
#define REPORT(first, second, third)                                        \
    if (compare_and_swap((GLOBAL int*)fault_record, 0, (int)fault) == 0) {  \
        fault_record[1] = (first);                                          \
        fault_record[2] = (second);                                         \
        fault_record[3] = (third);                                          \
    }
#define HAS_FAULT (fault_record[0] != 0)

// One element of an operand, as T.
#define LOAD(x, at) x##_load(x[at])
#define STORE(y, at, value) y[at] = y##_store((T)(value))

// W elements that lie `step` apart. With a step of 1 they are aligned, and move as one.
#ifndef W
#define W 1
#endif
#define EACH(w) UNROLL for (int w = 0; w < W; ++w)
#define DECLARE_PACK(x, type) \
    typedef struct __attribute__((aligned(LESSER(W * sizeof(type), 16)))) { type at[W]; } x##_pack;
#define AS_IS(v) (v)
#define READ_AS(values, x, first, step, convert)                                \
    if (W > 1 && (step) == 1) {                                                 \
        const x##_pack pack = *(GLOBAL const x##_pack*)(x + (first));           \
        EACH(w) values[w] = convert(pack.at[w]);                                \
    } else {                                                                    \
        EACH(w) values[w] = convert(x[(first) + w * (step)]);                   \
    }
#define WRITE_AS(y, first, step, values, convert)                   \
    if (W > 1 && (step) == 1) {                                     \
        y##_pack pack;                                              \
        EACH(w) pack.at[w] = convert(values[w]);                    \
        *(GLOBAL y##_pack*)(y + (first)) = pack;                    \
    } else {                                                        \
        EACH(w) y[(first) + w * (step)] = convert(values[w]);       \
    }
#define READ(values, x, first, step) READ_AS(values, x, first, step, x##_load)
#define WRITE(y, first, step, values) WRITE_AS(y, first, step, values, y##_store)

#ifdef RANK
// Declares the `position` of number `i` in `lengths`, from the innermost axis on.
#define LOCATE(i)                                                                                           \
    Index position[RANK];                                                                                   \
    position[RANK - 1] = (i);                                                                               \
    UNROLL for (int axis = 0; axis + 1 < RANK; ++axis) position[axis] = take_digit(position + RANK - 1, lengths[axis])

FUNCTION Index offset_of(const Index* position, const Index* strides) {
    Index offset = 0;
    UNROLL for (int axis = 0; axis < RANK; ++axis) offset += position[axis] * strides[axis];
    return offset;
}
#define OFFSET(x) offset_of(position, x##_strides)

// Starts a kernel of run_elementwise. GET and PUT then move the thread's W elements.
#define FOR_ELEMENTS()                    \
    if (THREAD_INDEX >= count) return;    \
    LOCATE(THREAD_INDEX);                 \
    position[0] *= W
#define GET(values, x) T values[W]; READ(values, x, OFFSET(x), x##_strides[0])
#define PUT(y, values) WRITE(y, OFFSET(y), y##_strides[0], values)
#endif
