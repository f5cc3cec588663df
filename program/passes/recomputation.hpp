// Which results of the forward pass can be made again for the backward pass, and the graph that does so.
#pragma once

#include "tilegrad/program/graph/graph.hpp"

namespace tilegrad::detail {

class Recomputation {
public:
    /// A result that is kept for the backward pass, and need not be.
    struct Candidate {
        std::size_t buffer;
        std::size_t saved_bytes;  ///< Its own, less those that must be kept in its place.
        double cost = 0;          ///< Of the steps that make it from the `sources`.
        bool needs_product = false;
        std::vector<std::size_t> sources;  ///< Other results that the backward pass takes.
    };

    /// `graph` must outlive it.
    explicit Recomputation(const Graph& graph);

    /// In the order of the forward pass.
    const std::vector<Candidate>& candidates() const { return candidates_; }
    /// The graph in which the `dropped` buffers end with their last use before the backward pass.
    Graph without_keeping(const std::vector<std::size_t>& dropped) const;

private:
    /// Whether the backward pass takes it from the forward pass.
    bool is_saved(std::size_t buffer) const { return resumes_[buffer] > 0; }
    /// Whether its writers, run again before `position`, would give the same values.
    bool can_redo(std::size_t buffer, std::size_t position) const;
    void add_candidate(std::size_t buffer);

    const Graph& graph_;
    std::vector<Uses> uses_;
    std::vector<std::size_t> resumes_;  ///< By buffer: its first use in a backward pass, if it is saved.
    std::vector<Candidate> candidates_;
};

}  // namespace tilegrad::detail
