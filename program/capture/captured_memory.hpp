#pragma once

#include "tilegrad/program/graph/graph.hpp"

namespace tilegrad::detail {

/// The storages from outside that a graph uses.
class CapturedMemory {
public:
    explicit CapturedMemory(const Graph& graph);

    /// Whether one holds the data of a leaf.
    bool has_trained_data() const;
    /// Whether a tensor has moved from one to other storage.
    bool is_superseded() const;
    /// Whether, with these tensors for the input ports, the graph writes memory that it also has as another buffer.
    bool has_aliases(const Tensors& inputs) const;

private:
    struct Span {
        std::uintptr_t begin;
        std::uintptr_t end;
        bool is_written;
    };

    std::vector<const Storage*> storages_;
    std::vector<Span> spans_;  ///< By their beginnings.
    std::vector<bool> writes_input_;
};

}  // namespace tilegrad::detail
