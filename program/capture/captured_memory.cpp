#include "tilegrad/program/capture/captured_memory.hpp"

#include <algorithm>

#include "tilegrad/framework/region.hpp"

namespace tilegrad::detail {

CapturedMemory::CapturedMemory(const Graph& graph) {
    const std::vector<Uses> uses = uses_of(graph);
    for (std::size_t i = 0; i < graph.buffers.size(); ++i) {
        if (graph.buffers[i].kind != GraphBuffer::Kind::Captured || uses[i].all.empty()) continue;
        const Storage* storage = storages_.emplace_back(graph.buffers[i].kept.body().storage);
        const auto begin = reinterpret_cast<std::uintptr_t>(storage->data);
        spans_.push_back({begin, begin + storage->bytes, !uses[i].writers.empty()});
    }
    std::ranges::sort(spans_, {}, &Span::begin);
    for (const Port& port : graph.inputs) writes_input_.push_back(!uses[port.buffer].writers.empty());
}

bool CapturedMemory::has_trained_data() const {
    return std::ranges::any_of(storages_, [](const Storage* storage) { return storage->is_trained.load(); });
}

bool CapturedMemory::is_superseded() const { return std::ranges::any_of(storages_, &Storage::is_superseded); }

bool CapturedMemory::has_aliases(const Tensors& inputs) const {
    SmallVector<Span, 8> given;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (!inputs[i].defined() || inputs[i].numel() == 0) continue;
        const Region region(inputs[i]);
        const auto begin = static_cast<std::uintptr_t>(region.address);
        given.push_back({begin, begin + region.extent(), writes_input_[i]});
    }
    std::ranges::sort(given, {}, &Span::begin);
    std::uintptr_t end = 0;
    std::uintptr_t written_end = 0;
    const Span* input = given.begin();
    for (auto captured = spans_.begin(); captured != spans_.end() || input != given.end();) {
        const bool input_is_next =
            captured == spans_.end() || (input != given.end() && input->begin < captured->begin);
        const Span& span = input_is_next ? *input++ : *captured++;
        if (span.begin < (span.is_written ? end : written_end)) return true;
        end = std::max(end, span.end);
        if (span.is_written) written_end = std::max(written_end, span.end);
    }
    return false;
}

}  // namespace tilegrad::detail
