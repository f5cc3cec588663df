// C++ works with lengths as plain numbers, so a trace does not show how a number follows from them. It is found by
// comparing traces at several sizes.
#pragma once

#include <array>
#include <deque>

#include "tilegrad/onnx/export/translation.hpp"

namespace tilegrad::detail::onnx {

/// A number as it was in each trace.
using Series = std::vector<double>;

/// Finds formulas for numbers in terms of the lengths of a graph's values, and writes the nodes that compute them.
class LengthFormulas : public GraphWriter {
public:
    /// Three traces can confirm only lengths and their products. With more, it also tries sums and quotients.
    LengthFormulas(Graph& graph, std::size_t traces) : GraphWriter(graph, "/lengths/"), is_thorough_(traces > 3) {}

    /// Makes the lengths of the value `name` available to later formulas. It had `shapes` in the traces.
    void learn(const std::string& name, const std::vector<Shape>& shapes);
    bool has_formula(const Series& numbers, DType dtype) { return formula_for(numbers, dtype).has_value(); }
    /// Computes a tensor with one of `elements` in each place. Gives nothing if one of them has no formula.
    std::optional<std::string> compute(const std::vector<Series>& elements, const Shape& shape, DType dtype);

private:
    /// An integer that one node computes from a value's shape or from other terms.
    struct Term {
        Series values;
        std::string op;  ///< "Gather" takes the axis `number` from the shape of `tensor`.
        std::string tensor;
        const Term* left = nullptr;
        const Term* right = nullptr;  ///< If it is null, "Div" gives (left + bias) / number.
        std::int64_t number = 0;
        std::int64_t bias = 0;
    };
    /// slope * (term + shift)^power + offset. Without a term, it is the offset.
    struct Formula {
        const Term* term = nullptr;
        double slope = 0;
        double offset = 0;
        double shift = 0;
        double power = 1;
    };
    /// Simpler kinds of terms are tried first.
    enum Kind { Length, Product, Sum, Quotient };

    const Term* add_term(Kind kind, Term term);
    void add_quotients(const Term& term, std::int64_t largest_divisor);
    std::optional<Formula> formula_for(const Series& numbers, DType dtype);
    std::optional<Formula> search(const Series& numbers, DType dtype) const;
    std::string write(const Term& term);

    bool is_thorough_;
    std::array<std::deque<Term>, 4> terms_;
    std::map<Series, const Term*> simplest_;  ///< Among the lengths and their products.
    std::map<std::pair<Series, DType>, Formula> found_;
    std::map<const Term*, std::string> written_;
};

}  // namespace tilegrad::detail::onnx
