#include "tilegrad/optim/line_search.hpp"

#include <algorithm>
#include <cmath>

namespace tilegrad::detail {
namespace {

/// Where the cubic through both points is lowest within [low, high], or the middle if it has no minimum.
double cubic_minimum(const Probe& a, const Probe& b, double low, double high) {
    const double bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.distance - b.distance);
    const double root = std::copysign(std::sqrt(bend * bend - a.slope * b.slope), b.distance - a.distance);
    const double lowest =
        b.distance - (b.distance - a.distance) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
    return std::isnan(lowest) ? (low + high) / 2 : std::clamp(lowest, low, high);
}

}  // namespace

Probe strong_wolfe_search(const std::function<Probe(double)>& probe, const Probe& start, double distance,
                          double resolution, std::int64_t budget) {
    // NaN counts as too high.
    const auto is_low = [&](const Probe& at) { return at.loss <= start.loss + 1e-4 * at.distance * start.slope; };
    const auto is_flat = [&](const Probe& at) { return std::abs(at.slope) <= -0.9 * start.slope; };

    Probe best = start;
    Probe other = probe(distance);
    // As in PyTorch, so that a ported run takes the same path, only the third try has to beat the one before.
    for (int tries = 1; budget > 0 && is_low(other) && (tries < 3 || other.loss < best.loss); ++tries, --budget) {
        if (is_flat(other)) return other;
        std::swap(best, other);
        if (best.slope >= 0) break;
        const double least = best.distance + (best.distance - other.distance) / 100;
        other = probe(cubic_minimum(other, best, least, 10 * best.distance));
    }
    if (budget <= 0) best = start;

    // A minimum now lies between the two. A try near an end may tell little, so a second in a row is moved inward.
    for (bool was_near = false; budget > 0 && std::abs(best.distance - other.distance) >= resolution; --budget) {
        if (other.loss < best.loss) std::swap(best, other);
        const double low = std::min(best.distance, other.distance);
        const double high = std::max(best.distance, other.distance);
        const double guess = cubic_minimum(best, other, low, high);
        const double inward = std::clamp(guess, low + (high - low) / 10, high - (high - low) / 10);
        const bool moves = was_near || guess == low || guess == high;
        was_near = inward != guess && !moves;
        Probe next = probe(moves ? inward : guess);
        if (!is_low(next) || next.loss >= best.loss) {
            other = std::move(next);
            continue;
        }
        if (is_flat(next)) return next;
        if (next.slope * (other.distance - best.distance) >= 0) other = best;
        best = std::move(next);
    }
    return other.loss < best.loss ? other : best;
}

}  // namespace tilegrad::detail
