// einsum: the equation is parsed into a label for each axis, and the operands are then multiplied in pairs.
#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <string>
#include <tuple>

#include "tilegrad/autograd/autocast.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/linear/matmul.hpp"

namespace tilegrad::detail {
namespace {

/// A letter for each axis. Those under an ellipsis count down to -1 at its last.
using Labels = Ints;

/// Choosing the order of the products takes time with the cube of the operands, and the square of their axes.
constexpr std::size_t most_einsum_operands = 64;
constexpr int most_einsum_axes = 64;

bool has_label(const Labels& labels, std::int64_t label) { return std::ranges::count(labels, label) > 0; }

std::int64_t axis_of(const Labels& labels, std::int64_t label) {
    return std::ranges::find(labels, label) - labels.begin();
}

/// An operand, or the product of several.
struct Term {
    Tensor values;
    Labels labels;
};

class Equation {
public:
    Equation(std::string_view text, const Tensors& operands) : text_(text) {
        require(operands.size() <= most_einsum_operands, "einsum", "got {} operands, and the limit is {}",
                operands.size(), most_einsum_operands);
        std::string compact(text);
        std::erase(compact, ' ');
        const std::size_t arrow = compact.find("->");
        const std::string_view inputs = std::string_view(compact).substr(0, arrow);
        const std::int64_t count = std::ranges::count(inputs, ',') + 1;
        require(count == std::ssize(operands), "einsum", "\"{}\" names {} operands, but got {}", text, count,
                operands.size());
        for (std::size_t begin = 0; const Tensor& operand : operands) {
            const std::size_t end = inputs.find(',', begin);
            add_term(inputs.substr(begin, end - begin), operand);
            begin = end + 1;
        }
        output = arrow == std::string::npos ? implicit_output() : stated_output(compact.substr(arrow + 2));
    }

    std::vector<Term> terms;
    Labels output;
    std::map<std::int64_t, std::int64_t> lengths;  ///< By label, after broadcasting.

private:
    Labels parse(std::string_view part, std::int64_t ellipsis_rank) const {
        Labels labels;
        const std::size_t dots = part.find("...");
        for (std::size_t i = 0; i < part.size(); ++i) {
            if (i == dots) {
                for (std::int64_t label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
                i += 2;
                continue;
            }
            const auto letter = static_cast<unsigned char>(part[i]);
            require(letter < 128 && std::isalpha(letter) != 0, "einsum",
                    "\"{}\" has the part \"{}\"; expected letters, and at most one \"...\"", text_, part);
            labels.push_back(letter);
        }
        return labels;
    }

    void add_term(std::string_view part, const Tensor& operand) {
        require(operand.rank() <= most_einsum_axes, "einsum", "operand {} has {} axes, and the limit is {}",
                terms.size(), operand.rank(), most_einsum_axes);
        const std::int64_t spare = operand.rank() - std::ssize(parse(part, 0));
        const Labels labels = parse(part, spare);
        require(std::ssize(labels) == operand.rank(), "einsum",
                "\"{}\" gives operand {} the axes \"{}\", but its shape is {}", text_, terms.size(), part,
                operand.shape());
        ellipsis_rank_ = std::max(ellipsis_rank_, spare);
        for (int axis = 0; axis < operand.rank(); ++axis) {
            const std::int64_t own = operand.size(axis);
            std::int64_t& length = lengths.try_emplace(labels[axis], own).first->second;
            const std::int64_t first = operand.size(axis_of(labels, labels[axis]));
            require(own == first && (own == length || own == 1 || length == 1), "einsum",
                    "in \"{}\", '{}' has length {} in operand {} of shape {}, but {} before", text_,
                    labels[axis] < 0 ? "..." : std::string(1, static_cast<char>(labels[axis])), own, terms.size(),
                    operand.shape(), own == first ? length : first);
            if (length == 1) length = own;
        }
        terms.push_back({operand, labels});
    }

    /// The ellipsis, and then the letters that come once, in the order of the alphabet.
    Labels implicit_output() const {
        Labels labels;
        for (const auto& entry : lengths) {
            std::int64_t uses = 0;
            for (const Term& term : terms) uses += std::ranges::count(term.labels, entry.first);
            if (entry.first < 0 || uses == 1) labels.push_back(entry.first);
        }
        return labels;
    }

    Labels stated_output(std::string_view part) const {
        Labels labels = parse(part, ellipsis_rank_);
        for (const std::int64_t label : labels) {
            require(lengths.contains(label) && std::ranges::count(labels, label) == 1, "einsum",
                    "the output of \"{}\" has '{}'; expected each letter once, and only those of the operands",
                    text_, static_cast<char>(label));
        }
        return labels;
    }

    std::string_view text_;
    std::int64_t ellipsis_rank_ = 0;
};

/// Takes the diagonal of each repeated label, and drops the axes that only broadcast.
void simplify(Term& term, const Equation& equation) {
    for (std::int64_t axis = term.values.rank(); axis-- > 0;) {
        const std::int64_t label = term.labels[axis];
        const std::int64_t first = axis_of(term.labels, label);
        if (first != axis) {
            term.values = term.values.diagonal(0, first, axis).movedim(-1, first);
        } else if (term.values.size(axis) != equation.lengths.at(label)) {
            term.values = term.values.squeeze(axis);
        } else {
            continue;
        }
        term.labels.erase(term.labels.begin() + axis);
    }
}

/// Those of `labels` for which `wanted` holds.
Labels those_of(const Labels& labels, const auto& wanted) {
    Labels found;
    for (const std::int64_t label : labels) {
        if (wanted(label)) found.push_back(label);
    }
    return found;
}

Labels joined_labels(std::initializer_list<Labels> groups) {
    Labels all;
    for (const Labels& group : groups) all.insert(all.end(), group.begin(), group.end());
    return all;
}

/// The values of `term` with the axes `labels`, summed over its others.
Tensor with_axes(const Term& term, const Labels& labels) {
    Ints summed;
    for (int axis = 0; axis < term.values.rank(); ++axis) {
        if (!has_label(labels, term.labels[axis])) summed.push_back(axis);
    }
    const Labels kept = those_of(term.labels, [&](std::int64_t label) { return has_label(labels, label); });
    Ints order;
    for (const std::int64_t label : labels) order.push_back(axis_of(kept, label));
    return (summed.empty() ? term.values : term.values.sum(summed)).permute(order);
}

Shape lengths_of(const Labels& labels, const Equation& equation) {
    Shape shape;
    for (const std::int64_t label : labels) shape.push_back(equation.lengths.at(label));
    return shape;
}

/// The product of two terms as a batch of matrices, summed over all but the `needed` labels.
Term contract(const Term& a, const Term& b, const Labels& needed, const Equation& equation) {
    const auto in_b = [&](std::int64_t label) { return has_label(b.labels, label); };
    const auto is_needed = [&](std::int64_t label) { return has_label(needed, label); };
    const Labels batch = those_of(a.labels, [&](auto label) { return in_b(label) && is_needed(label); });
    const Labels inner = those_of(a.labels, [&](auto label) { return in_b(label) && !is_needed(label); });
    const Labels rows = those_of(a.labels, [&](auto label) { return !in_b(label) && is_needed(label); });
    const Labels columns =
        those_of(b.labels, [&](auto label) { return !has_label(a.labels, label) && is_needed(label); });
    const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
        Shape shape = lengths_of(batch, equation);
        for (const Labels& side : {down, across})
            shape.push_back(element_count("einsum", lengths_of(side, equation)));
        return with_axes(term, joined_labels({batch, down, across})).reshape(shape);
    };
    const Tensor left = matrices(a, rows, inner);
    const Tensor right = matrices(b, inner, columns);
    Tensor product;
    if (left.size(-1) == 1) {
        product = left * right;
    } else if (left.size(-2) == 1 && right.size(-1) == 1) {
        product = (left.to(compute_dtype(left.dtype())) * right.transpose()).sum(-1);
    } else {
        product = matmul(left, right);
    }
    const Labels labels = joined_labels({batch, rows, columns});
    return {product.reshape(lengths_of(labels, equation)), labels};
}

/// The labels that the product of `a` and `b` must keep. `uses` counts each in the terms and the output.
Labels still_needed(const Term& a, const Term& b, const std::map<std::int64_t, int>& uses) {
    Labels needed;
    for (const auto& [label, count] : uses) {
        const int own = (has_label(a.labels, label) ? 1 : 0) + (has_label(b.labels, label) ? 1 : 0);
        if (own > 0 && count > own) needed.push_back(label);
    }
    return needed;
}

/// Replaces the two terms whose product is the smallest by that product.
void contract_cheapest(Equation& equation) {
    std::vector<Term>& terms = equation.terms;
    std::map<std::int64_t, int> uses;
    for (const std::int64_t label : equation.output) ++uses[label];
    for (const Term& term : terms) {
        for (const std::int64_t label : term.labels) ++uses[label];
    }
    std::tuple<double, std::size_t, std::size_t> best{HUGE_VAL, 0, 1};
    for (std::size_t j = 1; j < terms.size(); ++j) {
        for (std::size_t i = 0; i < j; ++i) {
            double size = 1;
            for (const std::int64_t length : lengths_of(still_needed(terms[i], terms[j], uses), equation))
                size *= length;
            best = std::min(best, {size, i, j});
        }
    }
    const auto [size, i, j] = best;
    terms[i] = contract(terms[i], terms[j], still_needed(terms[i], terms[j], uses), equation);
    terms.erase(terms.begin() + static_cast<std::int64_t>(j));
}

struct OuterSamples {
    static constexpr std::string_view name = "outer";
    static Samples samples() {
        return {{[](const Tensors& x) { return outer(x[0], x[1]); }, {sample_values({3}), sample_values({4})}}};
    }
};

struct EinsumSamples {
    static constexpr std::string_view name = "einsum";
    static Samples samples() {
        return {{[](const Tensors& x) { return einsum("...ij,kj->...ki", x); },
                 {sample_values({2, 3, 4}), sample_values({5, 4})}},
                {[](const Tensors& x) { return einsum("iij,jk", x); },
                 {sample_values({3, 3, 4}), sample_values({4, 5})}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(einsum, OuterSamples, EinsumSamples);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor outer(const Tensor& a, const Tensor& b) {
    detail::require(a.rank() == 1 && b.rank() == 1, "outer", "got shapes {} and {}; expected two vectors",
                    a.shape(), b.shape());
    return a.unsqueeze(1) * b;
}

Tensor einsum(std::string_view equation, const Tensors& operands) {
    detail::Equation parsed(equation, operands);
    DType dtype = DType::Bool;
    for (detail::Term& term : parsed.terms) {
        if (detail::autocast_dtype()) term.values = detail::autocast_narrow(term.values);
        dtype = promote(dtype, term.values.dtype());
        detail::simplify(term, parsed);
    }
    // A 0-D product would not widen another term.
    for (detail::Term& term : parsed.terms) term.values = term.values.to(dtype);
    while (parsed.terms.size() > 1) detail::contract_cheapest(parsed);
    const Tensor result = detail::with_axes(parsed.terms[0], parsed.output);
    return is_floating(dtype) ? result.to(dtype) : result;
}

}  // namespace tilegrad
