#pragma once

#include <array>

#include "tilegrad/onnx/graph.hpp"

namespace tilegrad::detail::onnx {

/// The batch sizes that a function is traced with. Two give a line, and the third tests it. Size 1 would broadcast.
inline constexpr std::array<std::int64_t, 3> probe_batches = {2, 3, 4};

/// One graph for every batch size, from those of `probe_batches`. They may differ only in constants, whose values
/// and lengths must be linear in the batch size; the graph works those out from its first input's shape.
Graph with_dynamic_batch(std::string_view file, const std::array<Graph, probe_batches.size()>& graphs);

}  // namespace tilegrad::detail::onnx
