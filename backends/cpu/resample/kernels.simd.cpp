#include "tilegrad/backends/cpu/resample/kernels.hpp"

#include "tilegrad/backends/cpu/simd/transfers.hpp"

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
/// where it may overlap earlier ones. Integers stand for a move.
template <class T, int Count>
[[gnu::always_inline]] inline void combine_vectors(const TapRows& taps, std::int64_t first, std::int64_t end,
                                                   const Line& line, std::int64_t start, std::int64_t last_offset,
                                                   std::byte* target) {
    const auto offset = [&](int i) { return i + 1 < Count ? i * vector_bytes : last_offset; };
    Vec<T> sums[Count];
    const auto take = [&](std::int64_t tap, bool is_first) {
        const std::byte* source = line.source + (taps.indices[tap] * line.source_step + start);
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i) {
            const auto value = read<Vec<T>>(source + offset(i));
            if constexpr (std::is_floating_point_v<T>) {
                const Vec<T> weight = simd::splat(static_cast<const T*>(taps.weights)[tap]);
                sums[i] = is_first ? weight * value : simd::fma(weight, value, sums[i]);
            } else {
                sums[i] = value;
            }
        }
    };
    if (first < end) [[likely]] {
        take(first, true);
        for (std::int64_t tap = first + 1; std::is_floating_point_v<T> && tap < end; ++tap) take(tap, false);
    } else {
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i) sums[i] = Vec<T>{};
    }
    if (line.streams) [[unlikely]] {
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i) {
            simd::store_streaming(reinterpret_cast<float*>(target + offset(i)),
                                  simd::reinterpret<Vec<float>>(sums[i]));
        }
    } else {
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i) write(target + offset(i), sums[i]);
    }
}

/// A line whose width is `Count` vectors, after some runs of `max_vectors` if it is `Long`.
template <class T, int Count, bool Long>
[[gnu::flatten]] void combine_wide(const TapRows& shared_taps, const Line& shared_line) {
    // Copies, which the stores cannot alias.
    const TapRows taps = shared_taps;
    const Line line = shared_line;
    constexpr std::int64_t run = max_vectors * vector_bytes;
    const std::int64_t origin = line.source_origin * line.source_step;
    const std::int64_t rest = Long ? (line.width - 1) / run * run : 0;
    const std::int64_t last_offset = line.width - rest - vector_bytes;
    std::byte* target = line.target;
    for (std::int64_t output = line.outputs.begin; output < line.outputs.end; ++output) {
        const std::int64_t first = taps.starts[output];
        const std::int64_t end = taps.starts[output + 1];
        for (std::int64_t start = 0; start < rest; start += run) {
            combine_vectors<T, max_vectors>(taps, first, end, line, start - origin, run - vector_bytes,
                                            target + start);
        }
        combine_vectors<T, Count>(taps, first, end, line, rest - origin, last_offset, target + rest);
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
            // -0 is the start that leaves the first product as it is.
            Vec<T> sum = taps.starts[output] < taps.starts[output + 1] ? -Vec<T>{} : Vec<T>{};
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

/// A group of lines by a lane table. Integers stand for a move.
template <class T>
[[gnu::flatten]] void combine_lanes(const LaneSteps& shared_table, const LineGroup& lines,
                                    Lookahead& shared_later) {
    using Bits = simd::Mask<Vec<T>>;
    constexpr int count = LineGroup::size;
    const LaneSteps table = shared_table;
    Lookahead later = shared_later;
    // The processor cannot foresee so many short rows, so the next group is fetched as one run.
    const std::int64_t source_pitch = lines.sources[1] - lines.sources[0];
    const std::byte* source_ahead = lines.sources[count - 1] + source_pitch;
    const std::byte* target_ahead = lines.targets[count - 1] + (lines.targets[1] - lines.targets[0]);
    const std::int64_t source_advance =
        source_pitch < 8 * table.line_bytes ? count * vector_bytes * source_pitch / table.line_bytes : 0;

    for (std::int64_t vector = 0; vector * vector_bytes < table.line_bytes; ++vector) {
        for (std::int64_t at = 0; at < source_advance; at += 64) __builtin_prefetch(source_ahead + at);
        source_ahead += source_advance;
#pragma GCC unroll 8
        for (int at = 0; at < count * vector_bytes; at += 64) __builtin_prefetch(target_ahead + at);
        target_ahead += count * vector_bytes;
        // About as much as memory delivers while the steps below run.
        later.fetch(1 + 2 * (table.starts[vector + 1] - table.starts[vector]));

        Vec<T> sums[count];
        const auto take = [&](std::int64_t step, bool is_first, bool has_idle_lanes) {
            const std::byte* vectors = table.vectors + 3 * vector_bytes * step;
            const auto order = read<Bits>(vectors);
            const auto busy = read<Bits>(vectors + 2 * vector_bytes);
#pragma GCC unroll 8
            for (int i = 0; i < count; ++i) {
                auto value = simd::permute(read<Vec<T>>(lines.sources[i] + table.steps[step].offset), order);
                if (has_idle_lanes) value = simd::reinterpret<Vec<T>>(simd::reinterpret<Bits>(value) & busy);
                if constexpr (std::is_floating_point_v<T>) {
                    const auto weights = read<Vec<T>>(vectors + vector_bytes);
                    sums[i] = is_first ? weights * value : simd::fma(weights, value, sums[i]);
                } else {
                    sums[i] = is_first ? value : sums[i] | value;
                }
            }
        };
        std::int64_t step = table.starts[vector];
        table.steps[step].has_idle_lanes ? take(step, true, true) : take(step, true, false);
        while (++step < table.starts[vector + 1]) {
            table.steps[step].has_idle_lanes ? take(step, false, true) : take(step, false, false);
        }
        const std::int64_t end = (vector + 1) * vector_bytes;
        const std::int64_t offset = (end < table.line_bytes ? end : table.line_bytes) - vector_bytes;
#pragma GCC unroll 8
        for (int i = 0; i < count; ++i) write(lines.targets[i] + offset, sums[i]);
    }
    shared_later = later;
}

ResizeKernels::LaneKernel lane_kernel([[maybe_unused]] TapArithmetic arithmetic,
                                      [[maybe_unused]] std::int64_t element_bytes) {
    if constexpr (vector_bytes > 16) {
        if (arithmetic == TapArithmetic::Single) return combine_lanes<float>;
        if (arithmetic == TapArithmetic::Double) return combine_lanes<double>;
        if (element_bytes == 4) return combine_lanes<std::int32_t>;
        if (element_bytes == 8) return combine_lanes<std::int64_t>;
    }
    return nullptr;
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
void transpose(const Bundle& bundle) {
    auto [shared_rows, offset, columns, vectors, step, ahead] = bundle;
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
        for (int line = 0; line < side * vector_bytes; line += 64) __builtin_prefetch(ahead + line);
        ahead += side * vector_bytes;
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

void from_bytes(const std::uint8_t* source, float* target, std::int64_t count) {
    constexpr int lanes = simd::lanes<float>;
    std::int64_t done = 0;
    for (; done + lanes <= count; done += lanes) simd::store(target + done, simd::load_widened(source + done));
    for (; done < count; ++done) target[done] = source[done];
}

void to_bytes(const float* source, std::uint8_t* target, std::int64_t count, ByteRounding rounding) {
    constexpr int lanes = simd::lanes<float>;
    const auto convert = [&](auto rounded) {
        std::int64_t done = 0;
        for (; done + lanes <= count; done += lanes) {
            simd::store_narrowed(target + done, rounded(simd::load(source + done)));
        }
        std::uint8_t rest[lanes];
        simd::store_narrowed(rest, rounded(simd::load_first(source + done, count - done)));
        std::memcpy(target + done, rest, count - done);
    };
    if (rounding.to_even) {
        // Next to this number floats are whole, so adding and subtracting it rounds to even.
        convert([](Vec<float> value) { return value + 0x1.8p23F - 0x1.8p23F; });
    } else {
        convert([bias = rounding.bias](Vec<float> value) { return value + bias; });
    }
}

}  // namespace

TILEGRAD_KERNELS(ResizeKernels) {
    return {
        .vector_bytes = vector_bytes,
        .line_kernel = line_kernel,
        .lane_kernel = lane_kernel,
        .transposers = {transposer<std::uint8_t>, transposer<std::uint16_t>, transposer<float>, transposer<double>},

        .end_stream = simd::end_streaming,
        .from_bytes = from_bytes,
        .to_bytes = to_bytes};
}

}  // namespace tilegrad::detail
