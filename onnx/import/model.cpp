#include "tilegrad/framework/fail.hpp"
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
    detail::onnx::rewrite_model(path, interpreter_->graph.shell, values_of(initializers_));
}

std::vector<std::string> supported_ops() {
    std::vector<std::string> ops;
    for (const auto& [op, importer] : detail::onnx::importers()) {
        if (op.find('+') == std::string_view::npos) ops.emplace_back(op);
    }
    return ops;
}

}  // namespace tilegrad::onnx
