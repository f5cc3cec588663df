// C++ works with lengths as plain numbers, so a trace does not show how a number follows from them. It is found by
// comparing traces at several sizes.
#pragma once

#include "tilegrad/onnx/export/translation.hpp"

namespace tilegrad::detail::onnx {

/// A number as it was in each trace.
using Series = std::vector<double>;

/// What a set of traces can confirm. Each kind includes those before it.
enum class Evidence {
    Products,  ///< Three traces: lengths and their products.
    Sums,      ///< Many scattered lengths: sums, differences and exact quotients.
    Rounding,  ///< Consecutive lengths too: rounded quotients and remainders.
};

/// Finds formulas for numbers in terms of the lengths of a graph's values, and writes the nodes that compute them.
class LengthFormulas : public GraphWriter {
public:
    LengthFormulas(Graph& graph, Evidence evidence) : GraphWriter(graph, "/lengths/"), evidence_(evidence) {}

    /// Makes the lengths of the value `name` available. Of lengths that agree in all traces, the latest is used.
    void learn(const std::string& name, const std::vector<Series>& lengths);
    /// The values that are learnt from now on are tried first. They are the inputs of the next call.
    void start_call() { local_.clear(); }
    /// Forbids formulas that use a length, because it stands for two that the traces cannot tell apart.
    void distrust(const Series& length, std::string reason) { distrusted_.emplace_back(length, std::move(reason)); }
    /// Why the last search found no formula, if `distrust` was the cause.
    const std::string& objection() const { return objection_; }

    bool has_formula(const Series& numbers, DType dtype) { return formula_for(numbers, dtype).has_value(); }
    /// Computes a tensor with one of `elements` in each place. Gives nothing if one of them has no formula.
    std::optional<std::string> compute(const std::vector<Series>& elements, const Shape& shape, DType dtype);

private:
    struct Term;
    using TermPointer = std::shared_ptr<const Term>;
    using Terms = std::vector<TermPointer>;
    /// An integer that a node computes from a value's shape or from other terms.
    struct Term {
        Series values;
        std::string op;  ///< "Gather" takes the axis `number` from the shape of `tensor`.
        std::string tensor;
        TermPointer left;
        TermPointer right;  ///< If it is null, the operands are `left + bias` and `number`.
        std::int64_t number = 0;
        std::int64_t bias = 0;
    };
    /// slope * (term + shift)^power + offset. Without a term, it is the offset.
    struct Formula {
        TermPointer term;
        double slope = 0;
        double offset = 0;
        double shift = 0;
        double power = 1;
    };
    class Search;

    std::optional<Formula> formula_for(const Series& numbers, DType dtype);
    bool is_trusted(const Term& term);
    std::string write(const Term& term);

    Evidence evidence_;
    Terms lengths_;  ///< The latest first, and no two with the same values.
    Terms products_;
    Terms local_;
    std::vector<std::pair<Series, std::string>> distrusted_;
    std::string objection_;
    /// The results of the long searches, by the numbers and by how many lengths were known.
    std::map<std::tuple<Series, DType, std::size_t>, std::optional<Formula>> searched_;
};

}  // namespace tilegrad::detail::onnx
