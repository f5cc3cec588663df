#include "tilegrad/framework/record/call_record.hpp"

#include <algorithm>

#include "tilegrad/framework/device/residency.hpp"
#include "tilegrad/framework/memory.hpp"

namespace tilegrad::detail {
namespace {

using Mode = CallRecorder::Mode;

/// The call that a back end is turning into launches.
constinit thread_local RecordedCall* open_call = nullptr;

class OpenCall {
public:
    explicit OpenCall(RecordedCall* call) : earlier_(std::exchange(open_call, call)) {}
    OpenCall(const OpenCall&) = delete;
    OpenCall& operator=(const OpenCall&) = delete;
    ~OpenCall() { open_call = earlier_; }

private:
    RecordedCall* earlier_;
};

CallRecorder* outermost_deferring() {
    CallRecorder* found = nullptr;
    for (CallRecorder* recorder = innermost_recorder; recorder != nullptr; recorder = recorder->outer()) {
        if (recorder->mode() == Mode::Queue || recorder->mode() == Mode::Capture) found = recorder;
    }
    return found;
}

void run_watched(RecordedLaunch& launch) {
    // What a kernel itself submits is a call of its own.
    const OpenCall none(nullptr);
    launch.begin = std::chrono::steady_clock::now();
    launch.run(&launch.tiles);
    launch.end = std::chrono::steady_clock::now();
    launch.live_bytes = memory_stats().live_bytes;
}

void show_to_watchers(RecordedCall& call) {
    if (call.launches.empty()) return;
    for (CallRecorder* recorder = innermost_recorder; recorder != nullptr; recorder = recorder->outer()) {
        if (recorder->mode() == Mode::Watch) recorder->record(call);
    }
}

}  // namespace

void RecordedLaunch::run(std::vector<TileUse>* used_tiles) {
    if (has_opened_gpu() && !executable->is_on_gpu()) {
        for (const RecordedOperand& operand : operands) {
            if (operand.storage != nullptr) operand.storage->use_on_host(operand.access != Operand::Access::Read);
        }
    }
    executable->run(operands, workspace, used_tiles);
}

RecordedCall::RecordedCall(const Call& call) : name(call.name), primitive(call.primitive) {
    if (auto* host = std::get_if<primitive::Host>(&primitive)) *host = {.promise = host->promise};
    operands.reserve(call.inputs.size() + call.outputs.size());
    for (const Tensor* x : call.inputs) operands.emplace_back(*x, Operand::Access::Read);
    for (const Tensor* y : call.outputs) operands.emplace_back(*y, Operand::Access::Write);
}

void RecordedCall::run() {
    if (!is_recording()) {
        for (RecordedLaunch& launch : launches) launch.run();
        return;
    }
    for (RecordedLaunch& launch : launches) run_watched(launch);
    show_to_watchers(*this);
}

CallRecorder::CallRecorder(Mode mode) : mode_(mode), outer_(std::exchange(innermost_recorder, this)) {}

void CallRecorder::stop() {
    CallRecorder** link = &innermost_recorder;
    while (*link != nullptr && *link != this) link = &(*link)->outer_;
    if (*link == this) *link = outer_;
}

bool is_deferring() { return outermost_deferring() != nullptr; }

void record_call(const Call& call, const Backend& backend) {
    if (open_call != nullptr) return backend.run(call);
    RecordedCall recorded(call);
    const bool is_only_queued = innermost_recorder->mode() == Mode::Queue && innermost_recorder->outer() == nullptr;
    if (!is_only_queued || !backend.is_small(call)) {
        const OpenCall scope(&recorded);
        backend.run(call);
        if (recorded.launches.empty()) return;
    }
    CallRecorder* deferring = outermost_deferring();
    deferring != nullptr ? deferring->record(recorded) : show_to_watchers(recorded);
}

void record_launch(RecordedLaunch launch) {
    if (!is_deferring()) {
        const Buffer workspace(launch.workspace_bytes);
        launch.workspace = workspace.data();
        run_watched(launch);
        // A watcher must not make temporaries live longer.
        launch.operands.clear();
    }
    open_call->launches.push_back(std::move(launch));
}

}  // namespace tilegrad::detail
