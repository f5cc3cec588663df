#include "tilegrad/nn/summary.hpp"

#include <algorithm>
#include <array>
#include <ostream>
#include <unordered_map>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/format.hpp"
#include "tilegrad/nn/evaluation_scope.hpp"
#include "tilegrad/nn/module_tree.hpp"

namespace tilegrad::nn {
namespace {

using detail::ModuleTree;
using OutputShapes = std::unordered_map<const Module*, Shape>;

std::int64_t count_elements(const Tensors& tensors) {
    std::int64_t count = 0;
    for (const Tensor& tensor : tensors) count += tensor.numel();
    return count;
}

std::string with_commas(std::int64_t count) {
    std::string digits = std::to_string(count);
    for (auto end = std::ssize(digits) - 3; end > 0; end -= 3) digits.insert(end, ",");
    return digits;
}

/// Notes the shape of each module's output while it lives.
class ShapeProbe {
public:
    explicit ShapeProbe(OutputShapes& shapes)
        : watcher_([&shapes](const Module& module, const Tensor& output) {
              if (output.defined()) shapes.emplace(&module, output.shape());
          }),
          earlier_(std::exchange(detail::output_watcher, &watcher_)) {}
    ShapeProbe(const ShapeProbe&) = delete;
    ShapeProbe& operator=(const ShapeProbe&) = delete;
    ~ShapeProbe() { detail::output_watcher = earlier_; }

private:
    detail::OutputWatcher watcher_;
    const detail::OutputWatcher* earlier_;
};

std::string table(const Module& model, const OutputShapes& shapes) {
    using Row = std::array<std::string, 3>;
    std::vector<Row> rows{{"Layer", shapes.empty() ? "" : "Output", "Parameters"}};
    const auto add_row = [&](const ModuleTree::Place& place, const Module& module) {
        std::string label(2 * static_cast<std::size_t>(place.depth), ' ');
        if (place.depth > 0) label += ModuleTree::name_of(module) + ": ";
        const auto shape = shapes.find(&module);
        const std::int64_t count = count_elements(module.parameters());
        rows.push_back({label + module.describe(), shape == shapes.end() ? "" : to_string(shape->second),
                        count == 0 ? "-" : with_commas(count)});
    };
    ModuleTree::each_module(model, add_row, {});

    std::array<std::size_t, 3> widths{};
    for (const Row& row : rows) {
        for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
    }
    std::string text;
    for (const Row& row : rows) {
        text += fmt::format("{:<{}}  {:<{}}  {:>{}}\n", row[0], widths[0], row[1], widths[1], row[2], widths[2]);
    }
    const std::int64_t total = count_elements(model.parameters());
    const std::int64_t trainable = count_elements(model.trainable_parameters());
    return text + fmt::format("{} parameters: {} trainable, {} frozen\n", with_commas(total),
                              with_commas(trainable), with_commas(total - trainable));
}

}  // namespace

std::string summary(const Module& model) { return table(model, {}); }

std::string summary(Module& model, const Tensor& input) {
    OutputShapes shapes;
    const detail::EvaluationScope evaluating(model);
    const ShapeProbe probe(shapes);
    const NoGrad untracked;
    model(input);
    return table(model, shapes);
}

std::ostream& operator<<(std::ostream& out, const Module& model) { return out << summary(model); }

}  // namespace tilegrad::nn
