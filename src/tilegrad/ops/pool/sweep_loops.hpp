// The loops of a sweep, for *.simd.cpp files. A rule says how sources fold into a target; the loops call it with
// the sources and a Group, which loads and stores a few vectors of neighbouring elements.
#pragma once

#include "tilegrad/framework/simd/shuffles.hpp"
#include "tilegrad/ops/pool/sweep.hpp"

namespace tilegrad::detail::simd {
inline namespace TILEGRAD_SIMD_LEVEL {

/// How the elements of a sweep lie.
enum class Spacing { Dense, EverySecondSource, Any };

/// The sources of one target.
struct Taps {
    struct Level {
        std::int32_t count;
        float tag_step;
        std::int64_t stride;
    };
    std::int64_t first;
    float first_tag;
    float weight;
    Level levels[3];

    /// Calls `visit(offset, tag)` in row-major order.
    template <class Visit>
    void each(std::int64_t shift, const Visit& visit) const {
        repeat(levels[0], first + shift, first_tag, [&](std::int64_t slice, float slice_tag) {
            repeat(levels[1], slice, slice_tag,
                   [&](std::int64_t row, float row_tag) { repeat(levels[2], row, row_tag, visit); });
        });
    }

    template <class Visit>
    static void repeat(const Level& loop, std::int64_t offset, float tag, const Visit& visit) {
        for (auto left = loop.count; left > 0; --left, offset += loop.stride, tag += loop.tag_step)
            visit(offset, tag);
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

    template <class Element>
    static V from_lanes(const Element* data, std::int64_t spacing) {
        using Wide = std::conditional_t<std::is_same_v<Element, T>, T, std::int32_t>;
        return [&]<int... I>(std::integer_sequence<int, I...>) {
            const Vec<Wide, lanes> values = {(I < Width ? Wide{data[I * spacing]} : Wide{})...};
            return __builtin_convertvector(values, V);
        }(std::make_integer_sequence<int, lanes>());
    }
    static V load_dense(const T* data) {
        if constexpr (Width == lanes) return load<T, lanes>(data);
        return from_lanes(data, 1);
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
        if constexpr (Spaced == Spacing::Any || Width != lanes) return from_lanes(data, source_step());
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

/// Applies `rule` to all the elements of one target, of which there are at least `Width`.
template <class T, Spacing Spaced, int Width, class Rule>
void fold_target(const Sweep& sweep, const Rule& rule, const Taps& taps, std::int64_t target) {
    const auto fold = [&]<int Count>(std::int64_t index) {
        rule(Group<T, Width, Count, Spaced>{index, target, sweep.source_spacing, sweep.target_spacing}, taps);
    };
    std::int64_t done = 0;
    // Several vectors at once share the loops over the taps, and hide each other's latency.
    if constexpr (Width == lanes<float> && std::is_same_v<T, float> && Spaced != Spacing::Any) {
        for (; done + 4 * Width <= sweep.length; done += 4 * Width) fold.template operator()<4>(done);
        if (done + 2 * Width <= sweep.length) {
            fold.template operator()<2>(done);
            done += 2 * Width;
        }
    }
    // The last vector steps back over elements that are done, which spares a loop for the rest.
    const std::int64_t last = sweep.length - Width;
    for (; done < sweep.length; done += Width) fold.template operator()<1>(done < last ? done : last);
}

/// Applies `rule` to every target, in the widest vectors that its elements fill.
template <class T, Spacing Spaced, class Rule, int Width = lanes<T>>
[[gnu::flatten, gnu::noinline]] void run_sweep(const Sweep& shared_sweep, const Rule& shared_rule) {
    if constexpr (Width > 1) {
        constexpr int narrower = std::is_same_v<T, double> ? 1 : Width > 4 ? Width / 2 : Width - 1;
        if (shared_sweep.length < Width) return run_sweep<T, Spaced, Rule, narrower>(shared_sweep, shared_rule);
    }
    // Copies, which no store of bytes can alias.
    const Sweep sweep = shared_sweep;
    const Rule rule = shared_rule;
    const auto for_each = [](const Walk& walk, int axis, const Taps& outer, std::int64_t target,
                             const auto& visit) {
        for (std::int64_t i = 0; i < walk.targets; ++i) {
            const Run run = walk.runs[i];
            Taps taps = outer;
            taps.first += run.first * walk.source_stride;
            taps.first_tag += run.tag;
            taps.weight *= run.weight;
            taps.levels[axis] = {run.count, walk.tag_step, walk.step * walk.source_stride};
            visit(taps, target + i * walk.target_stride);
        }
    };
    for_each(sweep.walks[0], 0, Taps{.weight = 1}, 0, [&](const Taps& slice_taps, std::int64_t slice) {
        for_each(sweep.walks[1], 1, slice_taps, slice, [&](const Taps& row_taps, std::int64_t row) {
            for_each(sweep.walks[2], 2, row_taps, row, [&](const Taps& taps, std::int64_t target) {
                fold_target<T, Spaced, Width>(sweep, rule, taps, target);
            });
        });
    });
}

/// As `run_sweep`, for a rule that takes any spacing.
template <class T, class Rule>
void run_spaced_sweep(const Sweep& sweep, const Rule& rule) {
    if (sweep.target_spacing > 1 || sweep.source_spacing > 2) return run_sweep<T, Spacing::Any>(sweep, rule);
    if (sweep.source_spacing == 2) return run_sweep<T, Spacing::EverySecondSource>(sweep, rule);
    run_sweep<T, Spacing::Dense>(sweep, rule);
}

}  // namespace TILEGRAD_SIMD_LEVEL
}  // namespace tilegrad::detail::simd
