// Loading and exporting ONNX models. Link the CMake target tilegrad::onnx.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "tilegrad/autograd/multi_function.hpp"
#include "tilegrad/nn/module.hpp"

namespace tilegrad::detail::onnx {
struct Interpreter;
}

namespace tilegrad::onnx {

/// Options for `load`. ONNX files rarely say which floating-point initializers are trainable, so `load` infers
/// that. `parameters` and `buffers` override its choice.
struct LoadOptions {
    std::vector<std::string> parameters;  ///< The names of initializers to treat as trainable.
    std::vector<std::string> buffers;     ///< The names of initializers to treat as not trainable.
    /// The names of tensors to use as the model's outputs. Nodes that they do not depend on are dropped.
    std::vector<std::string> outputs;
    /// A Loop or Scan node throws if it runs for more iterations, counting those of the loops inside it.
    std::int64_t max_loop_iterations = 100'000;
};

/// A module that runs an ONNX graph. The graph's weights are its parameters, and the other floating-point
/// initializers are its buffers.
class Model : public nn::Module {
public:
    /// Runs the graph on named inputs, and returns its named outputs. A tape records the ops, so the model can be
    /// trained.
    NamedTensors run(const NamedTensors& inputs);
    /// Runs a graph that has one input, and returns its first output.
    Tensor forward(Tensor x) override;
    std::string describe() const override;

    /// The names of the inputs that `run` needs, in the file's order.
    std::vector<std::string> input_names() const;
    /// The names of the outputs, in the file's order.
    std::vector<std::string> output_names() const;

    /// Writes the graph that was loaded, with its opset and dynamic axes, and with the current weights.
    void save(const std::filesystem::path& path) const;

private:
    friend Model load(const std::filesystem::path& path, const LoadOptions& options);
    Model() = default;

    std::shared_ptr<const detail::onnx::Interpreter> interpreter_;
    std::vector<const Tensor*> initializers_;  ///< In the interpreter's order.
};

/// Reads an ONNX model and its external data. If any ops or attributes are unsupported, the error lists all of
/// them.
Model load(const std::filesystem::path& path, const LoadOptions& options);
inline Model load(const std::filesystem::path& path) { return load(path, {}); }

/// The sorted names of the ops that `load` supports. Ops outside the default domain have a prefix, as in
/// "ai.graphcore.DepthToSpace".
std::vector<std::string> supported_ops();

/// An axis of an input that may have any length in the exported model, as in `{"tokens", 1, "sequence"}`.
struct DynamicAxis {
    std::string input;      ///< The name of the input.
    std::int64_t axis = 0;  ///< Which of its axes. A negative one counts from the end.
    std::string name;       ///< What the file calls the length. Axes that share a name must have the same length.
};

/// The names and the dynamic axes of an exported model.
struct ExportOptions {
    /// One name per input. The default is "input", or "input0", "input1", ... for several.
    std::vector<std::string> input_names;
    /// The name of the output. Several outputs get a number after it, unless `output_names` is given.
    std::string output_name = "output";
    /// Accept any length for the first axis of the first input, and of the other inputs that share its length.
    bool dynamic_batch = true;
    NamedTensors parameters;  ///< Names for the weights that a function uses. A module brings its own.
    std::vector<std::string> output_names;  ///< One name per output, in place of `output_name`.
    std::vector<DynamicAxis> dynamic_axes;  ///< Further axes that accept any length, such as an image's height.
};

/// Exports `function` by tracing it on inputs like `samples`. The file is replaced atomically. If the function has
/// no exact ONNX form, the error says why and nothing is written.
void save(const std::filesystem::path& path, const Function& function, const Tensors& samples,
          const ExportOptions& options = {});
/// Exports a function with several outputs.
void save(const std::filesystem::path& path, const MultiFunction& function, const Tensors& samples,
          const ExportOptions& options = {});
/// Exports a module with one input. It is traced in evaluation mode, and then gets its earlier mode back.
void save(const std::filesystem::path& path, nn::Module& module, const Tensors& samples,
          const ExportOptions& options = {});

}  // namespace tilegrad::onnx
