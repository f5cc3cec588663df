// The rules by which sweeps fold sources into targets.
#include <limits>

#include "tilegrad/backends/cpu/pool/sweep_loops.hpp"

namespace tilegrad::detail {
namespace {

using simd::Spacing;
using simd::unrolled;
using simd::Unrolling;

constexpr std::int64_t prefetch_distance = 512;

template <class T>
constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();

template <class V>
auto is_nan(V value) {
    return value != value;  // NOLINT(misc-redundant-expression)
}

/// Whether `value` replaces the `best` before it: the first maximum stays, and so does the last NaN.
template <class V>
auto beats(V value, V best) {
    return (value > best) | is_nan(value);
}

template <class T>
struct Sum {
    SweepData<T> data;
    T scale = 1 / data.divisor;

    template <class Group>
    void operator()(const Group& group, const auto& taps) const {
        typename Group::V sums[Group::count]{};
        taps.each(group.shift(), [&](std::int64_t offset, float /*tag*/) {
            unrolled<Group::count>([&]<int U> { sums[U] += group.template sources<U>(data.source + offset); });
        });
        const auto finish = [&](const auto& mean) {
            unrolled<Group::count>([&]<int U> {
                group.template put<U>(data.target, mean(Group::in_order(sums[U]), group.index + U * Group::width));
            });
        };
        if (!data.divides) return finish([&](auto sum, std::int64_t /*index*/) { return sum * scale; });
        const T divisor = data.divisor * taps.weight;
        finish([&](auto sum, std::int64_t index) {
            return sum / (data.weights ? Group::load_dense(data.weights + index) * divisor : Group::all(divisor));
        });
    }
};

/// The maximum, and unless `Tag` is void the number of its tap.
template <class T, class Tag>
struct Max {
    const T* source;
    T* target;
    Tag* target_tags;

    template <class Group>
    void operator()(const Group& group, const auto& taps) const {
        typename Group::V best[Group::count];
        typename Group::V tags[Group::count];
        unrolled<Group::count>([&]<int U> {
            best[U] = group.template sources<U>(source + taps.first + group.shift());
            tags[U] = Group::all(taps.first_tag);
        });
        taps.others(group.shift(), [&](std::int64_t offset, float tag) {
            unrolled<Group::count>([&]<int U> {
                const auto value = group.template sources<U>(source + offset);
                const auto wins = beats(value, best[U]);
                best[U] = wins ? value : best[U];
                tags[U] = wins ? Group::all(tag) : tags[U];
            });
        });
        unrolled<Group::count>([&]<int U> {
            group.template put<U>(target, Group::in_order(best[U]));
            if constexpr (!std::is_void_v<Tag>) group.template put<U>(target_tags, Group::in_order(tags[U]));
        });
    }
};

/// The maximum over columns that have their own maxima and tap numbers. A later column can hold an earlier tap, so
/// ties are settled in a second round.
template <class T>
struct MaxOfColumns {
    SweepData<T> data;

    template <class Group>
    void operator()(const Group& group, const auto& taps) const {
        using V = typename Group::V;
        V best[Group::count];
        V keys[Group::count];
        unrolled<Group::count>([&]<int U> {
            best[U] = group.template sources<U>(data.source + taps.first + group.shift());
            keys[U] = Group::all(padding_tag);
        });
        taps.others(group.shift(), [&](std::int64_t offset, float /*tag*/) {
            unrolled<Group::count>([&]<int U> {
                const V value = group.template sources<U>(data.source + offset);
                best[U] = value > best[U] ? value : best[U];
            });
        });
        // The smallest key wins. Those of NaNs count down from -1, which puts the last NaN before everything else.
        taps.each(group.shift(), [&](std::int64_t offset, float tag) {
            unrolled<Group::count>([&]<int U> {
                const V value = group.template sources<U>(data.source + offset);
                const V number = group.template sources<U>(data.source_tags + offset) + tag;
                const V key = value < best[U] ? keys[U] : is_nan(value) ? -1 - number : number;
                keys[U] = key < keys[U] ? key : keys[U];
            });
        });
        unrolled<Group::count>([&]<int U> {
            const auto saw_nan = keys[U] < 0;
            group.template put<U>(data.target, Group::in_order(saw_nan ? Group::all(not_a_number<T>) : best[U]));
            group.template put<U>(data.target_taps, Group::in_order(saw_nan ? -1 - keys[U] : keys[U]));
        });
    }
};

template <class T>
struct Route {
    SweepData<T> data;

    template <class Group>
    void operator()(const Group& group, const auto& taps) const {
        using V = typename Group::V;
        V sums[Group::count]{};
        taps.each(group.shift(), [&](std::int64_t offset, float tag) {
            unrolled<Group::count>([&]<int U> {
                const V value = group.template sources<U>(data.source + offset);
                sums[U] += Group::load_taps(data.source_taps + offset + U * Group::width) == Group::tap_number(tag)
                               ? value
                               : V{};
            });
        });
        // Under a stride a line skips targets, which the processor's own prefetcher does not follow.
        __builtin_prefetch(data.target + group.target + group.index + prefetch_distance);
        unrolled<Group::count>([&]<int U> { group.template put<U>(data.target, sums[U]); });
    }
};

template <class T, bool ToWinners, bool Pairs>
struct Spread {
    SweepData<T> data;
    T scale;

    template <class Group>
    void operator()(const Group& group, const auto& taps) const {
        using V = typename Group::V;
        unrolled<Group::count>([&]<int U> {
            const std::int64_t window = group.target + group.index + U * Group::width;
            V value = Group::load_dense(data.source + window);
            simd::Mask<V> winner{};
            if constexpr (ToWinners) winner = Group::load_taps(data.source_taps + window);
            if constexpr (!ToWinners) value *= scale;
            const auto share = [&](float tag) {
                if constexpr (ToWinners) return winner == Group::tap_number(tag) ? value : V{};
                return value;
            };
            taps.each(0, [&](std::int64_t offset, float tag) {
                const Group tap{group.index, offset};
                if constexpr (Pairs) {
                    tap.template put_pairs<U>(data.target, share(tag), share(tag + 1));
                } else {
                    tap.template put<U>(data.target, share(tag));
                }
            });
        });
    }
};

template <class T>
void sum(const TargetElements& elements, const SweepLine& line, const SweepData<T>& data) {
    simd::fold_spaced_line<T>(elements, line, Sum<T>{data}, Unrolling<1, 2, 3, 4, 5, 9>());
}

template <class T>
void max(const TargetElements& elements, const SweepLine& line, const SweepData<T>& data) {
    constexpr Unrolling<2, 3, 4, 5> common;
    if (data.source_tags != nullptr)
        return simd::fold_spaced_line<T>(elements, line, MaxOfColumns<T>{data}, Unrolling<3, 5>());
    if (data.target_tags != nullptr) {
        return simd::fold_line<T, Spacing::Dense>(elements, line,
                                                  Max<T, T>{data.source, data.target, data.target_tags}, common);
    }
    if (data.target_taps != nullptr) {
        return simd::fold_spaced_line<T>(
            elements, line, Max<T, std::uint8_t>{data.source, data.target, data.target_taps}, Unrolling<4>());
    }
    simd::fold_spaced_line<T>(elements, line, Max<T, void>{data.source, data.target, nullptr}, common);
}

template <class T>
void route(const TargetElements& elements, const SweepLine& line, const SweepData<T>& data) {
    simd::fold_line<T, Spacing::Dense>(elements, line, Route<T>{data}, Unrolling<1, 2, 4>());
}

template <class T, bool ToWinners>
void spread_as(const TargetElements& elements, const SweepLine& line, const SweepData<T>& data) {
    const T scale = 1 / (data.divisor * line.taps.weight);
    if (elements.pairs) {
        return simd::fold_line<T, Spacing::Dense>(elements, line, Spread<T, ToWinners, true>{data, scale},
                                                  Unrolling<2, 4>());
    }
    simd::fold_line<T, Spacing::Dense>(elements, line, Spread<T, ToWinners, false>{data, scale}, Unrolling<4, 8>());
}

template <class T>
void spread(const TargetElements& elements, const SweepLine& line, const SweepData<T>& data) {
    (data.source_taps != nullptr ? spread_as<T, true> : spread_as<T, false>)(elements, line, data);
}

}  // namespace

TILEGRAD_KERNELS(SweepKernels<float>) { return {sum<float>, max<float>, route<float>, spread<float>}; }
TILEGRAD_KERNELS(SweepKernels<double>) { return {sum<double>, max<double>, route<double>, spread<double>}; }

}  // namespace tilegrad::detail
