#include "tilegrad/ops/indexing/searching.hpp"

#include <algorithm>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/ops/common/composed.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/indexing/picks.hpp"
#include "tilegrad/ops/reduction/scans.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::string_view cure_for_masks =
    "Keep the shape with where(mask, a, b) or masked_fill, as in sum(where(mask, x, 0)) / sum(mask) for a mean";

/// The coordinates in `shape` of the places where `mask` holds, one after the other.
std::vector<std::int64_t> true_coordinates(const Tensor& mask, const Shape& shape) {
    const std::vector<std::uint8_t> flags = mask.to_vector<std::uint8_t>();
    const std::size_t rank = shape.size();
    const std::int64_t width = shape.back();
    // Every place is written, and only a true one is kept, so there is no branch to guess.
    std::vector<std::int64_t> found((std::ranges::count(flags, 1) + 1) * rank);
    std::int64_t* next = found.data();
    Ints place(rank, 0);
    for (const std::uint8_t* row = flags.data(); row != flags.data() + flags.size(); row += width) {
        for (std::int64_t i = 0; i < width; ++i) {
            for (std::size_t axis = 0; axis + 1 < rank; ++axis) next[axis] = place[axis];
            next[rank - 1] = i;
            next += row[i] * rank;
        }
        for (std::size_t axis = rank - 1; axis-- > 0;) {
            if (++place[axis] < shape[axis]) break;
            place[axis] = 0;
        }
    }
    found.resize(found.size() - rank);
    return found;
}

/// The coordinates (count, rank) where `mask` holds or, if `flat`, the positions (count) in row-major order.
Tensor places_of(std::string_view op, const Tensor& mask, bool flat, std::string_view cure = cure_for_masks) {
    return exported_as("nonzero", {{"flat", std::int64_t{flat}}}, {mask}, [=](const Tensors& x) {
        require_readable(op, x[0], cure);
        const std::vector<std::int64_t> found = true_coordinates(x[0], flat ? Shape{x[0].numel()} : x[0].shape());
        const std::int64_t size = std::ssize(found);
        return Tensors{from_vector(found, flat ? Shape{size} : Shape{size / x[0].rank(), x[0].rank()})};
    })[0];
}

struct SearchSorted {
    static constexpr std::string_view name = "searchsorted";
    static constexpr Saves saves = save::nothing;
    bool right;

    Tensor forward(const Tensor& sorted, const Tensor& values) const {
        const Shape& shape = sorted.shape();
        require(sorted.rank() == 1 || (sorted.rank() > 1 && sorted.rank() == values.rank() &&
                                       std::equal(shape.begin(), shape.end() - 1, values.shape().begin())),
                name,
                "the sorted tensor has shape {} and the values {}; expected a vector, or the same leading axes",
                shape, values.shape());
        if (sorted.numel() == 0 || values.numel() == 0) return zeros(values.shape(), DType::Int64);
        const DType dtype = compute_dtype(promote(sorted.dtype(), values.dtype()));
        const Shape lines{sorted.numel() / shape.back(), -1, 1};
        const auto folded = [&](const Tensor& x) { return x.to(dtype).contiguous().reshape(lines); };
        Tensor positions = new_tensor(name, values.shape(), DType::Int64);
        submit(name, Lines{.kind = Lines::Kind::Search, .largest = right}, {folded(sorted), folded(values)},
               {positions.reshape(lines)});
        return positions;
    }
    Attributes attributes() const { return {{"right", right ? 1 : 0}}; }
    static Samples samples() {
        const auto call = [](const Tensors& x) { return gather(x[0], 1, searchsorted(cumsum(x[1], 1), x[2])); };
        return {{call, {sample_values({3, 6}), randint(0, 3, {3, 5}), randint(-1, 9, {3, 4})}}};
    }
};

/// The order that sorts `rows` (count, width) by their first column, then by their second, and so on.
Tensor lexical_order(const Tensor& rows) {
    Tensor order = arange(rows.size(0));
    for (std::int64_t column = rows.size(1); column-- > 0;)
        order = order.index_select(0, sort(rows.select(1, column).index_select(0, order)).indices);
    return order;
}

}  // namespace

Tensor true_positions(std::string_view op, const Tensor& mask) { return places_of(op, mask, true); }

TILEGRAD_REGISTER_OPS(searching, SearchSorted);

}  // namespace tilegrad::detail

namespace tilegrad {

using detail::require;

Tensor nonzero(const Tensor& x) {
    const Tensor mask = x.dtype() == DType::Bool ? x : x != 0;
    if (x.rank() > 0) return detail::places_of("nonzero", mask, false);
    detail::require_readable("nonzero", mask, detail::cure_for_masks);
    return empty({mask.item<std::int64_t>(), 0}, DType::Int64);
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
    constexpr std::string_view op = "masked_select";
    require(mask.dtype() == DType::Bool, op,
            "the mask is {}, but must be bool; compare it with something, as in mask != 0", mask.dtype());
    const Shape shape = detail::broadcast_shapes(op, x.shape(), mask.shape());
    return index_select(x.broadcast_to(shape).flatten(), 0, detail::true_positions(op, mask.broadcast_to(shape)));
}

Tensor unique(const Tensor& x, std::optional<std::int64_t> axis) { return unique_all(x, axis).values; }

UniqueValues unique_all(const Tensor& x, std::optional<std::int64_t> axis) {
    constexpr std::string_view op = "unique";
    const int along = axis ? detail::checked_axis(op, *axis, x.rank()) : 0;
    const Tensor slices = axis ? x : x.flatten();
    const std::int64_t count = slices.size(along);
    const Tensor rows = slices.detach().movedim(along, 0).reshape({count, count == 0 ? 0 : slices.numel() / count});
    const Tensor order = detail::lexical_order(rows);
    const Tensor sorted = rows.index_select(0, order);
    const Tensor starts = any(sorted != detail::shifted(sorted, 0, 0), {1}) | (arange(count) == 0);
    const Tensor firsts = detail::places_of(op, starts, true, "Count into a fixed number of places with index_add");
    const Tensor inverse = index_copy(order, 0, order, cumsum(starts, 0) - 1);
    return {slices.index_select(along, order.index_select(0, firsts)), axis ? inverse : inverse.reshape(x.shape()),
            detail::shifted(firsts, 0, count, -1) - firsts};
}

Tensor bincount(const Tensor& x, const Tensor& weights, std::int64_t min_length) {
    constexpr std::string_view op = "bincount";
    detail::require_integers(op, "input", x);
    require(x.rank() == 1, op, "the input has shape {}; expected a vector, as flatten() gives", x.shape());
    require(!weights.defined() || weights.shape() == x.shape(), op, "the weights have shape {}; expected {}",
            weights.defined() ? weights.shape() : Shape(), x.shape());
    require(min_length >= 0, op, "min_length is {}; expected 0 or more", min_length);
    std::int64_t length = min_length;
    if (x.numel() > 0) {
        const Tensor largest = max(x);
        detail::require_readable(op, largest, "Write index_add(zeros({length}), 0, x, weights)");
        const auto smallest = min(x).item<std::int64_t>();
        require(smallest >= 0 && largest.item<std::int64_t>() < detail::max_elements, op,
                "the input reaches from {} to {}; expected values from 0 to 2^48", smallest,
                largest.item<std::int64_t>());
        length = std::max(length, largest.item<std::int64_t>() + 1);
    }
    const Tensor terms = weights.defined()
                             ? weights.to(weights.dtype() == DType::Float32 ? DType::Float32 : DType::Float64)
                             : ones(x.shape(), DType::Int64);
    return index_add(zeros({length}, terms.dtype()), 0, x, terms);
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right) {
    return run_op(detail::SearchSorted{right}, sorted, values);
}

}  // namespace tilegrad
