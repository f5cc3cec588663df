// The loops over a line of a sweep, for *.simd.cpp files. A rule says how sources fold into a target; the loops
// call it with the sources and a Group, which loads and stores a few vectors of neighbouring elements.
#pragma once

#include "tilegrad/backends/cpu/pool/sweep.hpp"
#include "tilegrad/backends/cpu/simd/shuffles.hpp"

namespace tilegrad::detail::simd {
inline namespace TILEGRAD_SIMD_LEVEL {

/// How the elements of a sweep lie.
enum class Spacing { Dense, EverySecondSource, Any };

/// Any number of taps, in nested loops.
struct LoopedTaps : Taps {
    static constexpr bool unrolls = false;

    /// Calls `visit(offset, tag)` in row-major order, with `shift` added to the offsets.
    template <class Visit>
    void each(std::int64_t shift, const Visit& visit) const {
        repeat(loops[0], first + shift, first_tag, [&](std::int64_t slice, float slice_tag) {
            repeat(loops[1], slice, slice_tag,
                   [&](std::int64_t row, float row_tag) { repeat(loops[2], row, row_tag, visit); });
        });
    }
    /// As `each`, for a caller that has seen the first tap and may see it again.
    template <class Visit>
    void others(std::int64_t shift, const Visit& visit) const {
        each(shift, visit);
    }

    template <class Visit>
    static void repeat(const Loop& loop, std::int64_t offset, float tag, const Visit& visit) {
        for (auto left = loop.count; left > 0; --left, offset += loop.stride, tag += loop.tag_step)
            visit(offset, tag);
    }
};

/// A few taps, held in registers.
template <int Count>
struct FewTaps {
    static constexpr bool unrolls = true;
    std::int64_t first;
    float first_tag;
    float weight;
    std::int64_t offsets[Count]{};
    float tags[Count]{};

    explicit FewTaps(const Taps& taps) : first(taps.first), first_tag(taps.first_tag), weight(taps.weight) {
        // Digits, not loops: with constant indices the arrays never reach memory.
        const auto& [slices, rows, columns] = taps.loops;
        int slice = 0;
        int row = 0;
        int column = 0;
        unrolled<Count>([&]<int I> {
            offsets[I] = slice * slices.stride + row * rows.stride + column * columns.stride;
            tags[I] = first_tag + slice * slices.tag_step + row * rows.tag_step + column * columns.tag_step;
            if (++column < columns.count) return;
            column = 0;
            if (++row < rows.count) return;
            row = 0;
            ++slice;
        });
    }

    template <class Visit>
    void each(std::int64_t shift, const Visit& visit) const {
        visit(first + shift, first_tag);
        others(shift, visit);
    }
    template <class Visit>
    void others([[maybe_unused]] std::int64_t shift, const Visit& visit) const {
        unrolled<Count - 1>([&]<int I> { visit(first + shift + offsets[I + 1], tags[I + 1]); });
    }
};

/// `Count` vectors of `Width` elements each, starting at element `index` of the target at `target`.
template <class T, int Width, int Count, Spacing Spaced>
struct Group {
    static constexpr int count = Count;
    static constexpr int width = Width;
    /// Fewer elements than the smallest vector holds leave its other lanes at zero.
    static constexpr int lanes = Width * sizeof(T) < 16 ? 16 / sizeof(T) : Width;
    using V = Vec<T, lanes>;

    std::int64_t index;
    std::int64_t target;
    std::int64_t source_spacing;
    std::int64_t target_spacing;

    static V all(T value) { return value - V{}; }

    template <class Wide, class Element>
    static Vec<Wide, lanes> from_lanes(const Element* data, std::int64_t spacing) {
        return [&]<int... I>(std::integer_sequence<int, I...>) {
            return Vec<Wide, lanes>{(I < Width ? Wide{data[I * spacing]} : Wide{})...};
        }(std::make_integer_sequence<int, lanes>());
    }
    /// Tap numbers as integers, to compare with `tap_number`.
    static Mask<V> load_taps(const std::uint8_t* data) { return from_lanes<Lane<Mask<V>>>(data, 1); }
    static Mask<V> tap_number(float tag) { return static_cast<Lane<Mask<V>>>(tag) - Mask<V>{}; }
    static V load_dense(const T* data) {
        if constexpr (Width == lanes) return load<T, lanes>(data);
        return from_lanes<T>(data, 1);
    }
    template <int Lanes = Width>
    static void store_lanes(T* data, V vector, std::int64_t spacing = 1) {
        if (Lanes == lanes && spacing == 1) return store(data, vector);
        unrolled<Lanes>([&]<int I> { data[I * spacing] = vector[I]; });
    }

    std::int64_t source_step() const {
        return Spaced == Spacing::Any ? source_spacing : Spaced == Spacing::Dense ? 1 : 2;
    }
    /// What to add to a tap's offset for this group's first source.
    std::int64_t shift() const { return index * source_step(); }

    /// Vector `U` of the sources at `data`. Its lanes may be scrambled until they pass through `in_order`.
    template <int U>
    V sources(const T* data) const {
        data += U * Width * source_step();
        if constexpr (Spaced == Spacing::Dense) return load_dense(data);
        if constexpr (Spaced == Spacing::Any || Width != lanes) return from_lanes<T>(data, source_step());
        // The second load starts one early, so that it ends at the last source.
        return scrambled_alternates<0, 1>(load<T, lanes>(data), load<T, lanes>(data + lanes - 1));
    }
    static V in_order(V vector) {
        if constexpr (Spaced == Spacing::EverySecondSource && Width == lanes) return unscramble(vector);
        return vector;
    }

    template <int U>
    void put(T* data, V vector) const {
        const std::int64_t spacing = Spaced == Spacing::Any ? target_spacing : 1;
        store_lanes(data + target + (index + U * Width) * spacing, vector, spacing);
    }
    /// Two neighbouring targets per lane.
    template <int U>
    void put_pairs(T* data, V even, V odd) const {
        data += target + 2 * (index + U * Width);
        store_lanes<(2 * Width < lanes ? 2 * Width : lanes)>(data, interleave<0>(even, odd));
        if constexpr (2 * Width > lanes) store_lanes<2 * Width - lanes>(data + lanes, interleave<1>(even, odd));
    }
    /// Small whole numbers as bytes.
    template <int U>
    void put(std::uint8_t* data, V vector) const {
        // The integer lanes of doubles fill half a vector at the baseline, which is too small to shuffle.
        if constexpr (std::is_same_v<T, float>) {
            const auto bytes = reinterpret<Vec<std::uint8_t, 4 * lanes>>(__builtin_convertvector(vector, Mask<V>));
            const auto packed = shuffle<[](int i) { return i % lanes * 4; }>(bytes, bytes);
            std::memcpy(data + target + index + U * Width, &packed, Width);
        } else {
            unrolled<Width>(
                [&]<int I> { data[target + index + U * Width + I] = static_cast<std::uint8_t>(vector[I]); });
        }
    }
};

/// Applies `rule` to every target of `line`. They have at least `Width` elements.
template <class T, Spacing Spaced, int Width, class TapSet, class Rule>
[[gnu::flatten, gnu::noinline]] void fold_targets(const TargetElements& elements, const SweepLine& line,
                                                  const Rule& shared) {
    // Copies, which no store of bytes can alias.
    const Rule rule = shared;
    const TargetElements each = elements;
    const std::int64_t source_advance = line.source_advance;
    const std::int64_t target_advance = line.target_advance;
    TapSet taps{line.taps};
    std::int64_t target = line.target;
    for (auto left = line.targets; left > 0; --left, taps.first += source_advance, target += target_advance) {
        const auto fold = [&]<int Count>(std::int64_t index) {
            rule(Group<T, Width, Count, Spaced>{index, target, each.source_spacing, each.target_spacing}, taps);
        };
        std::int64_t done = 0;
        // Several vectors at once share the loops over the taps, and hide each other's latency.
        if constexpr (!TapSet::unrolls && Width == lanes<float> && std::is_same_v<T, float> &&
                      Spaced != Spacing::Any) {
            for (; done + 4 * Width <= each.length; done += 4 * Width) fold.template operator()<4>(done);
            if (done + 2 * Width <= each.length) {
                fold.template operator()<2>(done);
                done += 2 * Width;
            }
        }
        // The last vector steps back over elements that are done, which spares a loop for the rest.
        const std::int64_t last = each.length - Width;
        if constexpr (TapSet::unrolls && Width == lanes<T>) {
            for (; done < last; done += Width) fold.template operator()<1>(done);
            fold.template operator()<1>(last);
        } else if constexpr (Width == 3) {
            fold.template operator()<1>(0);
        } else {
            for (; done < each.length; done += Width) fold.template operator()<1>(done < last ? done : last);
        }
    }
}

/// The numbers of taps that get code of their own, in float32.
template <int... Counts>
struct Unrolling {};

/// Applies `rule` to every target of `line`, in the widest vectors that their elements fill.
template <class T, Spacing Spaced, int Width = lanes<T>, class Rule, int... Counts>
void fold_line(const TargetElements& elements, const SweepLine& line, const Rule& rule,
               Unrolling<Counts...> unrolling) {
    constexpr bool is_float = std::is_same_v<T, float>;
    if constexpr (Width > 1) {
        // Three are the channels of a colour image.
        constexpr int narrower = !is_float                                ? 1
                                 : Width > 4                              ? Width / 2
                                 : Width == 4 && Spaced == Spacing::Dense ? 3
                                                                          : 1;
        if (elements.length < Width) return fold_line<T, Spaced, narrower>(elements, line, rule, unrolling);
    }
    if constexpr (is_float && (Width == lanes<T> || (Width > 1 && Spaced != Spacing::Any))) {
        const auto& [slices, rows, columns] = line.taps.loops;
        const std::int64_t count = std::int64_t{slices.count} * rows.count * columns.count;
        if (((count == Counts && (fold_targets<T, Spaced, Width, FewTaps<Counts>>(elements, line, rule), true)) ||
             ...))
            return;
    }
    fold_targets<T, Spaced, Width, LoopedTaps>(elements, line, rule);
}

/// As `fold_line`, for a rule that takes any spacing. `dense` is the unrolling for elements without gaps.
template <class T, class Rule, class Dense>
void fold_spaced_line(const TargetElements& elements, const SweepLine& line, const Rule& rule, Dense dense) {
    if (elements.target_spacing > 1 || elements.source_spacing > 2) {
        return fold_line<T, Spacing::Any>(elements, line, rule, Unrolling<3, 4>());
    }
    if (elements.source_spacing == 2)
        return fold_line<T, Spacing::EverySecondSource>(elements, line, rule, Unrolling<2, 3, 4, 8>());
    fold_line<T, Spacing::Dense>(elements, line, rule, dense);
}

}  // namespace TILEGRAD_SIMD_LEVEL
}  // namespace tilegrad::detail::simd
