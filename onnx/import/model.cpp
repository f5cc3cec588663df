#include "tilegrad/autograd/autocast.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/warn.hpp"
#include "tilegrad/onnx.hpp"
#include "tilegrad/onnx/import/interpreter.hpp"

namespace tilegrad::onnx {
namespace {

using detail::require;
using detail::onnx::Interpreter;
using detail::onnx::Port;
using detail::onnx::Role;

Tensors values_of(const std::vector<const Tensor*>& tensors) {
    Tensors values;
    values.reserve(tensors.size());
    for (const Tensor* tensor : tensors) values.push_back(*tensor);
    return values;
}

/// ONNX requires the dtype and the rank of each output, and most files do not state those of inner values. A run on
/// ones shows them. Dynamic axes get small lengths first, and larger ones if the model refuses those.
std::string typed_shell(const Interpreter& interpreter, Tensors initializers) {
    const NoGrad no_grad;
    const Autocast no_autocast(std::nullopt);
    const SeedScope own_random_numbers(0);
    for (std::size_t i = 0; i < initializers.size(); ++i)
        initializers[i] = initializers[i].to(interpreter.stored_dtypes[i]);
    std::string problem;
    for (const auto& [batch, length] : {std::pair{2, 2}, {2, 32}, {1, 32}, {1, 224}}) {
        try {
            NamedTensors inputs;
            for (const Port& port : interpreter.graph.inputs) {
                Shape shape = port.shape.value_or(Shape{Port::any_length});
                for (std::size_t i = 0; i < shape.size(); ++i) {
                    if (shape[i] < 0) shape[i] = i == 0 ? batch : length;
                }
                if (!interpreter.has_default(port)) inputs[port.name] = ones(shape, port.dtype);
            }
            return detail::onnx::with_output_types(interpreter.graph.shell,
                                                   interpreter.run(initializers, inputs, false));
        } catch (const Error& error) {
            problem = error.what();
        }
    }
    detail::warn(
        "onnx::Model::save",
        "the outputs are written without types, which ONNX's checker refuses, since a trial run failed: {}. "
        "Run ONNX's shape inference on the file",
        problem);
    return interpreter.graph.shell;
}

}  // namespace

Model load(const std::filesystem::path& path, const LoadOptions& options) {
    const auto interpreter = std::make_shared<Interpreter>(
        path.string(), detail::onnx::read_model(path, options.outputs, options.max_loop_iterations),
        options.parameters, options.buffers);
    Model model;
    for (auto& [name, value, role] : interpreter->graph.initializers) {
        if (!is_floating(value.dtype())) {
            model.initializers_.push_back(&value);
        } else {
            model.initializers_.push_back(role == Role::Parameter ? &model.add_parameter(name, std::move(value))
                                                                  : &model.add_buffer(name, std::move(value)));
        }
    }
    model.interpreter_ = interpreter;
    return model;
}

NamedTensors Model::run(const NamedTensors& inputs) {
    return interpreter_->run(values_of(initializers_), inputs, is_training());
}

Tensor Model::forward(Tensor x) {
    const std::vector<std::string> inputs = input_names();
    require(inputs.size() == 1, interpreter_->file, "the model has {} inputs; give them by name to `run`",
            inputs.size());
    return run({{inputs[0], std::move(x)}}).at(interpreter_->graph.outputs[0].name);
}

std::string Model::describe() const {
    return fmt::format("onnx::Model(opset {}, {} nodes)", interpreter_->graph.opset,
                       interpreter_->instructions.size());
}

std::vector<std::string> Model::input_names() const {
    std::vector<std::string> names;
    for (const Port& input : interpreter_->graph.inputs) {
        if (!interpreter_->has_default(input)) names.push_back(input.name);
    }
    return names;
}

std::vector<std::string> Model::output_names() const {
    std::vector<std::string> names;
    for (const Port& output : interpreter_->graph.outputs) names.push_back(output.name);
    return names;
}

void Model::save(const std::filesystem::path& path) const {
    const Tensors values = values_of(initializers_);
    const detail::onnx::Graph& graph = interpreter_->graph;
    detail::onnx::rewrite_model(path, graph.lacks_output_types ? typed_shell(*interpreter_, values) : graph.shell,
                                values);
}

std::vector<std::string> supported_ops() {
    std::vector<std::string> ops;
    for (const auto& [op, importer] : detail::onnx::importers()) {
        if (op.find('+') == std::string_view::npos) ops.emplace_back(op);
    }
    return ops;
}

}  // namespace tilegrad::onnx
