#include "tilegrad/onnx/export/lengths.hpp"

#include <bit>
#include <cmath>
#include <set>

#include "tilegrad/framework/creation.hpp"

namespace tilegrad::detail::onnx {
namespace {

constexpr std::int64_t max_divisor = 64;
/// Every subset of a value's dynamic axes gives a product, so their number is bounded.
constexpr std::size_t max_products = 256;

template <class Operation>
Series combined(Series a, const Series& b, Operation operation) {
    std::ranges::transform(a, b, a.begin(), operation);
    return a;
}

bool is_constant(const Series& numbers) { return std::ranges::count(numbers, numbers[0]) == std::ssize(numbers); }

/// Any two points lie on a line, so a third must confirm it.
bool has_three_values(const Series& numbers) { return std::set(numbers.begin(), numbers.end()).size() >= 3; }

/// The slope and the offset of the line through the points with the least and the largest `x`.
std::pair<double, double> line_through(const Series& x, const Series& y) {
    const auto low = std::ranges::min_element(x) - x.begin();
    const auto high = std::ranges::max_element(x) - x.begin();
    const double slope = (y[high] - y[low]) / (x[high] - x[low]);
    return {slope, y[low] - slope * x[low]};
}

}  // namespace

const LengthFormulas::Term* LengthFormulas::add_term(Kind kind, Term term) {
    if (kind <= Product) {
        if (const auto known = simplest_.find(term.values); known != simplest_.end()) return known->second;
    }
    const Term* added = &terms_[kind].emplace_back(std::move(term));
    if (kind <= Product) simplest_[added->values] = added;
    return added;
}

void LengthFormulas::add_quotients(const Term& term, std::int64_t largest_divisor) {
    // ONNX's Div rounds toward zero.
    if (std::ranges::min(term.values) < 0) return;
    // Neighbouring divisors can give the same quotients in all traces, and a power of two is then the likelier.
    for (const bool powers_of_two : {true, false}) {
        for (std::int64_t divisor = 2; divisor <= largest_divisor; ++divisor) {
            if (std::has_single_bit(static_cast<std::uint64_t>(divisor)) != powers_of_two) continue;
            for (const std::int64_t bias : {std::int64_t{0}, divisor - 1}) {
                Series values = term.values;
                for (double& value : values) value = std::floor((value + bias) / divisor);
                add_term(Quotient, {.values = values, .op = "Div", .left = &term, .number = divisor, .bias = bias});
            }
        }
    }
}

void LengthFormulas::learn(const std::string& name, const std::vector<Shape>& shapes) {
    std::vector<const Term*> products;
    for (std::size_t axis = 0; axis < shapes[0].size(); ++axis) {
        Series values;
        for (const Shape& shape : shapes) values.push_back(static_cast<double>(shape.at(axis)));
        if (is_constant(values)) continue;
        const std::size_t earlier = terms_[Length].size();
        const Term* length = add_term(
            Length, {.values = values, .op = "Gather", .tensor = name, .number = static_cast<std::int64_t>(axis)});
        for (std::size_t i = 0, count = products.size(); i < count && count < max_products; ++i) {
            products.push_back(
                add_term(Product, {.values = combined(products[i]->values, values, std::multiplies()),
                                   .op = "Mul",
                                   .left = products[i],
                                   .right = length}));
        }
        products.push_back(length);
        if (!is_thorough_ || terms_[Length].size() == earlier) continue;
        add_quotients(*length, max_divisor);
        for (std::size_t i = 0; i < earlier; ++i) {
            const Term* other = &terms_[Length][i];
            add_term(Sum, {.values = combined(other->values, values, std::plus()),
                           .op = "Add",
                           .left = other,
                           .right = length});
            const auto [large, small] =
                other->values > values ? std::pair(other, length) : std::pair(length, other);
            // Half of a difference is the margin of a centred crop.
            add_quotients(*add_term(Sum, {.values = combined(large->values, small->values, std::minus()),
                                          .op = "Sub",
                                          .left = large,
                                          .right = small}),
                          2);
        }
    }
}

std::optional<LengthFormulas::Formula> LengthFormulas::search(const Series& numbers, DType dtype) const {
    const bool is_real = is_floating(dtype);
    const double tolerance = !is_real ? 0 : (dtype == DType::Float64 ? 1e-12 : 1e-6);
    const auto holds = [&](const Formula& formula) {
        const auto is_near = [&](double x, double number) {
            const double value = formula.slope * std::pow(x + formula.shift, formula.power) + formula.offset;
            return std::abs(value - number) <= tolerance * std::abs(number);
        };
        return formula.term == nullptr ? std::ranges::equal(numbers, numbers, is_near)
                                       : std::ranges::equal(formula.term->values, numbers, is_near) &&
                                             has_three_values(formula.term->values);
    };
    if (is_constant(numbers) || holds({.offset = numbers[0]})) return Formula{.offset = numbers[0]};
    if (dtype == DType::Bool) return std::nullopt;
    if (const auto same = simplest_.find(numbers); same != simplest_.end()) return Formula{same->second, 1};
    for (const auto& terms : terms_) {
        for (const Term& term : terms) {
            const auto [slope, offset] = line_through(term.values, numbers);
            if ((is_real || slope == std::round(slope)) && holds({&term, slope, offset}))
                return Formula{&term, slope, offset};
            if (!is_real) continue;
            // Such are the factors of a mean, a variance and a normalized transform.
            for (const double power : {-1.0, 0.5, -0.5}) {
                Series roots = numbers;
                for (double& root : roots) root = std::pow(std::abs(root), 1 / power);
                const auto [rise, start] = line_through(term.values, roots);
                const double shift = std::round(start / rise);
                const Formula formula{&term, numbers[0] / std::pow(term.values[0] + shift, power), 0, shift, power};
                if (holds(formula)) return formula;
            }
        }
    }
    return std::nullopt;
}

std::optional<LengthFormulas::Formula> LengthFormulas::formula_for(const Series& numbers, DType dtype) {
    if (std::ranges::any_of(numbers, [](double number) { return std::isnan(number); })) return std::nullopt;
    if (const auto known = found_.find({numbers, dtype}); known != found_.end()) return known->second;
    const std::optional<Formula> formula = search(numbers, dtype);
    if (formula) found_[{numbers, dtype}] = *formula;
    return formula;
}

std::string LengthFormulas::write(const Term& term) {
    std::string& name = written_[&term];
    if (!name.empty()) return name;
    if (term.left == nullptr) return name = add(term.op, {add("Shape", {term.tensor}), index(term.number)});
    std::string left = write(*term.left);
    if (term.bias != 0) left = add("Add", {left, index(term.bias)});
    return name = add(term.op, {left, term.right != nullptr ? write(*term.right) : index(term.number)});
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
