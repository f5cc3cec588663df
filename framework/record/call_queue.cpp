#include "tilegrad/framework/record/call_queue.hpp"

#include <algorithm>

#include "tilegrad/framework/memory.hpp"

namespace tilegrad::detail {
namespace {

void submit_again(RecordedCall& call) {
    SmallVector<const Tensor*, 8> inputs;
    SmallVector<const Tensor*, 8> outputs;
    for (const RecordedOperand& operand : call.operands)
        (operand.access == Operand::Access::Read ? inputs : outputs).push_back(&operand.tensor);
    submit(
        {call.name, std::move(call.primitive), {inputs.data(), inputs.size()}, {outputs.data(), outputs.size()}});
}

}  // namespace

void CallQueue::run() {
    stop();
    std::size_t bytes = 0;
    for (const RecordedCall& call : calls_) {
        for (const RecordedLaunch& launch : call.launches) bytes = std::max(bytes, launch.workspace_bytes);
    }
    const Buffer workspace(bytes);
    for (RecordedCall& call : calls_) {
        for (RecordedLaunch& launch : call.launches) launch.workspace = workspace.data();
        call.launches.empty() ? submit_again(call) : call.run();
    }
}

}  // namespace tilegrad::detail
