#include "tilegrad/framework/strided_loop.hpp"

#include <algorithm>

namespace tilegrad::detail {

void join_axes(const Ints& order, Shape& shape, std::span<Ints> strides) {
    Shape joined;
    Ints innermost;  // Of each joined axis: the one whose stride it takes.
    for (const std::int64_t axis : order) {
        if (shape[axis] == 1) continue;
        const auto continues = [&](const Ints& steps) {
            return steps[innermost.back()] == steps[axis] * shape[axis];
        };
        if (!joined.empty() && std::all_of(strides.begin(), strides.end(), continues)) {
            joined.back() *= shape[axis];
            innermost.back() = axis;
        } else {
            joined.push_back(shape[axis]);
            innermost.push_back(axis);
        }
    }
    for (Ints& steps : strides) {
        Ints kept;
        for (const std::int64_t axis : innermost) kept.push_back(steps[axis]);
        steps = kept.empty() ? Ints{1} : kept;
    }
    shape = joined.empty() ? Shape{1} : joined;
}

}  // namespace tilegrad::detail
