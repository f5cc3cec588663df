// Watching the reads that no op stands for.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// Is told of each tensor that this thread reads on the host or hands to a kernel. A newer one hides an older one.
class ReadObserver {
public:
    ReadObserver(const ReadObserver&) = delete;
    ReadObserver& operator=(const ReadObserver&) = delete;

    static void report(const Tensor& x) {
        if (innermost_ != nullptr) [[unlikely]] {
            innermost_->read(x);
        }
    }

protected:
    ReadObserver() : outer_(std::exchange(innermost_, this)) {}
    ~ReadObserver() { innermost_ = outer_; }

private:
    virtual void read(const Tensor& x) = 0;

    static inline constinit thread_local ReadObserver* innermost_ = nullptr;
    ReadObserver* outer_;
};

}  // namespace tilegrad::detail
