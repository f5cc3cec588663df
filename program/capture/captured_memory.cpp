#include "tilegrad/program/capture/captured_memory.hpp"

#include <algorithm>

#include "tilegrad/framework/region.hpp"

namespace tilegrad::detail {

CapturedMemory::CapturedMemory(const Graph& graph) {
    const std::vector<Uses> uses = uses_of(graph);
    for (std::size_t i = 0; i < graph.buffers.size(); ++i) {
        if (graph.buffers[i].kind != GraphBuffer::Kind::Captured || uses[i].all.empty()) continue;
        Storage* storage = graph.buffers[i].kept.body().storage;
        held_.push_back({storage, storage->references.count() > storage->programs + 1, storage->is_trained});
        const auto begin = reinterpret_cast<std::uintptr_t>(storage->data);
        spans_.push_back({begin, begin + storage->bytes, !uses[i].writers.empty()});
    }
    std::ranges::sort(spans_, {}, &Span::begin);
    for (const Port& port : graph.inputs) writes_input_.push_back(!uses[port.buffer].writers.empty());
    for (const Held& held : held_) ++held.storage->programs;
}

CapturedMemory::~CapturedMemory() {
    for (const Held& held : held_) --held.storage->programs;
}

bool CapturedMemory::has_trained_data() const {
    return std::ranges::any_of(held_, [](const Held& held) { return held.storage->is_trained.load(); });
}

bool CapturedMemory::is_superseded() const {
    return std::ranges::any_of(held_, [](const Held& held) { return held.storage->is_superseded; });
}

bool CapturedMemory::is_abandoned() const {
    return std::ranges::any_of(held_, [](const Held& held) {
        return held.had_owner && held.storage->references.count() <= held.storage->programs;
    });
}

bool CapturedMemory::has_new_leaf() const {
    return std::ranges::any_of(held_,
                               [](const Held& held) { return held.storage->is_trained && !held.was_trained; });
}

bool CapturedMemory::has_aliases(const Tensors& inputs) const {
    SmallVector<Span, 8> given;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (!inputs[i].defined() || inputs[i].numel() == 0) continue;
        for (std::size_t other = 0; writes_input_[i] && other < inputs.size(); ++other) {
            if (other != i && inputs[other].defined() && may_overlap(inputs[i], inputs[other])) return true;
        }
        const Region region(inputs[i]);
        const auto begin = static_cast<std::uintptr_t>(region.address);
        given.push_back({begin, begin + region.extent(), writes_input_[i]});
    }
    std::ranges::sort(given, {}, &Span::begin);

    /// How far the spans so far reach.
    struct Ends {
        std::uintptr_t all = 0;
        std::uintptr_t written = 0;

        bool clash_with(const Span& span) const { return span.begin < (span.is_written ? all : written); }
    };
    Ends of_inputs;
    Ends of_captured;
    const Span* input = given.begin();
    for (auto captured = spans_.begin(); captured != spans_.end() || input != given.end();) {
        const bool is_input = captured == spans_.end() || (input != given.end() && input->begin < captured->begin);
        const Span& span = is_input ? *input++ : *captured++;
        if (of_captured.clash_with(span) || (!is_input && of_inputs.clash_with(span))) return true;
        Ends& ends = is_input ? of_inputs : of_captured;
        ends.all = std::max(ends.all, span.end);
        if (span.is_written) ends.written = std::max(ends.written, span.end);
    }
    return false;
}

}  // namespace tilegrad::detail
