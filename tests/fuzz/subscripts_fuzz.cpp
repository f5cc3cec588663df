// x[{...}]. An input chooses a tensor and subscripts. Reading them from a tensor that holds its own offsets tells
// which elements they name, and writes and gradients must then reach exactly those.
#include <array>

#include "fuzz/choices.hpp"
#include "fuzz/harness.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::fuzzing {
namespace {

using Subscripts = std::vector<Subscript>;

Tensor choose_positions(Choices& choices) {
    const Shape shape =
        choices.among(std::array<Shape, 6>{Shape{2}, Shape{1}, Shape{}, Shape{2, 1}, Shape{3}, Shape{0}});
    return choices.tensor(shape, choices.one_in(8) ? choices.dtype() : DType::Int64);
}

/// A mask for up to two axes of `shape` from `axis` on, which it then passes.
Tensor choose_mask(Choices& choices, const Shape& shape, std::size_t& axis) {
    Shape covered;
    for (std::size_t left = choices.below(3); left > 0 && axis < shape.size(); --left)
        covered.push_back(shape[axis++]);
    return choices.tensor(covered, DType::Bool);
}

Subscripts choose_subscripts(Choices& choices, const Shape& shape) {
    const auto bound = [&] { return choices.one_in(2) ? std::optional(choices.integer()) : std::nullopt; };
    Subscripts subscripts;
    for (std::size_t axis = 0; axis < shape.size() ? !choices.one_in(4) : choices.one_in(4);) {
        const std::size_t kind = choices.below(16);
        if (kind < 3) {
            subscripts.emplace_back(choices.integer());
        } else if (kind < 7) {
            const auto begin = bound();
            const auto end = bound();
            subscripts.emplace_back(Slice(begin, end, bound().value_or(1)));
        } else if (kind < 11) {
            subscripts.emplace_back(kind == 10 && choices.one_in(4) ? choices.tensor() : choose_positions(choices));
        } else if (kind < 14) {
            subscripts.emplace_back(choose_mask(choices, shape, axis));
        } else {
            subscripts.emplace_back(kind == 14 ? Ellipsis : NewAxis);
        }
        if (kind < 11) ++axis;
    }
    return subscripts;
}

/// A tensor that holds its own row-major offsets.
Tensor offsets(const Shape& shape, bool is_transposed) {
    const Tensor x = arange(detail::element_count("offsets", shape), DType::Float64).reshape(shape);
    return is_transposed && x.rank() > 1 ? transpose(transpose(x).contiguous()) : x;
}

void check_writes(const Shape& shape, const Subscripts& subscripts, bool is_transposed) {
    const std::vector<double> untouched = offsets(shape, false).to_vector<double>();
    const Tensor x = offsets(shape, is_transposed);
    Tensor picks;
    if (!computes([&] { picks = x[subscripts].clone(); })) {
        computes([&] { x[subscripts] = -1; });
        if (x.to_vector<double>() != untouched) report_finding("a write that was refused has changed the tensor");
        return;
    }
    if (!is_small(picks)) return;
    std::vector<double> uses(untouched.size());
    std::vector<double> written = untouched;
    for (const std::int64_t offset : picks.to_vector<std::int64_t>()) {
        ++uses.at(offset);
        written[offset] += uses[offset] == 1 ? 0.5 : 0;
    }
    const Tensor y = offsets(shape, is_transposed);
    const Tensor z = offsets(shape, is_transposed);
    Tensor leaf = offsets(shape, is_transposed).detach().set_requires_grad(true);
    const bool succeeds = computes([&] {
        x[subscripts] = picks + 0.5;
        y[subscripts] += 0.5;
        Tape tape;
        const Tensor read = leaf[subscripts];
        tape.backward(read, ones_like(read));
        z[subscripts] = read + 0.5;
    });
    if (!succeeds) report_finding("subscripts that can be read cannot be written or differentiated");
    if (leaf.grad().to_vector<double>() != uses)
        report_finding("the gradient reaches other elements than the read");
    for (const Tensor& result : {x, y, z}) {
        if (result.to_vector<double>() != written) report_finding("a write reaches other elements than the read");
    }
}

}  // namespace

void try_input(std::string_view bytes) {
    Choices choices(bytes);
    choices.choose_odds();
    Tensor x;
    Subscripts subscripts;
    if (!computes([&] {
            x = choices.tensor();
            subscripts = choose_subscripts(choices, x.shape());
        })) {
        return;
    }
    check_writes(x.shape(), subscripts, choices.one_in(2));
    // Any dtype and layout, and values that may not fit.
    computes([&] {
        const Tensor values = choices.tensor();
        if (!is_small(x[subscripts])) return;
        choices.one_in(2) ? x[subscripts] = values : x[subscripts] *= values;
    });
}

std::vector<std::string> seeds() {
    std::vector<std::string> all;
    all.reserve(64);
    for (std::uint64_t i = 0; i < 64; ++i) all.push_back(noise(i, 100));
    return all;
}

}  // namespace tilegrad::fuzzing
