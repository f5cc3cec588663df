// A traced program as a list of kernels over numbered buffers. The passes rewrite it, and a replay runs it.
#pragma once

#include <memory>
#include <ranges>
#include <string>
#include <vector>

#include "tilegrad/framework/record/trace.hpp"

namespace tilegrad::detail {

/// Where an input or output lies among the buffers.
struct Port {
    std::size_t buffer;
    std::ptrdiff_t offset;
    DType dtype;
    Shape shape;
    Ints strides;

    Port(Trace& trace, const Tensor& x);
};
using Ports = std::vector<Port>;

struct GraphBuffer {
    enum class Kind {
        Captured,  ///< A tensor from outside, or a constant. It stays where it is.
        Restored,  ///< Kernels write it, but it starts each run with the values of `kept`.
        Input,
        Result,  ///< Kernels alone fill it.
    };

    Kind kind;
    std::size_t bytes;
    Tensor kept;  ///< Of the first two kinds.
    bool is_output = false;
    bool is_persistent = false;  ///< A hoisted step fills it for later runs too.
    bool is_optional = false;    ///< An earlier gradient, which a run may not find.
    bool is_expected = true;     ///< False for such a gradient, unless the run before will have left it.

    // For reports: its dtype and shape, and the first call that uses it.
    Tensor description;
    const RecordedCall* call = nullptr;
    const std::string* layer = nullptr;

    bool is_result() const { return kind == Kind::Result; }
    /// Only the steps of one run can see it.
    bool is_temporary() const { return is_result() && !is_output && !is_persistent; }
};

/// One kernel of a run.
struct Step {
    const RecordedCall* call;  ///< The one that it is part of,
    std::size_t part;          ///< and which part.
    RecordedLaunch launch;
    std::string name;
    CallSite site;
    /// It may fail, or change what no operand shows. It runs once in each run, and writes to state keep their
    /// place before or after it.
    bool is_barrier = false;
    bool is_optional = false;  ///< It runs only if the optional input that it reads is there.
    bool is_hoisted = false;   ///< It runs only when a captured tensor that a hoisted step reads has changed.
    bool is_recomputed = false;
    std::shared_ptr<const Chain> chain;  ///< If steps have been fused into it.

    /// The launch's operands, without the undefined tensors.
    auto operands() { return launch.operands | std::views::filter(is_defined); }
    auto operands() const { return launch.operands | std::views::filter(is_defined); }
    /// The primitive of its call, if that is a `What`.
    template <class What>
    const What* as() const {
        return std::get_if<What>(&call->primitive);
    }
    /// Its estimated time, in copies of one float.
    double cost() const;

private:
    static bool is_defined(const RecordedOperand& operand) { return operand.tensor.defined(); }
};

inline bool is_write(const RecordedOperand& operand) { return operand.access != Operand::Access::Read; }
/// Whether both have the same elements of their buffers in the same places.
bool lie_alike(const RecordedOperand& a, const RecordedOperand& b);

struct Graph {
    /// Takes the calls of `trace`.
    Graph(Trace& trace, Ports input_ports, Ports output_ports);

    std::vector<GraphBuffer> buffers;
    std::vector<Step> steps;
    Ports inputs;
    Ports outputs;
    std::shared_ptr<std::vector<RecordedCall>> calls;  ///< Without their launches.

    /// A copy without the steps.
    Graph without_steps() const;
    /// Whether `step` does nothing but fill results, so that it may run more or less often.
    bool is_pure(const Step& step) const;
    /// Whether `operand` has each byte of its buffer once.
    bool is_whole(const RecordedOperand& operand) const;
    /// Adds a temporary buffer like `model`, and returns its number.
    std::size_t add_buffer_like(std::size_t model);
    /// Puts `names[b]` in the place of each buffer b of `step` that has an entry.
    static void rename(Step& step, const std::vector<std::size_t>& names);
    /// Likewise, for the outputs.
    void rename_outputs(const std::vector<std::size_t>& names);
    /// Each buffer's own number.
    std::vector<std::size_t> own_names() const;

private:
    Graph() = default;
};

/// The positions of the steps that use one buffer, in order.
struct Uses {
    using Positions = SmallVector<std::size_t, 4>;

    Positions all;
    Positions writers;

    /// Whether all writers come before all other steps, so that those see one value.
    bool is_settled() const { return writers.empty() || all[writers.size() - 1] == writers.back(); }
};
/// By buffer.
std::vector<Uses> uses_of(const Graph& graph);

}  // namespace tilegrad::detail
