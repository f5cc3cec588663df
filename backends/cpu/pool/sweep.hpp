// The one loop nest of the pooling kernels. A sweep visits a grid of targets, and folds each one's sources along
// all three axes, for a run of elements at a time. What an axis holds comes from a table, so the same nest pools
// whole windows, or only their columns or rows, in either direction. Targets whose sources lie alike form a line,
// which a kernel folds with its taps in registers.
#pragma once

#include <cstdint>
#include <span>

namespace tilegrad::detail {

/// The sources of one target along one axis.
struct Run {
    std::int32_t first = 0;  ///< Counted from the start of the source's box.
    std::int32_t count = 1;
    float tag = 0;     ///< This axis's share of the first source's tap number.
    float weight = 1;  ///< This axis's factor in the divisor.
    std::int32_t alike =
        1;  ///< The targets from here on, a period apart, that differ only by even steps of `first`.
};

/// Fills in `Run::alike`.
void link_runs(std::span<Run> runs, std::int64_t period);

/// One axis of a sweep. Strides are in elements.
struct Walk {
    const Run* runs = nullptr;  ///< One per target.
    std::int64_t targets = 1;
    std::int64_t source_stride = 0;  ///< Between positions.
    std::int64_t target_stride = 0;
    std::int64_t step = 1;  ///< The positions between the sources of a run.
    float tag_step = 0;
    std::int64_t period = 1;  ///< The distance between targets that may be alike.
    std::int64_t origin = 0;  ///< The position at which the source starts.
};

/// What each target of a sweep consists of: channels, or a whole row.
struct TargetElements {
    std::int64_t length = 1;
    std::int64_t source_spacing = 1;  ///< The distance between their sources.
    std::int64_t target_spacing = 1;  ///< The distance between them.
    bool pairs = false;               ///< For `spread`: each tap stands for two neighbours along the row.
};

struct Sweep {
    Walk walks[3];  ///< Depth, height and width.
    TargetElements elements;
};

/// The sources of one target.
struct Taps {
    struct Loop {
        std::int32_t count;
        float tag_step;
        std::int64_t stride;
    };
    std::int64_t first = 0;
    float first_tag = 0;
    float weight = 1;
    Loop loops[3];
};

/// Evenly spaced targets whose sources lie alike.
struct SweepLine {
    std::int64_t targets = 1;
    std::int64_t target = 0;  ///< Where the first lies.
    std::int64_t target_advance = 0;
    std::int64_t source_advance = 0;
    Taps taps;  ///< Those of the first.
};

/// A tap number counts a window's taps in row-major order. It fits one byte where gradients need it, and is a real
/// in between, so that it travels in the same kind of vector as its value.
inline constexpr int max_tagged_taps = 256;
/// The tap number of padding: above any real one.
inline constexpr float padding_tag = 2 * max_tagged_taps;

/// What a sweep reads and writes. Tap numbers lie as their values do; those that are null play no part.
template <class T>
struct SweepData {
    const T* source = nullptr;
    T* target = nullptr;

    T divisor = 1;
    bool divides = false;        ///< By `divisor` and all weights. Otherwise sums are multiplied by 1 / `divisor`.
    const T* weights = nullptr;  ///< If given, one more factor in the divisor for each element.

    const std::uint8_t* source_taps = nullptr;
    std::uint8_t* target_taps = nullptr;
    const T* source_tags = nullptr;  ///< The part of the tap numbers that a sweep over the columns found.
    T* target_tags = nullptr;
};

template <class T>
using Fold = void (*)(const TargetElements& elements, const SweepLine& line, const SweepData<T>& data);

/// Calls `fold` for lines that cover every target.
template <class T>
void run_sweep(Fold<T> fold, const Sweep& sweep, const SweepData<T>& data);

template <class T>
struct SweepKernels {
    Fold<T> sum;
    Fold<T> max;
    Fold<T> route;  ///< Sums the sources whose tap numbers name the target.
    /// A forward sweep, run backwards: writes each element of `source`, which lies as the sweep's targets do, to
    /// its taps in `target`. With `source_taps` the winner gets it all; otherwise each tap gets it over the
    /// divisor.
    Fold<T> spread;
};

}  // namespace tilegrad::detail
