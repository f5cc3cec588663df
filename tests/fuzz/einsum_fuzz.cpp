// einsum, against a sum over every combination of positions. An input is an equation, and after a line break the
// choices of its operands, which mostly have the shapes that the equation asks for.
#include <algorithm>
#include <array>
#include <map>

#include "fuzz/choices.hpp"
#include "fuzz/harness.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/ops/linear/matmul.hpp"

namespace tilegrad::fuzzing {
namespace {

/// A number for each label. A label is a letter, or for an axis under "..." its position from the last, from -1
/// down.
using ByLabel = std::map<int, std::int64_t>;

struct Operand {
    std::vector<int> labels;
    Shape shape;
    std::vector<double> values;
};

std::vector<int> labels_of(std::string_view part, int ellipsis_rank) {
    const std::size_t dots = part.find("...");
    std::vector<int> labels;
    for (std::size_t i = 0; i < part.size(); ++i) {
        if (part[i] != '.') labels.push_back(static_cast<unsigned char>(part[i]));
        for (int label = -ellipsis_rank; i == dots && label < 0; ++label) labels.push_back(label);
    }
    return labels;
}

Operand choose_operand(std::string_view part, ByLabel& lengths, Choices& choices) {
    Operand operand{labels_of(part, static_cast<int>(choices.below(3)))};
    std::int64_t count = 1;
    for (const int label : operand.labels) {
        const std::int64_t own = choices.among(std::array{2, 3, 1, 2, 3, 2, 1, 0});
        const std::int64_t usual = lengths.try_emplace(label, own).first->second;
        operand.shape.push_back(count > 64 ? 1 : choices.one_in(16) ? own : usual);
        count *= std::max<std::int64_t>(operand.shape.back(), 1);
    }
    // Sums and products of these are exact, in any order.
    for (const char byte : noise(choices.below(256), detail::element_count("operand", operand.shape)))
        operand.values.push_back(static_cast<unsigned char>(byte) % 3 - 1);
    return operand;
}

/// The row-major offset of the positions `at` in an array. An axis of length 1 broadcasts.
std::int64_t offset_of(const std::vector<int>& labels, const Shape& shape, const ByLabel& at) {
    std::int64_t offset = 0;
    for (std::size_t i = 0; i < labels.size(); ++i) offset = offset * shape[i] + at.at(labels[i]) % shape[i];
    return offset;
}

/// For an `equation` without spaces, which einsum has accepted.
void check_result(const std::string& equation, const std::vector<Operand>& operands, const Tensor& result) {
    ByLabel lengths;
    for (const Operand& operand : operands) {
        for (std::size_t i = 0; i < operand.labels.size(); ++i) {
            if (operand.shape[i] != 1 || !lengths.contains(operand.labels[i]))
                lengths[operand.labels[i]] = operand.shape[i];
        }
    }
    const std::size_t arrow = equation.find("->");
    std::string output = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
    double combinations = 1;
    for (const auto& [label, length] : lengths) {
        combinations *= static_cast<double>(length);
        if (arrow == std::string::npos && label >= 0 && std::ranges::count(equation, label) == 1)
            output += static_cast<char>(label);
    }
    const std::vector<int> labels = labels_of(output, lengths.empty() ? 0 : std::max(-lengths.begin()->first, 0));
    Shape shape;
    for (const int label : labels) shape.push_back(lengths.at(label));
    if (result.shape() != shape) report_finding("the result has the wrong shape");
    if (combinations > 1024) return;

    std::vector<double> expected(result.numel());
    for (std::int64_t combination = 0; combination < static_cast<std::int64_t>(combinations); ++combination) {
        ByLabel at;
        std::int64_t rest = combination;
        for (const auto& [label, length] : lengths) at[label] = std::exchange(rest, rest / length) % length;
        double product = 1;
        for (const Operand& x : operands) product *= x.values[offset_of(x.labels, x.shape, at)];
        expected[offset_of(labels, shape, at)] += product;
    }
    if (result.to_vector<double>() != expected) report_finding("the result has wrong values");
}

}  // namespace

void try_input(std::string_view bytes) {
    const std::string_view text = bytes.substr(0, bytes.find('\n'));
    Choices choices(bytes.substr(std::min(text.size() + 1, bytes.size())));
    std::string equation(text);
    std::erase(equation, ' ');
    const std::string_view inputs = std::string_view(equation).substr(0, equation.find("->"));
    computes([&] {
        // Some inputs give the equation operands of any dtype, layout and shape, whose result is not checked.
        const bool is_checked = !choices.one_in(4);
        ByLabel lengths;
        std::vector<Operand> operands;
        Tensors tensors;
        for (std::size_t begin = 0, end = 0; end != std::string_view::npos; begin = end + 1) {
            end = inputs.find(',', begin);
            const Operand& x =
                operands.emplace_back(choose_operand(inputs.substr(begin, end - begin), lengths, choices));
            tensors.push_back(is_checked          ? from_vector(x.values, x.shape).set_requires_grad(true)
                              : choices.one_in(4) ? choices.tensor()
                                                  : choices.tensor(x.shape, choices.dtype()));
        }
        Tape tape;
        const Tensor result = einsum(text, tensors);
        if (!is_checked) return;
        check_result(equation, operands, result);
        tape.backward(result, ones_like(result));
    });
}

std::vector<std::string> seeds() {
    std::vector<std::string> all;
    for (const std::string equation : {"ij,jk->ik", "...ij, kj -> ...ki", "iij,jk", "a...,...b", "i,i",
                                       "ab,bc,cd,da->", "bhqd,bhkd->bhqk", ",i->i", "Zi...i", "i,j,k->kji"}) {
        all.push_back(equation + '\n' + noise(all.size(), 40));
    }
    return all;
}

}  // namespace tilegrad::fuzzing
