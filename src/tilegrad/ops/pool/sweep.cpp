#include "tilegrad/ops/pool/sweep.hpp"

#include <algorithm>

namespace tilegrad::detail {
namespace {

/// Narrows `line` to target `i` of one axis.
void enter(Line& line, const Sweep& sweep, int axis, std::int64_t i) {
    const Walk& walk = sweep.walks[axis];
    const Run& run = walk.runs[i];
    line.taps.first += (run.first - walk.origin) * walk.source_stride;
    line.taps.first_tag += run.tag;
    line.taps.weight *= run.weight;
    line.taps.loops[axis] = {run.count, walk.tag_step, walk.step * walk.source_stride};
    line.target += i * walk.target_stride;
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
    for (std::int64_t slice = 0; slice < sweep.walks[0].targets; ++slice) {
        for (std::int64_t other = 0; other < sweep.walks[across].targets; ++other) {
            Line shared{.target_advance = walk.period * walk.target_stride};
            enter(shared, sweep, 0, slice);
            enter(shared, sweep, across, other);
            for (std::int64_t phase = 0; phase < std::min(walk.period, walk.targets); ++phase) {
                for (std::int64_t i = phase; i < walk.targets;) {
                    Line line = shared;
                    line.targets = walk.runs[i].alike;
                    if (i + (line.targets - 1) * walk.period >= walk.targets) {
                        line.targets = (walk.targets - 1 - i) / walk.period + 1;
                    }
                    if (line.targets > 1) {
                        line.source_advance =
                            (walk.runs[i + walk.period].first - walk.runs[i].first) * walk.source_stride;
                    }

                    enter(line, sweep, along, i);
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
