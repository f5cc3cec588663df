#pragma once

#include <cstdint>

#include "tilegrad/framework/device/block.hpp"

namespace tilegrad::detail {

/// Memory that a kernel needs soon. A pass over cached data fetches it bit by bit, while the bus would be idle.
///
/// It is only a hint, so it may reach past the end of a tensor.
class Lookahead {
public:
    Lookahead() = default;
    /// The box of `view`, taken for one run.
    static Lookahead at(const View& view) { return {view, 0}; }
    /// What follows that box, which is most often the box of this worker's next block.
    static Lookahead after(const View& view) { return {view, 1}; }

    /// Starts to fetch the next cache lines.
    [[gnu::always_inline]] void fetch(std::int64_t lines) {
        for (; lines > 0 && next_ < end_; --lines, next_ += 64) {
            __builtin_prefetch(reinterpret_cast<const void*>(next_), 0, 2);  // NOLINT(performance-no-int-to-ptr)
        }
    }

private:
    Lookahead(const View& view, int boxes_on) {
        std::uintptr_t bytes = size_of(view.dtype);
        for (int axis = 0; axis < view.rank; ++axis) bytes *= view.shape[axis];
        next_ = reinterpret_cast<std::uintptr_t>(view.bytes) + boxes_on * bytes;
        end_ = next_ + bytes;
    }

    std::uintptr_t next_ = 0;
    std::uintptr_t end_ = 0;
};

}  // namespace tilegrad::detail
