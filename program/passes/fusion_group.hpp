#pragma once

#include <optional>

#include "tilegrad/program/graph/graph.hpp"

namespace tilegrad::detail {

/// Steps that become one: maps of one number of elements, and at most one other kernel.
struct FusionGroup {
    std::optional<Step> kernel;
    std::vector<Step> maps;
    Chain::Place place = Chain::Place::Alone;
    std::size_t joint = 0;  ///< As in `Chain`.

    const Step& first() const { return kernel ? *kernel : maps.front(); }
    /// The elements of each map.
    std::int64_t count() const { return maps.front().launch.operands.back().tensor.numel(); }
};

/// The one step that does the work of `group`. `uses` are those of the graph that its steps come from.
Step fused_step(FusionGroup group, const Graph& graph, const std::vector<Uses>& uses);

}  // namespace tilegrad::detail
