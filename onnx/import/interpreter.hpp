#pragma once

#include "tilegrad/onnx/import/node_reader.hpp"

namespace tilegrad::detail::onnx {

/// The error for a graph that needs what is not supported.
struct Unsupported : Error {
    Unsupported(const std::string& message, Names missing) : Error(message), needs(std::move(missing)) {}

    Names needs;
};

/// A graph that is checked, ordered and ready to run. Each value has a numbered slot.
struct Interpreter {
    static constexpr int no_slot = -1;

    struct Operand {
        int slot;
        bool last_use = false;
    };
    struct Instruction {
        std::string op;
        std::string label;  ///< The node, for errors.
        Step step;
        std::vector<Operand> inputs;
        std::vector<int> outputs;

        bool reads_only_shapes() const { return op == "Shape" || op == "Size"; }
        /// Random numbers and running statistics change from run to run. A subgraph may hold either.
        bool has_state() const {
            return op == "Dropout" || op == "BatchNormalization" || op.starts_with("Random") || op == "Bernoulli" ||
                   op == "Multinomial" || op == "If" || op == "Loop" || op == "Scan";
        }
    };

    std::string file;
    Graph graph;                       ///< Without its nodes. Each floating initializer has a role.
    std::vector<DType> stored_dtypes;  ///< Of the initializers, as the file has them.
    ReachedValues reached;
    std::map<std::string, int> slots;
    std::vector<Instruction> instructions;
    std::vector<bool> varies;  ///< By slot: whether the value can change between runs on inputs of one shape.

    /// Fails in the name of `source` if the graph is malformed, or with all of it that is not supported.
    /// `parameters` and `buffers` name initializers that get those roles.
    Interpreter(std::string source, Graph loaded, const Names& parameters = {}, const Names& buffers = {});

    /// Whether an input may be left out, since an initializer has its name.
    bool has_default(const Port& input) const;
    NamedTensors run(Tensors initializers, const NamedTensors& inputs, bool training) const;

private:
    void find_varying_values();
    void bind_inputs(const NamedTensors& inputs, Tensors& values) const;
};

/// The importer of each op.
const std::map<std::string_view, const Importer*>& importers();

}  // namespace tilegrad::detail::onnx
