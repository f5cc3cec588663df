#pragma once

#include "tilegrad/program/graph/graph.hpp"

namespace tilegrad::detail {

/// The storages from outside that a graph uses.
class CapturedMemory {
public:
    /// `graph` must outlive it.
    explicit CapturedMemory(const Graph& graph);
    CapturedMemory(const CapturedMemory&) = delete;
    CapturedMemory& operator=(const CapturedMemory&) = delete;
    ~CapturedMemory();

    /// Whether one holds the data of a leaf.
    bool has_trained_data() const;
    /// Whether a tensor has moved from one to other storage.
    bool is_superseded() const;
    /// Whether only programs still hold one that had another owner, so that the function cannot be using it.
    bool is_abandoned() const;
    /// Whether one has become a leaf's since the trace.
    bool has_new_leaf() const;
    /// Whether, with these tensors for the input ports, the graph writes memory that it also has as another buffer.
    bool has_aliases(const Tensors& inputs) const;

private:
    struct Span {
        std::uintptr_t begin;
        std::uintptr_t end;
        bool is_written;
    };

    struct Held {
        Storage* storage;
        bool had_owner;
        bool was_trained;
    };

    std::vector<Held> held_;
    std::vector<Span> spans_;  ///< By their beginnings.
    std::vector<bool> writes_input_;
};

}  // namespace tilegrad::detail
