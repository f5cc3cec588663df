#include "tilegrad/ops/indexing/indexing.hpp"

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/ops/common/folding.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/indexing/picks.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail {
namespace {

/// Reads the picks from the table.
void take(std::string_view op, const Tensor& table, const Tensor& index, const Tensor& picks) {
    submit(op, Index{Index::Kind::Take}, {table, index}, {picks});
}

/// Combines the picks with the table, in order.
void put(std::string_view op, const Tensor& table, const Tensor& index, const Tensor& picks, Index::Kind kind) {
    submit(op, Index{kind}, {picks, index}, {table});
}

void require_positions(std::string_view op, const Tensor& index) {
    require(
        index.dtype() != DType::Bool, op,
        "the index is bool, but must hold positions. To pick the places where a mask is true, write x[mask]; to "
        "change them, where(mask, a, b)");
    require_integers(op, "index", index);
}

struct Gather {
    static constexpr std::string_view name = "gather";
    static constexpr Saves saves = save::input(1);
    int axis;

    Tensor forward(const Tensor& x, const Tensor& index) const {
        require_within(name, index, "input", x, axis);
        const Folding folding(x, axis);
        Tensor y = folding.allocate(name, index.shape(), x.dtype());
        take(name, folding.fold(corner(x, index.shape(), axis)), folding.fold_index(index), folding.fold(y));
        return y;
    }
    void backward(BackwardStep& step) const {
        const Tensor blank = new_tensor(name, step.input_shape(), step.dy().dtype(), step.input_layout()).fill(0);
        step.give(0, scatter_add(blank, axis, step.input(1), step.dy()));
    }
    Attributes attributes() const { return {{"axis", axis}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return gather(x[0], 1, x[1]); },
                 {sample_values({3, 4, 3}), randint(0, 4, {2, 5, 3})}}};
    }
};

/// Where no later element of `index` names the same place of a tensor with `shape`.
Tensor stays(const Tensor& index, int axis, const Shape& shape) {
    Shape line(shape.size(), 1);
    line[axis] = index.size(axis);
    const Tensor turn = broadcast_to(reshape(arange(line[axis]), line), index.shape());
    return gather(scatter(zeros(shape, DType::Int64), axis, index, turn), axis, index) == turn;
}

template <bool Adds>
struct Scatter {
    static constexpr std::string_view name = Adds ? "scatter_add" : "scatter";
    static constexpr Saves saves = save::input(1);
    int axis;

    Tensor forward(const Tensor& x, const Tensor& index, const Tensor& source) const {
        return scattered(name, x, axis, index, source, Adds ? Index::Kind::Add : Index::Kind::Put);
    }

    void backward(BackwardStep& step) const {
        const Tensor& dy = step.dy();
        const Tensor& index = step.input(1);
        if (step.needs(0)) step.give(0, Adds ? dy : scatter(dy, axis, index, zeros(index.shape(), dy.dtype())));
        if (!step.needs(2)) return;
        Tensor gradient = gather(dy, axis, index);
        if (!Adds) gradient = where(stays(index, axis, dy.shape()), gradient, 0);
        Ints padding;
        for (int i = index.rank() - 1; i >= 0; --i) {
            padding.push_back(0);
            padding.push_back(step.input_shape(2)[i] - index.size(i));
        }
        step.give(2, index.shape() == step.input_shape(2) ? gradient : pad(gradient, padding));
    }

    Attributes attributes() const { return {{"axis", axis}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return run_op(Scatter{1}, x[0], x[2], x[1]); },
                 {sample_values({3, 4, 3}), sample_values({2, 6, 3}), randint(0, 4, {2, 5, 3})}}};
    }
};

/// An index that every line shares, as an operand of `take` and `put`.
Tensor shared_index(const Tensor& index) {
    return strided_view(converted(index, DType::Int64, Layout::ChannelsFirst), {1, index.numel(), 1}, {0, 1, 0});
}

Tensor select_positions(std::string_view op, const Tensor& x, int axis, const Tensor& index) {
    require_positions(op, index);
    const Folding folding(x, axis);
    const Tensor y = folding.allocate(op, x.shape(), index.numel(), x.dtype());
    take(op, folding.fold(x), shared_index(index), folding.fold(y));
    Shape shape = y.shape();
    shape.insert(shape.erase(shape.begin() + axis), index.shape().begin(), index.shape().end());
    return reshape(y, shape);
}

/// The transpose of `index_select`: adds each position of `dy` to the one that it came from.
struct IndexSum {
    static constexpr std::string_view name = "index_select_backward";
    static constexpr Saves saves = save::input(1);
    Shape shape;
    int axis;

    Tensor forward(const Tensor& dy, const Tensor& index) const {
        Shape picked = shape;
        picked[axis] = index.numel();
        const Tensor picks = reshape(dy, picked);
        const Folding folding(picks, axis);
        const Tensor dx = folding.allocate(name, shape, compute_dtype(dy.dtype())).fill(0);
        put(name, folding.fold(dx), shared_index(index), folding.fold(picks, dx.dtype()), Index::Kind::Add);
        return converted(dx, dy.dtype());
    }
    void backward(BackwardStep& step) const { step.give(0, index_select(step.dy(), axis, step.input(1))); }
    Attributes attributes() const { return {{"shape", shape}, {"axis", axis}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return run_op(IndexSum{{2, 4, 3}, 1}, x[0], x[1]); },
                 {sample_values({2, 5, 3}), randint(0, 4, {5})}}};
    }
};

struct IndexSelect {
    static constexpr std::string_view name = "index_select";
    static constexpr Saves saves = save::input(1);
    int axis;

    Tensor forward(const Tensor& x, const Tensor& index) const { return select_positions(name, x, axis, index); }
    void backward(BackwardStep& step) const {
        step.give(0, run_op(IndexSum{step.input_shape(), axis}, step.dy(), step.input(1)));
    }
    Attributes attributes() const { return {{"axis", axis}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return index_select(x[0], 1, x[1]); },
                 {sample_values({2, 4, 3}), randint(0, 4, {2, 3})}}};
    }
};

/// Writes or adds whole positions of `source` to a copy of `x`.
template <bool Adds>
struct IndexPut {
    static constexpr std::string_view name = Adds ? "index_add" : "index_copy";
    static constexpr Saves saves = save::input(1);
    int axis;

    Tensor forward(const Tensor& x, const Tensor& index, const Tensor& source) const {
        require_positions(name, index);
        Shape picked = x.shape();
        picked[axis] = index.numel();
        require(index.rank() <= 1 && source.shape() == picked, name,
                "the index has shape {} and the source {}; expected a vector and, for the input {}, {}",
                index.shape(), source.shape(), x.shape(), picked);
        const DType result = promote(x.dtype(), source.dtype());
        const Folding folding(x, axis);
        const Tensor y = folding.allocate(name, x.shape(), Adds ? compute_dtype(result) : result);
        copy(name, x, y);
        put(name, folding.fold(y), shared_index(index), folding.fold(source, y.dtype()),
            Adds ? Index::Kind::Add : Index::Kind::Put);
        return converted(y, result);
    }
    void backward(BackwardStep& step) const {
        const Tensor& dy = step.dy();
        const Tensor index = flatten(step.input(1));
        Shape picked = dy.shape();
        picked[axis] = index.numel();
        if (step.needs(0)) step.give(0, Adds ? dy : index_copy(dy, axis, index, zeros(picked, dy.dtype())));
        if (!step.needs(2)) return;
        const Tensor gradient = index_select(dy, axis, index);
        Shape line(dy.rank(), 1);
        line[axis] = index.numel();
        step.give(2, Adds ? gradient : where(reshape(stays(index, 0, {dy.size(axis)}), line), gradient, 0));
    }
    Attributes attributes() const { return {{"axis", axis}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return run_op(IndexPut{1}, x[0], x[2], x[1]); },
                 {sample_values({2, 4, 3}), sample_values({2, 5, 3}), randint(0, 4, {5})}}};
    }
};

struct Embedding {
    static constexpr std::string_view name = "embedding";
    static constexpr Saves saves = save::input(0);
    std::int64_t padding_index;  ///< Or -1.

    static Tensor forward(const Tensor& index, const Tensor& weight) {
        return select_positions(name, weight, 0, index);
    }
    void backward(BackwardStep& step) const {
        const Tensor& index = step.input(0);
        const Tensor dy =
            padding_index < 0 ? step.dy() : where(unsqueeze(index == padding_index, -1), 0, step.dy());
        step.give(1, run_op(IndexSum{step.input_shape(1), 0}, dy, index));
    }
    Attributes attributes() const { return {{"padding_index", padding_index}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return embedding(x[1], x[0]); },
                 {sample_values({5, 3}), randint(0, 5, {2, 4})}}};
    }
};

struct OneHot {
    static constexpr std::string_view name = "one_hot";
    static constexpr Saves saves = save::nothing;
    std::int64_t classes;
    DType dtype;

    Tensor forward(const Tensor& index) const {
        require_integers(name, "index", index);
        require(classes >= 0, name, "classes is {}, but must not be negative", classes);
        Shape shape = index.shape();
        shape.push_back(classes);
        Tensor y = new_tensor(name, shape, dtype).fill(0);
        const Shape per_line{index.numel(), 1, 1};
        put(name, strided_view(y, {index.numel(), classes, 1}, {classes, 1, 1}),
            strided_view(shared_index(index), per_line, {1, 1, 1}), broadcast_view(name, ones({}, dtype), per_line),
            Index::Kind::Put);
        return y;
    }
    Attributes attributes() const { return {{"classes", classes}, {"dtype", std::string(to_string(dtype))}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return where(one_hot(x[1], 4, DType::Bool), x[0], 0); },
                 {sample_values({2, 3, 4}), randint(0, 4, {2, 3})}}};
    }
};

}  // namespace

void require_within(std::string_view op, const Tensor& index, std::string_view role, const Tensor& x, int skipped) {
    require_positions(op, index);
    bool fits = index.rank() == x.rank();
    for (int axis = 0; fits && axis < x.rank(); ++axis) fits = axis == skipped || index.size(axis) <= x.size(axis);
    require(fits, op, "the index has shape {}, but needs as many axes as the {} of shape {}, and {} may be longer",
            index.shape(), role, x.shape(), skipped < 0 ? "none" : "only the indexed one");
}

Tensor corner(Tensor x, const Shape& shape, int skipped) {
    for (int axis = 0; axis < x.rank(); ++axis) {
        if (axis != skipped && shape[axis] != x.size(axis)) x = slice(x, axis, 0, shape[axis]);
    }
    return x;
}

Tensor scattered(std::string_view op, const Tensor& x, int axis, const Tensor& index, const Tensor& source,
                 Index::Kind kind) {
    require_within(op, index, "input", x, axis);
    require_within(op, index, "source", source, -1);
    const DType result = promote(x.dtype(), source.dtype());
    const DType dtype = kind == Index::Kind::Put ? result : compute_dtype(result);
    const Folding folding(x, axis);
    const Tensor y = folding.allocate(op, x.shape(), dtype);
    copy(op, x, y);
    const Tensor touched = corner(y, index.shape(), axis);
    const Tensor table = folding.arranged(touched, dtype);
    put(op, folding.fold(table), folding.fold_index(index), folding.fold(corner(source, index.shape()), dtype),
        kind);
    if (table.body().data != touched.body().data) copy(op, table, touched);
    return converted(y, result);
}

void put_in_place(std::string_view op, const Tensor& dense, int axis, const Tensor& index, const Tensor& source) {
    const Folding folding(dense, axis);
    const Tensor picks = folding.fold(source, dense.dtype());
    note_write(op, dense);
    put(op, folding.fold(dense), shared_index(index), picks, Index::Kind::Put);
}

TILEGRAD_REGISTER_OPS(indexing, Gather, Scatter<false>, Scatter<true>, IndexSelect, IndexSum, IndexPut<false>,
                      IndexPut<true>, Embedding, OneHot);

}  // namespace tilegrad::detail

namespace tilegrad {

using detail::checked_axis;

Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index) {
    return run_op(detail::Gather{checked_axis("gather", axis, x.rank())}, x, index);
}

Tensor scatter(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source) {
    return run_op(detail::Scatter<false>{checked_axis("scatter", axis, x.rank())}, x, index, source);
}

Tensor scatter_add(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source) {
    return run_op(detail::Scatter<true>{checked_axis("scatter_add", axis, x.rank())}, x, index, source);
}

Tensor index_select(const Tensor& x, std::int64_t axis, const Tensor& index) {
    return run_op(detail::IndexSelect{checked_axis("index_select", axis, x.rank())}, x, index);
}

Tensor index_copy(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source) {
    return run_op(detail::IndexPut<false>{checked_axis("index_copy", axis, x.rank())}, x, index, source);
}

Tensor index_add(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source, Number alpha) {
    return run_op(detail::IndexPut<true>{checked_axis("index_add", axis, x.rank())}, x, index,
                  alpha.real() == 1 ? source : source * alpha);
}

Tensor embedding(const Tensor& index, const Tensor& weight, std::optional<std::int64_t> padding_index) {
    detail::require(weight.rank() == 2, "embedding", "the weight has shape {}, but must be (count, features)",
                    weight.shape());
    std::int64_t padding = -1;
    if (padding_index) {
        const std::int64_t count = weight.size(0);
        detail::require(*padding_index >= -count && *padding_index < count, "embedding",
                        "padding_index is {}, but the weight has {} rows", *padding_index, count);
        padding = *padding_index < 0 ? *padding_index + count : *padding_index;
    }
    return run_op(detail::Embedding{padding}, index, weight);
}

Tensor one_hot(const Tensor& index, std::int64_t classes, DType dtype) {
    return run_op(detail::OneHot{classes, dtype}, index);
}

}  // namespace tilegrad
