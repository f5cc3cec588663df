#include "tilegrad/backends/cpu/pool/sweep.hpp"

#include <algorithm>

namespace tilegrad::detail {
namespace {

/// What the axes entered so far add to a line.
struct Position {
    std::int64_t source = 0;
    std::int64_t target = 0;
    float tag = 0;
    float weight = 1;
};

/// Goes on from `outer` to target `i` of one axis, and sets that axis's loop in `taps`.
Position enter(const Position& outer, const Sweep& sweep, int axis, std::int64_t i, Taps& taps) {
    const Walk& walk = sweep.walks[axis];
    const Run& run = walk.runs[i];
    taps.loops[axis] = {run.count, walk.tag_step, walk.step * walk.source_stride};
    return {outer.source + (run.first - walk.origin) * walk.source_stride, outer.target + i * walk.target_stride,
            outer.tag + run.tag, outer.weight * run.weight};
}

}  // namespace

void link_runs(std::span<Run> runs, std::int64_t period) {
    for (auto i = std::ssize(runs) - 1; i >= 0; --i) {
        Run& run = runs[i];
        run.alike = 1;
        if (i + period >= std::ssize(runs)) continue;
        const Run& next = runs[i + period];
        if (next.count != run.count || next.tag != run.tag || next.weight != run.weight) continue;
        const bool keeps_pace = next.alike > 1 && runs[i + 2 * period].first - next.first == next.first - run.first;
        run.alike = keeps_pace ? next.alike + 1 : 2;
    }
}

template <class T>
void run_sweep(Fold<T> fold, const Sweep& sweep, const SweepData<T>& data) {
    const int along = sweep.walks[2].targets > 1 ? 2 : 1;
    const int across = 3 - along;
    const Walk& walk = sweep.walks[along];
    // One line is changed in place: to copy a fresh one would wait for all the stores of the fold before.
    SweepLine line{.target_advance = walk.period * walk.target_stride};
    for (std::int64_t slice = 0; slice < sweep.walks[0].targets; ++slice) {
        const Position plane = enter({}, sweep, 0, slice, line.taps);
        for (std::int64_t other = 0; other < sweep.walks[across].targets; ++other) {
            const Position outer = enter(plane, sweep, across, other, line.taps);
            for (std::int64_t phase = 0; phase < std::min(walk.period, walk.targets); ++phase) {
                for (std::int64_t i = phase; i < walk.targets;) {
                    line.targets = walk.runs[i].alike;
                    if (i + (line.targets - 1) * walk.period >= walk.targets) {
                        line.targets = (walk.targets - 1 - i) / walk.period + 1;
                    }
                    const Run& next = walk.runs[line.targets > 1 ? i + walk.period : i];
                    line.source_advance = (next.first - walk.runs[i].first) * walk.source_stride;
                    const Position start = enter(outer, sweep, along, i, line.taps);
                    line.target = start.target;
                    line.taps.first = start.source;
                    line.taps.first_tag = start.tag;
                    line.taps.weight = start.weight;
                    fold(sweep.elements, line, data);
                    i += line.targets * walk.period;
                }
            }
        }
    }
}

template void run_sweep(Fold<float>, const Sweep&, const SweepData<float>&);
template void run_sweep(Fold<double>, const Sweep&, const SweepData<double>&);

}  // namespace tilegrad::detail
