#include "tilegrad/ops/resize/kernels.hpp"

#include "tilegrad/framework/simd/vec.hpp"

namespace tilegrad::detail {
namespace {

using simd::Vec;
using simd::vector_bytes;

/// The most vectors that share one walk over an output's taps.
constexpr int max_vectors = 8;

template <class V>
V read(const std::byte* source) {
    V value;
    std::memcpy(&value, source, sizeof value);
    return value;
}

template <class V>
void write(std::byte* target, V value) {
    std::memcpy(target, &value, sizeof value);
}

/// `Count` vectors of one output, from the taps `first` up to `end`. The last vector lies at `last_offset`,
/// where it may overlap earlier ones. Bytes stand for a move.
template <class T, int Count>
[[gnu::always_inline]] inline void combine_vectors(const TapRows& taps, std::int64_t first, std::int64_t end,
                                                   const Line& line, std::int64_t start, std::int64_t last_offset,
                                                   std::byte* target) {
    Vec<T> sums[Count] = {};
    for (std::int64_t tap = first; tap < end; ++tap) {
        const std::byte* source =
            line.source + ((taps.indices[tap] - line.source_origin) * line.source_step + start);
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i) {
            const auto value = read<Vec<T>>(source + (i + 1 < Count ? i * vector_bytes : last_offset));
            if constexpr (std::is_floating_point_v<T>) {
                sums[i] = simd::fma(simd::splat(static_cast<const T*>(taps.weights)[tap]), value, sums[i]);
            } else {
                sums[i] = value;
            }
        }
    }
#pragma GCC unroll 8
    for (int i = 0; i < Count; ++i)
        write(target + start + (i + 1 < Count ? i * vector_bytes : last_offset), sums[i]);
}

/// A line whose width is `Count` vectors, after some runs of `max_vectors` if it is `Long`.
template <class T, int Count, bool Long>
void combine_wide(const TapRows& shared_taps, const Line& shared_line) {
    // Copies, which the stores cannot alias.
    const TapRows taps = shared_taps;
    const Line line = shared_line;
    constexpr std::int64_t run = max_vectors * vector_bytes;
    const std::int64_t rest = Long ? (line.width - 1) / run * run : 0;
    const std::int64_t last_offset = line.width - rest - vector_bytes;
    std::byte* target = line.target;
    for (std::int64_t output = line.outputs.begin; output < line.outputs.end; ++output) {
        const std::int64_t first = taps.starts[output];
        const std::int64_t end = taps.starts[output + 1];
        for (std::int64_t start = 0; start < rest; start += run) {
            combine_vectors<T, max_vectors>(taps, first, end, line, start, run - vector_bytes, target);
        }
        combine_vectors<T, Count>(taps, first, end, line, rest, last_offset, target);
        target += line.target_step;
    }
}

/// A line that is narrower than a vector, one element at a time.
template <class T>
void combine_narrow(const TapRows& shared_taps, const Line& shared_line) {
    const TapRows taps = shared_taps;
    const Line line = shared_line;
    for (std::int64_t start = 0; start < line.width; start += sizeof(T)) {
        std::byte* target = line.target + start;
        for (std::int64_t output = line.outputs.begin; output < line.outputs.end; ++output) {
            Vec<T> sum{};
            for (std::int64_t tap = taps.starts[output]; tap < taps.starts[output + 1]; ++tap) {
                const Vec<T> value{
                    read<T>(line.source + ((taps.indices[tap] - line.source_origin) * line.source_step + start))};
                if constexpr (std::is_floating_point_v<T>) {
                    sum = simd::fma(Vec<T>{static_cast<const T*>(taps.weights)[tap]}, value, sum);
                } else {
                    sum = value;
                }
            }
            write<T>(target, sum[0]);
            target += line.target_step;
        }
    }
}

template <class T>
ResizeKernels::LineKernel wide_kernel(std::int64_t width) {
    const std::int64_t vectors = (width + vector_bytes - 1) / vector_bytes;
    return [&]<int... I>(std::integer_sequence<int, I...>) {
        constexpr ResizeKernels::LineKernel table[2][max_vectors] = {{combine_wide<T, I + 1, false>...},
                                                                     {combine_wide<T, I + 1, true>...}};
        return table[vectors > max_vectors ? 1 : 0][(vectors - 1) % max_vectors];
    }(std::make_integer_sequence<int, max_vectors>());
}

ResizeKernels::LineKernel line_kernel(TapArithmetic arithmetic, std::int64_t width) {
    const bool wide = width >= vector_bytes;
    if (arithmetic == TapArithmetic::Single) return wide ? wide_kernel<float>(width) : combine_narrow<float>;
    if (arithmetic == TapArithmetic::Double) return wide ? wide_kernel<double>(width) : combine_narrow<double>;
    if (wide) return wide_kernel<std::uint32_t>(width);
    return width % 4 == 0 ? combine_narrow<std::uint32_t> : combine_narrow<std::uint8_t>;
}

// Transposing. Shuffles are cheap only within 16 bytes, so loads and stores move the 16-byte parts of a vector,
// and shuffles transpose a square in each part.

constexpr int part_bytes = 16;

template <class T>
constexpr int part_lanes = part_bytes / static_cast<int>(sizeof(T));

/// A vector of `Parts` parts, which come from every `part_lanes`th row.
template <class T, int Parts = vector_bytes / part_bytes>
[[gnu::always_inline]] inline auto read_parts(std::byte* const* rows, std::int64_t offset) {
    if constexpr (Parts == 1) {
        return read<Vec<T, part_lanes<T>>>(rows[0] + offset);
    } else {
        const auto low = read_parts<T, Parts / 2>(rows, offset);
        const auto high = read_parts<T, Parts / 2>(rows + Parts / 2 * part_lanes<T>, offset);
        return [&]<int... I>(std::integer_sequence<int, I...>) {
            return __builtin_shufflevector(low, high, I...);
        }(std::make_integer_sequence<int, Parts * part_lanes<T>>());
    }
}

template <class T, int Parts = vector_bytes / part_bytes>
[[gnu::always_inline]] inline void write_parts(std::byte* const* rows, std::int64_t offset,
                                               Vec<T, Parts * part_lanes<T>> vector) {
    if constexpr (Parts == 1) {
        write(rows[0] + offset, vector);
    } else {
        constexpr int half = Parts / 2 * part_lanes<T>;
        [&]<int... I>(std::integer_sequence<int, I...>) {
            write_parts<T, Parts / 2>(rows, offset, __builtin_shufflevector(vector, vector, I...));
            write_parts<T, Parts / 2>(rows + half, offset, __builtin_shufflevector(vector, vector, (half + I)...));
        }(std::make_integer_sequence<int, half>());
    }
}

/// As `simd::interleave`, within each part.
template <int Half, class T>
[[gnu::always_inline]] inline Vec<T> interleave_parts(Vec<T> a, Vec<T> b) {
    return simd::shuffle<[](int i) {
        constexpr int side = part_lanes<T>;
        return i / side * side + Half * side / 2 + i % side / 2 + i % 2 * simd::lanes<T>;
    }>(a, b);
}

template <class T>
[[gnu::always_inline]] inline void transpose_parts(Vec<T> (&square)[part_lanes<T>]) {
    constexpr int side = part_lanes<T>;
#pragma GCC unroll 4
    for (int width = 1; width < side; width *= 2) {
        Vec<T> mixed[side];
#pragma GCC unroll 8
        for (int i = 0; i < side / 2; ++i) {
            mixed[2 * i] = interleave_parts<0, T>(square[i], square[i + side / 2]);
            mixed[2 * i + 1] = interleave_parts<1, T>(square[i], square[i + side / 2]);
        }
#pragma GCC unroll 16
        for (int i = 0; i < side; ++i) square[i] = mixed[i];
    }
}

template <class T, bool ToColumns>
void transpose(std::byte* const* shared_rows, std::int64_t offset, std::int64_t columns, std::byte* vectors,
               std::int64_t step) {
    constexpr int side = part_lanes<T>;
    constexpr std::int64_t size = sizeof(T);
    std::byte* rows[simd::lanes<T>];
#pragma GCC unroll 16
    for (int lane = 0; lane < simd::lanes<T>; ++lane) rows[lane] = shared_rows[lane];

    if (columns < side) {
        for (std::int64_t column = 0; column < columns; ++column) {
            for (int lane = 0; lane < simd::lanes<T>; ++lane) {
                std::byte* in_row = shared_rows[lane] + offset + column * size;
                std::byte* in_vector = vectors + column * step + lane * size;
                std::memcpy(ToColumns ? in_vector : in_row, ToColumns ? in_row : in_vector, size);
            }
        }
        return;
    }
    for (std::int64_t next = 0; next < columns; next += side) {
        const std::int64_t column = next + side <= columns ? next : columns - side;
        const std::int64_t in_rows = offset + column * size;
        std::byte* in_vectors = vectors + column * step;
        Vec<T> square[side];
#pragma GCC unroll 16
        for (int i = 0; i < side; ++i) {
            square[i] = ToColumns ? read_parts<T>(rows + i, in_rows) : read<Vec<T>>(in_vectors + i * step);
        }
        transpose_parts<T>(square);
#pragma GCC unroll 16
        for (int i = 0; i < side; ++i) {
            if constexpr (ToColumns) {
                write(in_vectors + i * step, square[i]);
            } else {
                write_parts<T>(rows + i, in_rows, square[i]);
            }
        }
    }
}

template <class T>
constexpr ResizeKernels::Transposer transposer = {transpose<T, true>, transpose<T, false>};

void to_bytes(const float* source, std::uint8_t* target, std::int64_t count, ByteRounding rounding) {
    constexpr int lanes = simd::lanes<float>;
    // Next to 2^23 floats are whole numbers, so adding and subtracting it rounds to even.
    const float shift = rounding.to_even ? 0x1p23F : 0;
    const auto bytes_of = [&](Vec<float> value) {
        value = value + rounding.bias + shift - shift;
        value = value > 0 ? value : 0;
        value = value < 255 ? value : 255;
        const auto bytes = simd::reinterpret<Vec<std::uint8_t>>(__builtin_convertvector(value, Vec<std::int32_t>));
        return [&]<int... I>(std::integer_sequence<int, I...>) {
            return __builtin_shufflevector(bytes, bytes, (4 * I)...);
        }(std::make_integer_sequence<int, lanes>());
    };
    std::int64_t done = 0;
    for (; done + lanes <= count; done += lanes) simd::store(target + done, bytes_of(simd::load(source + done)));
    for (; done < count; ++done) target[done] = bytes_of(Vec<float>{source[done]})[0];
}

}  // namespace

TILEGRAD_KERNELS(ResizeKernels) {
    return {
        .vector_bytes = vector_bytes,
        .line_kernel = line_kernel,
        .transposers = {transposer<std::uint8_t>, transposer<std::uint16_t>, transposer<float>, transposer<double>},
        .to_bytes = to_bytes};
}

}  // namespace tilegrad::detail
