// Code that an outer tape should record, but that takes values past it: to a kernel, or to the host.
#pragma once

#include <string_view>

#include "tilegrad/framework/read_observer.hpp"

namespace tilegrad::detail {

/// Collects the tracked tensors that this thread reads outside any op while it lives.
class UnrecordedReads final : ReadObserver {
public:
    /// While it lives, this thread's rules get no guards. The checker measures what they would only report.
    class Ignored {
    public:
        Ignored() { ++ignored_; }
        Ignored(const Ignored&) = delete;
        Ignored& operator=(const Ignored&) = delete;
        ~Ignored() { --ignored_; }
    };

    /// `result`, which the op `name` may have computed from those tensors. The part of its derivative that they
    /// stand for is unknown, so a pass that asks for it fails, or warns if the tape has seen another part.
    Tensor guarded(std::string_view name, const Tensor& result) const;
    /// The same for a saved tensor, where it only warns: a mask has no derivative to lose.
    Tensor guarded_saved(std::string_view name, const Tensor& saved) const;

private:
    void read(const Tensor& x) override;

    static inline constinit thread_local int ignored_ = 0;
    Tensors tracked_;
};

}  // namespace tilegrad::detail
