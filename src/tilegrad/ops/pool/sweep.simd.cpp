// The rules by which sweeps fold sources into targets.
#include "tilegrad/ops/pool/sweep_loops.hpp"

namespace tilegrad::detail {
namespace {

using simd::Spacing;
using simd::unrolled;
using simd::Unrolling;

template <class V>
auto is_nan(V value) {
    return value != value;  // NOLINT(misc-redundant-expression)
}

/// Whether `value` replaces the `best` before it: the first maximum stays, and so does the last NaN.
template <class V>
auto beats(V value, V best) {
    return (value > best) | is_nan(value);
}

template <class T, bool Pairs>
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
                const auto result = mean(Group::in_order(sums[U]), group.index + U * Group::width);
                if constexpr (Pairs) {
                    group.template put_pairs<U>(data.target, result, result);
                } else {
                    group.template put<U>(data.target, result);
                }
            });
        };
        if (Pairs || !data.divides) return finish([&](auto sum, std::int64_t /*index*/) { return sum * scale; });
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
                best[U] = beats(value, best[U]) ? value : best[U];
            });
        });
        // The smallest key wins. Those of NaNs are negated, which puts the last NaN before everything else.
        taps.each(group.shift(), [&](std::int64_t offset, float tag) {
            unrolled<Group::count>([&]<int U> {
                const V value = group.template sources<U>(data.source + offset);
                const V number = group.template sources<U>(data.source_tags + offset) + tag;
                const V key = value < best[U] ? keys[U] : is_nan(value) ? -number : number;
                keys[U] = key < keys[U] ? key : keys[U];
            });
        });
        unrolled<Group::count>([&]<int U> {
            group.template put<U>(data.target, Group::in_order(best[U]));
            group.template put<U>(data.target_taps, Group::in_order(keys[U] < 0 ? -keys[U] : keys[U]));
        });
    }
};

template <class T, bool Pairs>
struct Route {
    SweepData<T> data;

    template <class Group>
    void operator()(const Group& group, const auto& taps) const {
        using V = typename Group::V;
        V sums[Group::count]{};
        V neighbours[Group::count]{};
        taps.each(group.shift(), [&](std::int64_t offset, float tag) {
            unrolled<Group::count>([&]<int U> {
                const V value = group.template sources<U>(data.source + offset);
                const V winner = Group::from_lanes(data.source_taps + offset + U * Group::width, 1);
                sums[U] += winner == Group::all(tag) ? value : V{};
                if constexpr (Pairs) neighbours[U] += winner == Group::all(tag + 1) ? value : V{};
            });
        });
        unrolled<Group::count>([&]<int U> {
            if constexpr (Pairs) {
                group.template put_pairs<U>(data.target, sums[U], neighbours[U]);
            } else {
                group.template put<U>(data.target, sums[U]);
            }
        });
    }
};

template <class T>
void sum(const TargetElements& elements, const Line& line, const SweepData<T>& data) {
    if (elements.pairs)
        return simd::fold_line<T, Spacing::Dense>(elements, line, Sum<T, true>{data}, Unrolling<1>());
    simd::fold_spaced_line<T>(elements, line, Sum<T, false>{data}, Unrolling<1, 2, 3, 4, 5, 9>());
}

template <class T>
void max(const TargetElements& elements, const Line& line, const SweepData<T>& data) {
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
void route(const TargetElements& elements, const Line& line, const SweepData<T>& data) {
    if (elements.pairs)
        return simd::fold_line<T, Spacing::Dense>(elements, line, Route<T, true>{data}, Unrolling<1>());
    simd::fold_line<T, Spacing::Dense>(elements, line, Route<T, false>{data}, Unrolling<1, 2, 4>());
}

}  // namespace

TILEGRAD_KERNELS(SweepKernels<float>) { return {sum<float>, max<float>, route<float>}; }
TILEGRAD_KERNELS(SweepKernels<double>) { return {sum<double>, max<double>, route<double>}; }

}  // namespace tilegrad::detail
