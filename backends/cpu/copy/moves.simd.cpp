#include "tilegrad/backends/cpu/copy/moves.hpp"

#include "tilegrad/backends/cpu/simd/shuffles.hpp"

namespace tilegrad::detail {
namespace {

using simd::unrolled;

constexpr std::size_t smallest_vector_bytes = 16;

/// With an odd number of strands, the elements of each land in different lanes. So one permutation per strand puts
/// every element in its final lane, and the rest is blends.
template <class V, int Strands>
struct OddWeave {
    static constexpr int lanes = simd::lane_count<V>;

    static constexpr int lane_of(int strand, int element) { return (element * Strands + strand) % lanes; }
    static constexpr int element_in(int strand, int lane) {
        int element = 0;
        while (lane_of(strand, element) != lane) ++element;
        return element;
    }

    template <int Strand>
    static V to_places(V strand) {
        return simd::shuffle<[](int i) { return element_in(Strand, i); }>(strand, strand);
    }
    template <int Strand>
    static V from_places(V placed) {
        return simd::shuffle<[](int i) { return lane_of(Strand, i); }>(placed, placed);
    }

    /// `base`, with the lanes of `other` in which packed vector `Packed` holds elements of `Strand`.
    template <int Packed, int Strand>
    static V blend(V base, V other) {
        return simd::shuffle<[](int i) { return (Packed * lanes + i) % Strands == Strand ? lanes + i : i; }>(base,
                                                                                                             other);
    }

    static void pack(const V (&strands)[Strands], V (&packed)[Strands]) {
        unrolled<Strands>([&]<int S> {
            const V placed = to_places<S>(strands[S]);
            unrolled<Strands>([&]<int P> { packed[P] = S == 0 ? placed : blend<P, S>(packed[P], placed); });
        });
    }

    static void unpack(const V (&packed)[Strands], V (&strands)[Strands]) {
        unrolled<Strands>([&]<int S> {
            V placed = packed[0];
            unrolled<Strands>([&]<int P> { placed = blend<P, S>(placed, packed[P]); });
            strands[S] = from_places<S>(placed);
        });
    }
};

template <class V, int Strands>
void pack(const V (&strands)[Strands], V (&packed)[Strands]) {
    if constexpr (Strands % 2 == 1) {
        OddWeave<V, Strands>::pack(strands, packed);
    } else {
        constexpr int half = Strands / 2;
        V sets[2][half];
        V woven[2][half]{};
        unrolled<Strands>([&]<int S> { sets[S % 2][S / 2] = strands[S]; });
        pack(sets[0], woven[0]);
        pack(sets[1], woven[1]);
        unrolled<Strands>([&]<int P> { packed[P] = simd::interleave<P % 2>(woven[0][P / 2], woven[1][P / 2]); });
    }
}

template <class V, int Strands>
void unpack(const V (&packed)[Strands], V (&strands)[Strands]) {
    if constexpr (Strands % 2 == 1) {
        OddWeave<V, Strands>::unpack(packed, strands);
    } else {
        constexpr int half = Strands / 2;
        V woven[2][half];
        V sets[2][half];
        unrolled<Strands>(
            [&]<int P> { woven[P % 2][P / 2] = simd::deinterleave<P % 2>(packed[P & ~1], packed[P | 1]); });
        unpack(woven[0], sets[0]);
        unpack(woven[1], sets[1]);
        unrolled<Strands>([&]<int S> { strands[S] = sets[S % 2][S / 2]; });
    }
}

template <class T, class Body>
void for_each_start(const Move& move, const std::byte* source, std::byte* target, const Body& body) {
    const MoveLoop outer = move.outer;
    const MoveLoop inner = move.inner;
    for (std::int64_t a = 0; a < outer.count; ++a) {
        const T* from = reinterpret_cast<const T*>(source) + a * outer.source;
        T* to = reinterpret_cast<T*>(target) + a * outer.target;
        for (std::int64_t b = 0; b < inner.count; ++b) body(from + b * inner.source, to + b * inner.target);
    }
}

template <class T, int Strands, bool Unpack, int Lanes = simd::lanes<T>>
[[gnu::flatten, gnu::noinline]] void weave(const Move& move, const std::byte* source, std::byte* target) {
    constexpr int fewest_lanes = smallest_vector_bytes / sizeof(T);
    if constexpr (Lanes > fewest_lanes) {
        if (move.length < Lanes) return weave<T, Strands, Unpack, fewest_lanes>(move, source, target);
    }
    std::int64_t offsets[Strands];
    unrolled<Strands>([&]<int S> { offsets[S] = move.offsets[S]; });
    const std::int64_t last = move.length - Lanes;
    for_each_start<T>(move, source, target, [&](const T* from, T* to) {
        // The last vector steps back over elements that are done, which spares a loop for the rest.
        for (std::int64_t next = 0; next < last + Lanes; next += Lanes) {
            const std::int64_t i = next < last ? next : last;
            simd::Vec<T, Lanes> strands[Strands];
            simd::Vec<T, Lanes> packed[Strands]{};
            if constexpr (Unpack) {
                unrolled<Strands>([&]<int P> { packed[P] = simd::load<T, Lanes>(from + i * Strands + P * Lanes); });
                unpack(packed, strands);
                unrolled<Strands>([&]<int S> { simd::store(to + offsets[S] + i, strands[S]); });
            } else {
                unrolled<Strands>([&]<int S> { strands[S] = simd::load<T, Lanes>(from + offsets[S] + i); });
                pack(strands, packed);
                unrolled<Strands>([&]<int P> { simd::store(to + i * Strands + P * Lanes, packed[P]); });
            }
        }
    });
}

/// The tensor's own type may be another of the same size.
template <class T>
T bits_at(const T* source) {
    T value;
    std::memcpy(&value, source, sizeof value);
    return value;
}

using Quad = simd::Vec<float, 4>;

/// The first `Count` lanes from memory, or all if that is more, and zeros.
template <int Count>
Quad load_part(const float* source) {
    if constexpr (Count >= 4) return simd::load<float, 4>(source);
    Quad part{};
    unrolled<(Count < 4 ? Count : 0)>([&]<int I> { part[I] = bits_at(source + I); });
    return part;
}

template <int Count>
void store_part(float* target, Quad part) {
    std::memcpy(target, &part, (Count < 4 ? Count : 4) * sizeof(float));
}

/// `weave` for the channels of a colour image in blocks of 2 or 3, which fill no vector.
template <int Length, bool Unpack>
[[gnu::flatten]] void weave_colours(const Move& move, const std::byte* source, std::byte* target) {
    const std::int64_t offsets[] = {move.offsets[0], move.offsets[1], move.offsets[2]};
    for_each_start<float>(move, source, target, [&](const float* from, float* to) {
        Quad strands[3];
        Quad packed[3]{};
        if constexpr (Unpack) {
            unrolled<(3 * Length + 3) / 4>([&]<int P> { packed[P] = load_part<3 * Length - 4 * P>(from + 4 * P); });
            unpack(packed, strands);
            unrolled<3>([&]<int S> { store_part<Length>(to + offsets[S], strands[S]); });
        } else {
            unrolled<3>([&]<int S> { strands[S] = load_part<Length>(from + offsets[S]); });
            pack(strands, packed);
            unrolled<(3 * Length + 3) / 4>([&]<int P> { store_part<3 * Length - 4 * P>(to + 4 * P, packed[P]); });
        }
    });
}

/// Goes over a stretch of the inner loop once for every `Lanes` strands, whose offsets then stay in registers.
template <class T, int Lanes = 4>
[[gnu::flatten]] void pick(const Move& move, const std::byte* source, std::byte* target) {
    if constexpr (Lanes > 1) {
        if (move.strands < Lanes) return pick<T, 1>(move, source, target);
    }
    constexpr std::int64_t stretch = 32;
    const MoveLoop inner = move.inner;
    const Move stretches{move.outer,
                         {(inner.count + stretch - 1) / stretch, inner.source * stretch, inner.target * stretch}};
    std::int64_t done = 0;
    for_each_start<T>(stretches, source, target, [&](const T* from, T* to) {
        const std::int64_t count = inner.count - done < stretch ? inner.count - done : stretch;
        done = done + count == inner.count ? 0 : done + count;
        for (std::int64_t next = 0; next < move.strands; next += Lanes) {
            const std::int64_t first = next + Lanes <= move.strands ? next : move.strands - Lanes;
            [&]<int... I>(std::integer_sequence<int, I...>) {
                const T* const strands[] = {from + move.offsets[first + I]...};
                for (std::int64_t i = 0; i < count; ++i) {
                    const simd::Vec<T, Lanes> packed = {bits_at(strands[I] + i * inner.source)...};
                    std::memcpy(to + first + i * inner.target, &packed, sizeof packed);
                }
            }(std::make_integer_sequence<int, Lanes>());
        }
    });
}

template <class T, int... Strands>
Mover weaver_among(std::int64_t strands, bool unpack) {
    Mover mover = nullptr;
    ((mover = strands != Strands ? mover : unpack ? weave<T, Strands, true> : weave<T, Strands, false>), ...);
    return mover;
}

Mover weaver(std::size_t size, std::int64_t strands, std::int64_t length, bool unpack) {
    if (length * size < smallest_vector_bytes) {
        if (size != sizeof(float) || strands != 3) return nullptr;
        if (length == 2) return unpack ? weave_colours<2, true> : weave_colours<2, false>;
        return unpack ? weave_colours<3, true> : weave_colours<3, false>;
    }
    switch (size) {
        case 1: return weaver_among<std::uint8_t, 1, 2, 4>(strands, unpack);
        case 2: return weaver_among<std::uint16_t, 1, 2, 4>(strands, unpack);
        case 4: return weaver_among<float, 1, 2, 3, 4, 8, 9, 16>(strands, unpack);
        default: return weaver_among<double, 1, 2, 4>(strands, unpack);
    }
}

Mover picker(std::size_t size) {
    switch (size) {
        case 1: return pick<std::uint8_t>;
        case 2: return pick<std::uint16_t>;
        case 4: return pick<float>;
        default: return pick<std::uint64_t>;
    }
}

}  // namespace

TILEGRAD_KERNELS(MoveKernels) { return {weaver, picker}; }

}  // namespace tilegrad::detail
