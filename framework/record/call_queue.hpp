// Running several calls as one: all of them, or none.
#pragma once

#include <vector>

#include "tilegrad/framework/record/call_record.hpp"

namespace tilegrad::detail {

/// While it lives, this thread's calls are checked and planned, but left to `run`.
///
/// Whatever can fail for lack of memory has then happened before the first element is written.
class CallQueue final : public CallRecorder {
public:
    /// With room for `expected` calls.
    explicit CallQueue(std::size_t expected) : CallRecorder(Mode::Queue) { calls_.reserve(expected); }

    void record(RecordedCall& call) override { calls_.push_back(std::move(call)); }

    /// Runs the calls in their order, and takes no more.
    void run();

private:
    std::vector<RecordedCall> calls_;
};

}  // namespace tilegrad::detail
