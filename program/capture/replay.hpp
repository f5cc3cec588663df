#pragma once

#include "tilegrad/program/graph/memory_plan.hpp"

namespace tilegrad::detail {

/// A graph, with memory for it.
class Replay {
public:
    /// Others may use `arena` between the runs.
    Replay(Graph graph, std::shared_ptr<Tensor> arena);

    const Graph& graph() const { return graph_; }

    /// `inputs` has one tensor per port, with its shape and dtype. An undefined tensor skips the kernels that take
    /// it. The result has one tensor per output port. With `has_aliases`, it first looks for kernels that would go
    /// wrong.
    Tensors run(const Tensors& inputs, bool has_aliases);

private:
    /// Where a buffer is in this run. Inputs and outputs move from one run to the next.
    struct Home {
        std::byte* data = nullptr;
        Storage* storage = nullptr;
        Tensor owner;  ///< Empty in the arena.
        bool is_written = false;
        bool is_copy = false;  ///< Of an input that lies otherwise than its port.

        void move_to(Tensor x, std::byte* start);
    };

    /// A captured tensor that hoisted steps read, and its counts of writes when they last did.
    struct Source {
        const Storage* storage;
        std::pair<std::uint32_t, std::uint32_t> writes;
    };

    void gather_calls();
    void place_buffers();
    /// Makes the arena large enough, and points into it.
    void claim_arena();
    void bind_input(const Port& port, const Tensor& given);
    /// The trace took all buffers to lie apart. Fails where that matters, and is not so for `inputs`.
    void require_no_conflicts(const Tensors& inputs) const;
    bool conflicts(std::size_t a, std::size_t b) const;
    /// Handles to where this run's outputs will be.
    Tensors output_handles() const;
    /// Points the launches of a call at the buffers of this run. False if it takes an input that is missing.
    bool bind_operands(RecordedCall& call) const;
    /// Whether a source has been written since the last time that this was asked.
    bool have_sources_changed();
    void run_calls(std::size_t first);

    Graph graph_;
    MemoryPlan plan_;
    std::vector<RecordedCall> calls_;  ///< The steps, with those of one call together, as a profiler counts them.
    std::size_t hoisted_calls_ = 0;    ///< They come first.
    bool has_hoisted_results_ = false;
    std::vector<Source> sources_;
    std::vector<Home> homes_;                         ///< By buffer.
    std::vector<std::vector<std::size_t>> restored_;  ///< By call: the buffers that get the host's values first.
    std::vector<Storage*> written_in_place_;
    std::shared_ptr<Tensor> arena_;
    const std::byte* claimed_ = nullptr;  ///< Where the arena was when this last pointed into it.
    std::unique_ptr<LaunchBatch> batch_;  ///< Only for a program with launches on a GPU.
};

}  // namespace tilegrad::detail
