// x[{...}]. Positions and slices give a view. The axes that tensors index are then joined into one, so that a read
// is an index_select and a write an index_copy.
#include <algorithm>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/indexing/picks.hpp"

namespace tilegrad::detail {

/// A mask or a tensor of positions, and the axes of the view that it indexes.
struct TensorSubscript {
    const Tensor* index;
    int first;
    int count;

    bool is_mask() const { return index->dtype() == DType::Bool; }
    /// PyTorch takes such a tensor for a number.
    bool is_one_position() const { return !is_mask() && index->rank() == 0; }
};

namespace {

constexpr std::string_view subscript_name = "operator[]";
/// Each subscript makes a view, which copies the shape.
constexpr std::size_t most_subscripts = 64;

int axes_taken_by(const Tensor& index) {
    require(index.dtype() != DType::UInt8, subscript_name,
            "the index is uint8, which could be a mask or positions; convert it to Bool or Int64 with to()");
    if (index.dtype() == DType::Bool) return index.rank();
    require_integers(subscript_name, "index", index);
    return 1;
}

/// The positions that `subscript` names among its axes of `view`, which hold `length` elements together.
Tensor positions_of(const TensorSubscript& subscript, const Tensor& view, std::int64_t length, bool is_alone) {
    const Tensor& index = *subscript.index;
    if (subscript.is_mask()) {
        const Shape covered(view.shape().begin() + subscript.first,
                            view.shape().begin() + subscript.first + subscript.count);
        require(index.shape() == covered, subscript_name,
                "the mask has shape {}; expected {}, that of its axes of {}", index.shape(), covered, view.shape());
        return true_positions(subscript_name, index);
    }
    const Tensor wide = index.to(DType::Int64);
    const Tensor positions = where((wide < 0) & (wide >= -length), wide + length, wide);
    // Past the end of its own axis, a position could still lie within the joined ones. The lookup refuses it.
    return is_alone ? positions : index_select(arange(length), 0, positions);
}

struct IndexPutSamples {
    static constexpr std::string_view name = "index_put";
    static Samples samples() {
        const auto call = [](bool adds) {
            return [adds](const Tensors& x) { return index_put(x[0], {x[2], x[3]}, x[1], adds); };
        };
        const Tensors inputs{sample_values({3, 4, 2}), sample_values({5, 2}), randint(-3, 3, {5}),
                             randint(0, 4, {5})};
        return {{call(false), inputs}, {call(true), inputs}};
    }
};

}  // namespace

struct Indexed::Selection {
    Tensor view;
    std::vector<TensorSubscript> tensors;
    int axis = 0;  ///< Where the axes of the positions stand in the result.

    /// The lengths of the axes of `subscript`, multiplied.
    std::int64_t length_of(const TensorSubscript& subscript) const {
        const auto* const first = view.shape().begin() + subscript.first;
        return element_count(subscript_name, {first, first + subscript.count});
    }

    /// Neighbouring tensors leave their axes in place, and others move them to the front.
    void place_result() {
        int dropped = 0;
        int end = -1;
        for (const TensorSubscript& subscript : tensors) {
            if (subscript.is_one_position()) {
                ++dropped;
                continue;
            }
            const int first = subscript.first - dropped;
            if (end >= 0 && first != end) {
                axis = 0;
                return;
            }
            if (end < 0) axis = first;
            end = first + subscript.count;
        }
    }

    Tensor positions() const {
        Tensor joined;
        for (const TensorSubscript& subscript : tensors) {
            const std::int64_t length = length_of(subscript);
            const Tensor own = positions_of(subscript, view, length, tensors.size() == 1);
            if (joined.defined()) broadcast_shapes(subscript_name, joined.shape(), own.shape());
            joined = joined.defined() ? joined * length + own : own;
        }
        return joined;
    }

    /// The axes of `view`, with the indexed ones side by side from `axis` on.
    Ints order() const {
        Ints indexed;
        for (const TensorSubscript& subscript : tensors) {
            for (int i = 0; i < subscript.count; ++i) indexed.push_back(subscript.first + i);
        }
        Ints all;
        for (int i = 0; i < view.rank(); ++i) {
            if (std::ranges::count(indexed, i) == 0) all.push_back(i);
        }
        all.insert(all.begin() + axis, indexed.begin(), indexed.end());
        return all;
    }
};

Indexed::Selection Indexed::select_from(const Tensor& base, const Subscript* first, std::size_t count) {
    using Kind = Subscript::Kind;
    require(count <= most_subscripts, subscript_name, "got {} subscripts, and the limit is {}", count,
            most_subscripts);
    const std::span subscripts(first, count);
    int taken = 0;
    for (const Subscript& subscript : subscripts) {
        if (subscript.kind_ == Kind::Index) taken += axes_taken_by(subscript.index_);
        if (subscript.kind_ == Kind::Position || subscript.kind_ == Kind::Range) ++taken;
    }
    require(taken <= base.rank(), subscript_name, "the subscripts take {} axes, but the tensor has shape {}", taken,
            base.shape());
    require(std::ranges::count(subscripts, Kind::Rest, &Subscript::kind_) <= 1, subscript_name,
            "Ellipsis comes more than once; expected at most one");

    Selection selection{base};
    Tensor& view = selection.view;
    int axis = 0;
    for (const Subscript& subscript : subscripts) {
        const Slice& range = subscript.slice_;
        switch (subscript.kind_) {
            case Kind::Position: view = view.select(axis, subscript.position_); break;
            case Kind::Range:
                if (range.begin_ != 0 || range.end_ != INT64_MAX || range.step_ != 1)
                    view = view.slice(axis, range.begin_, range.end_, range.step_);
                ++axis;
                break;
            case Kind::Rest: axis += base.rank() - taken; break;
            case Kind::Insertion: view = view.unsqueeze(axis++); break;
            case Kind::Index:
                selection.tensors.push_back({&subscript.index_, axis, axes_taken_by(subscript.index_)});
                axis += selection.tensors.back().count;
        }
    }
    selection.place_result();
    return selection;
}

Indexed::Indexed(const Tensor& base, const Subscript* subscripts, std::size_t count, bool is_of_temporary) {
    Selection selection = select_from(base, subscripts, count);
    Tensor& view = selection.view;
    const Ints order = selection.order();
    // Another handle of the base itself would count as a copy of it in `+=`, so both cases make a view.
    if (selection.tensors.empty()) {
        Tensor::operator=(&view.body() == &base.body() ? view.permute(order) : std::move(view));
        body().is_of_temporary = is_of_temporary;
        return;
    }
    target_ = view.permute(order);
    positions_ = selection.positions();
    first_axis_ = selection.axis;
    for (const TensorSubscript& subscript : selection.tensors) axis_count_ += subscript.count;
    Tensor::operator=(joined(std::ranges::is_sorted(order) ? view : target_).index_select(first_axis_, positions_));
    body().is_of_temporary = is_of_temporary;
}

Tensor Indexed::joined(const Tensor& arranged) const {
    if (axis_count_ == 0) return arranged.unsqueeze(first_axis_);
    return axis_count_ == 1 ? arranged : arranged.flatten(first_axis_, first_axis_ + axis_count_ - 1);
}

Tensor Indexed::source_for(std::string_view op, const Tensor& table, const Tensor& values) const {
    broadcast_view(op, values, shape());
    Shape picked = table.shape();
    picked[first_axis_] = positions_.numel();
    return values.to(dtype()).broadcast_to(shape()).reshape(picked);
}

void Indexed::write_back(std::string_view op, const Tensor& values) const {
    const Tensor table = joined(target_);
    const Tensor source = source_for(op, table, values);
    const Storage* const storage = target_.body().storage;
    // A few rows of a large buffer must not cost a copy of it.
    if (active_recording == nullptr && innermost_observer == nullptr && table.body().storage == storage &&
        source.body().storage != storage && positions_.body().storage != storage && is_dense(table)) {
        put_in_place(op, table, first_axis_, positions_, source);
    } else {
        target_.copy_from(table.index_copy(first_axis_, positions_.flatten(), source).reshape(target_.shape()));
    }
}

Tensor Indexed::put(std::string_view op, const Tensor& values, bool adds) const {
    const Tensor table = joined(target_);
    const Tensor source = source_for(op, table, values);
    const Tensor index = positions_.flatten();
    return (adds ? table.index_add(0, index, source) : table.index_copy(0, index, source)).reshape(target_.shape());
}

TILEGRAD_REGISTER_OPS(subscripts, IndexPutSamples);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor Tensor::operator[](std::int64_t index) && {
    const bool is_lost = detail::is_unreachable(*this);
    Tensor part = select(0, index);
    part.body().is_of_temporary = is_lost;
    return part;
}
detail::Indexed Tensor::operator[](std::initializer_list<Subscript> subscripts) && {
    return {*this, subscripts.begin(), subscripts.size(), detail::is_unreachable(*this)};
}
detail::Indexed Tensor::operator[](const std::vector<Subscript>& subscripts) && {
    return {*this, subscripts.data(), subscripts.size(), detail::is_unreachable(*this)};
}
detail::Indexed Tensor::operator[](const Subscript& subscript) && {
    return {*this, &subscript, 1, detail::is_unreachable(*this)};
}

Tensor index_put(const Tensor& x, const Tensors& indices, const Tensor& values, bool accumulate) {
    detail::require(!indices.empty(), "index_put", "got no indices; expected a tensor for each of the first axes");
    const std::vector<Subscript> subscripts(indices.begin(), indices.end());
    return x[subscripts].put("index_put", values, accumulate);
}

}  // namespace tilegrad
