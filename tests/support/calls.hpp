// Shows tests which primitives an action submits, and what the back end makes of them.
#pragma once

#include <functional>
#include <vector>

#include "tilegrad/framework/record/call_record.hpp"

namespace tilegrad::testing {

struct Watcher final : detail::CallRecorder {
    struct Seen {
        detail::Primitive primitive;
        std::vector<Shape> shapes;
        std::size_t launches;
        std::size_t most_tiles;  ///< That had work in one launch.
    };

    Watcher() : CallRecorder(Mode::Watch) {}
    void record(detail::RecordedCall& call) override {
        Seen& seen = calls.emplace_back(Seen{call.primitive, {}, call.launches.size(), 0});
        for (const auto& operand : call.operands)
            seen.shapes.push_back(operand.tensor.defined() ? operand.tensor.shape() : Shape());
        for (const auto& launch : call.launches) seen.most_tiles = std::max(seen.most_tiles, launch.tiles.size());
    }

    std::vector<Seen> calls;
};

/// The calls of kind `What` that `action` submits.
template <class What>
std::vector<Watcher::Seen> submitted(const std::function<void()>& action) {
    Watcher watcher;
    action();
    std::erase_if(watcher.calls, [](const auto& call) { return !std::holds_alternative<What>(call.primitive); });
    return watcher.calls;
}

}  // namespace tilegrad::testing
