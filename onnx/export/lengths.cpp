#include "tilegrad/onnx/export/lengths.hpp"

#include <cmath>
#include <set>

#include "tilegrad/framework/creation.hpp"

namespace tilegrad::detail::onnx {
namespace {

constexpr std::int64_t max_divisor = 64;
/// Every subset of a value's dynamic axes gives a product, so their number is bounded.
constexpr std::size_t max_products = 256;

std::int64_t count_values(const Series& numbers) { return std::ssize(std::set(numbers.begin(), numbers.end())); }

/// The slope and the offset of the line through the points with the least and the largest `x`.
std::pair<double, double> line_through(const Series& x, const Series& y) {
    const auto low = std::ranges::min_element(x) - x.begin();
    const auto high = std::ranges::max_element(x) - x.begin();
    const double slope = (y[high] - y[low]) / (x[high] - x[low]);
    return {slope, y[low] - slope * x[low]};
}

}  // namespace

/// Tries terms on one series of numbers. Each `try_` function says whether it has found a formula.
class LengthFormulas::Search {
public:
    Search(const Series& numbers, DType dtype)
        : numbers_(numbers),
          is_real_(is_floating(dtype)),
          tolerance_(!is_real_ ? 0 : (dtype == DType::Float64 ? 1e-12 : 1e-6)),
          // Any two points lie on a line, so a third must confirm it.
          has_three_values_(count_values(numbers) >= 3) {}

    std::optional<Formula> found;

    bool try_constant() { return accept({.offset = numbers_[0]}); }
    bool try_equal(const Terms& terms) {
        return std::ranges::any_of(terms, [&](const TermPointer& term) { return accept({term, 1}); });
    }
    bool try_scaled(const Terms& terms) {
        return has_three_values_ && std::ranges::any_of(terms, [&](const TermPointer& term) {
                   return try_line(term) || try_powers(term);
               });
    }

    bool try_exact_quotients(const Terms& lengths) {
        for (const TermPointer& length : lengths) {
            for (std::int64_t divisor = 2; divisor <= max_divisor; ++divisor) {
                const bool divides = std::ranges::max(divided("Mod", length, divisor, 0)->values) == 0;
                if (divides && try_scaled({divided("Div", length, divisor, 0)})) return true;
            }
        }
        return false;
    }

    bool try_sums(const Terms& lengths, bool may_round) {
        for (const TermPointer& a : lengths) {
            for (const TermPointer& b : lengths) {
                const Terms both = {joined("Sub", a, b, std::minus()), joined("Add", a, b, std::plus())};
                // Half of a difference is the margin of a centred crop.
                if (try_equal(both) || try_scaled(both) || (may_round && try_rounded(both[0], 2))) return true;
            }
        }
        return false;
    }

    bool try_rounded(const TermPointer& term, std::int64_t largest_divisor) {
        // ONNX's Div rounds toward zero.
        if (std::ranges::min(term->values) < 0) return false;
        const auto try_with = [&](std::int64_t divisor, std::int64_t bias) {
            const TermPointer quotient = divided("Div", term, divisor, bias);
            return try_equal({quotient}) || (has_three_values_ && try_line(quotient)) ||
                   try_line(divided("Mod", term, divisor, bias));
        };
        for (std::int64_t divisor = 2; divisor <= largest_divisor; ++divisor) {
            if (try_with(divisor, 0) || try_with(divisor, divisor - 1)) return true;
        }
        // With any other rounding, it takes two periods to tell a divisor from its neighbours.
        for (std::int64_t divisor = 3; divisor <= largest_divisor / 2; ++divisor) {
            for (std::int64_t bias = 1; bias < divisor - 1; ++bias) {
                if (try_with(divisor, bias)) return true;
            }
        }
        return false;
    }

    template <class Operation>
    static TermPointer joined(const char* op, const TermPointer& a, const TermPointer& b, Operation operation) {
        Series values = a->values;
        std::ranges::transform(values, b->values, values.begin(), operation);
        return std::make_shared<Term>(Term{.values = std::move(values), .op = op, .left = a, .right = b});
    }

private:
    static TermPointer divided(const std::string& op, const TermPointer& term, std::int64_t divisor,
                               std::int64_t bias) {
        Series values = term->values;
        const bool is_quotient = op == "Div";
        for (double& value : values) {
            const std::int64_t dividend = static_cast<std::int64_t>(value) + bias;
            const std::int64_t result = is_quotient ? dividend / divisor : dividend % divisor;
            value = static_cast<double>(result);
        }
        return std::make_shared<Term>(
            Term{.values = std::move(values), .op = op, .left = term, .number = divisor, .bias = bias});
    }

    bool accept(const Formula& formula) {
        for (std::size_t i = 0; i < numbers_.size(); ++i) {
            const double x = formula.term != nullptr ? formula.term->values[i] : 0;
            const double value = formula.slope * std::pow(x + formula.shift, formula.power) + formula.offset;
            const bool is_near =
                value == numbers_[i] || std::abs(value - numbers_[i]) <= tolerance_ * std::abs(numbers_[i]);
            if (!is_near) return false;
        }
        found = formula;
        return true;
    }

    bool try_line(const TermPointer& term) {
        const auto [slope, offset] = line_through(term->values, numbers_);
        return (is_real_ || slope == std::round(slope)) && accept({term, slope, offset});
    }

    /// Such are the factors of a mean, a variance and a normalized transform.
    bool try_powers(const TermPointer& term) {
        return is_real_ && std::ranges::any_of(Reals{-1, 0.5, -0.5}, [&](double power) {
                   Series roots = numbers_;
                   for (double& root : roots) root = std::pow(std::abs(root), 1 / power);
                   const auto [rise, start] = line_through(term->values, roots);
                   const double shift = std::round(start / rise);
                   return accept({term, numbers_[0] / std::pow(term->values[0] + shift, power), 0, shift, power});
               });
    }

    const Series& numbers_;
    bool is_real_;
    double tolerance_;
    bool has_three_values_;
};

void LengthFormulas::learn(const std::string& name, const std::vector<Series>& lengths) {
    const auto put_first = [](Terms& terms, const TermPointer& term) {
        std::erase_if(terms, [&](const TermPointer& other) { return other->values == term->values; });
        terms.insert(terms.begin(), term);
    };
    Terms products;
    for (std::int64_t axis = 0; axis < std::ssize(lengths); ++axis) {
        if (count_values(lengths[axis]) == 1) continue;
        const auto length = std::make_shared<const Term>(
            Term{.values = lengths[axis], .op = "Gather", .tensor = name, .number = axis});
        put_first(lengths_, length);
        local_.push_back(length);
        for (std::size_t i = 0, count = products.size(); i < count && count < max_products; ++i)
            put_first(products_,
                      products.emplace_back(Search::joined("Mul", products[i], length, std::multiplies())));
        products.push_back(length);
    }
}

std::optional<LengthFormulas::Formula> LengthFormulas::formula_for(const Series& numbers, DType dtype) {
    objection_.clear();
    if (std::ranges::any_of(numbers, [](double number) { return std::isnan(number); })) return std::nullopt;
    Search search(numbers, dtype);
    if (search.try_constant() || dtype == DType::Bool) return search.found;
    const bool is_simple = search.try_equal(local_) || search.try_scaled(local_) || search.try_equal(lengths_) ||
                           search.try_equal(products_) || search.try_scaled(lengths_) ||
                           search.try_scaled(products_);
    if (!is_simple && evidence_ != Evidence::Products) {
        const auto [entry, is_new] = searched_.try_emplace({numbers, dtype, lengths_.size()});
        const bool may_round = evidence_ == Evidence::Rounding;
        // A length must have passed through a whole period, which a batch has not.
        const auto rounds = [&](const TermPointer& length) {
            const std::int64_t values = count_values(length->values);
            return may_round && values >= 8 && search.try_rounded(length, std::min(values, max_divisor));
        };
        if (is_new && (search.try_exact_quotients(lengths_) || search.try_sums(lengths_, false) ||
                       std::ranges::any_of(lengths_, rounds) || (may_round && search.try_sums(lengths_, true))))
            entry->second = search.found;
        search.found = entry->second;
    }
    return search.found && is_trusted(*search.found->term) ? search.found : std::nullopt;
}

bool LengthFormulas::is_trusted(const Term& term) {
    if (term.left != nullptr) return is_trusted(*term.left) && (term.right == nullptr || is_trusted(*term.right));
    for (const auto& [length, reason] : distrusted_) {
        const Terms other = {std::make_shared<Term>(Term{.values = length})};
        Search search(term.values, DType::Float64);
        if (search.try_equal(other) || search.try_scaled(other)) objection_ = reason;
    }
    return objection_.empty();
}

std::string LengthFormulas::write(const Term& term) {
    if (term.left == nullptr) return add(term.op, {add("Shape", {term.tensor}), index(term.number)});
    std::string left = write(*term.left);
    if (term.bias != 0) left = add("Add", {left, index(term.bias)});
    return add(term.op, {left, term.right != nullptr ? write(*term.right) : index(term.number)});
}

std::optional<std::string> LengthFormulas::compute(const std::vector<Series>& elements, const Shape& shape,
                                                   DType dtype) {
    // Elements whose formulas differ only in slope and offset share their nodes.
    std::vector<std::pair<Formula, Series>> parts;
    Series offsets;
    for (const Series& element : elements) {
        const std::optional<Formula> formula = formula_for(element, dtype);
        if (!formula) return std::nullopt;
        if (formula->term != nullptr) {
            auto part = std::ranges::find_if(parts, [&](const auto& other) {
                return other.first.term == formula->term && other.first.shift == formula->shift &&
                       other.first.power == formula->power;
            });
            if (part == parts.end()) part = parts.emplace(parts.end(), *formula, Series(elements.size()));
            part->second[offsets.size()] = formula->slope;
        }
        offsets.push_back(formula->offset);
    }
    const DType wide = is_floating(dtype) ? DType::Float64 : DType::Int64;
    std::string sum = constant(from_vector(offsets, shape).to(wide));
    for (const auto& [formula, slopes] : parts) {
        std::string base = cast(write(*formula.term), DType::Int64, wide);
        if (formula.power != 1) {
            base = add("Pow", {add("Add", {base, constant(full({}, formula.shift, wide))}),
                               constant(full({}, formula.power, wide))});
        }
        sum = add("Add", {sum, add("Mul", {base, constant(from_vector(slopes, shape).to(wide))})});
    }
    return cast(sum, wide, dtype);
}

}  // namespace tilegrad::detail::onnx
