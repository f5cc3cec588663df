#pragma once

#include <utility>

#include "tilegrad/framework/host_copy.hpp"

namespace tilegrad::detail {

/// The maps that a program has fused behind a kernel. They run once a block is done, unless its kernel takes them
/// over. One with large blocks does that, to run them on each part while the part is still in the cache.
class Epilogue {
public:
    /// Null if the block that this thread runs has none. The caller must run it on each element of its one output.
    static const Epilogue* take() { return std::exchange(waiting, nullptr); }

    /// For rows of the output that have their final values.
    virtual void run(const Plane& part, std::int64_t rows, std::int64_t columns) const = 0;

protected:
    ~Epilogue() = default;

    static inline constinit thread_local const Epilogue* waiting = nullptr;
};

}  // namespace tilegrad::detail
