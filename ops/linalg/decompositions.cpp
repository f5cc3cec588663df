// The functions of linalg.hpp that find orthogonal factors. They and their rules work in float64.
#include "tilegrad/ops/linalg/batches.hpp"

namespace tilegrad::detail {
namespace {

Tensor new_matrices(std::string_view op, const Tensor& a, std::int64_t rows, std::int64_t columns) {
    return new_tensor(op, {a.size(0), rows, columns}, a.dtype());
}

/// x[i][j] / (values[j] - values[i]) for a row of `values`, and 0 on the diagonal and wherever `x` is 0.
Tensor over_gaps(const Tensor& x, const Tensor& values) {
    const Tensor gaps = values - values.transpose();
    const Tensor is_unused = eye(values.size(2), DType::Bool) | ((gaps == 0) & (x == 0));
    return where(is_unused, 0, x / where(is_unused, 1, gaps));
}

/// For samples: matrices whose values are far apart, and whose vectors are near the axes, however `x` is scaled.
Tensor well_separated(const Tensor& x) {
    const Tensor row = arange(x.size(-2)).unsqueeze(1);
    return x.to(DType::Float64).tanh() + (row == arange(x.size(-1))) * (6 + 8 * row);
}

Tensor side_by_side(Tensors parts) {
    for (Tensor& part : parts) part = part.flatten(1);
    return concat(parts, 1);
}

/// For matrices that are not wide.
struct Qr {
    static constexpr std::string_view name = "qr";
    static constexpr Saves saves = save::outputs;

    static std::array<Tensor, 2> forward(const Tensor& a) {
        const Tensor q = new_matrices(name, a, a.size(1), a.size(2));
        const Tensor r = new_matrices(name, a, a.size(2), a.size(2));
        factorize(name, Factorization::Qr, {a}, {q, r});
        return {q, r};
    }
    static void backward(BackwardStep& step) {
        const Tensor& q = step.output(0);
        const Tensor& r = step.output(1);
        const Tensor m = chained(r, step.dy(1).transpose()) - chained(step.dy(0).transpose(), q);
        const Tensor total = step.dy(0) + chained(q, m.tril() + m.tril(-1).transpose());
        step.give(0, solve_triangle(name, r, total.transpose(), true).transpose());
    }
    static Samples samples() {
        const auto call = [](const Tensors& x) {
            // The last reflection flips its signs where an element below the diagonal passes 0.
            const auto [q, r] = linalg::qr(well_separated(x[0]));
            const Tensor signs = r.detach().diagonal(0, 1, 2).sign().unsqueeze(1);
            return side_by_side({q * signs, r * signs.transpose()});
        };
        return {{call, {sample_values({2, 3, 2})}}, {call, {sample_values({2, 2, 3})}}};
    }
};

struct Eigh {
    static constexpr std::string_view name = "eigh";
    static constexpr Saves saves = save::outputs;

    static std::array<Tensor, 2> forward(const Tensor& a) {
        const Tensor values = new_matrices(name, a, 1, a.size(1));
        const Tensor vectors = new_matrices(name, a, a.size(1), a.size(1));
        factorize(name, Factorization::Eigh, {a}, {values, vectors});
        return {values, vectors};
    }
    static void backward(BackwardStep& step) {
        const Tensor& vectors = step.output(1);
        Tensor inner = step.dy(0).squeeze(1).diag_embed();
        if (step.has_dy(1)) inner = inner + over_gaps(chained(vectors.transpose(), step.dy(1)), step.output(0));
        step.give(0, chained(chained(vectors, inner), vectors.transpose()));
    }
    static Samples samples() {
        const auto call = [](const Tensors& x) {
            const Tensor a = well_separated(x[0]);
            const auto [values, vectors] = linalg::eigh(a + a.transpose());
            return side_by_side({values, vectors});
        };
        return {{call, {sample_values({2, 3, 3})}}};
    }
};

/// For matrices that are not wide.
struct Svd {
    static constexpr std::string_view name = "svd";
    static constexpr Saves saves = save::outputs;

    static std::array<Tensor, 3> forward(const Tensor& a) {
        const Tensor u = new_matrices(name, a, a.size(1), a.size(2));
        const Tensor s = new_matrices(name, a, 1, a.size(2));
        const Tensor vh = new_matrices(name, a, a.size(2), a.size(2));
        factorize(name, Factorization::Svd, {a}, {u, s, vh});
        return {u, s, vh};
    }
    static void backward(BackwardStep& step) {
        const Tensor& u = step.output(0);
        const Tensor& s = step.output(1);
        const Tensor& vh = step.output(2);
        const auto turning = [&](const Tensor& along) { return over_gaps(along - along.transpose(), s.square()); };
        Tensor inner = step.dy(1).squeeze(1).diag_embed();
        if (step.has_dy(2)) inner = inner + s.transpose() * turning(chained(vh, step.dy(2).transpose()));
        if (!step.has_dy(0)) return step.give(0, chained(chained(u, inner), vh));
        const Tensor along = chained(u.transpose(), step.dy(0));
        Tensor total = chained(u, inner + turning(along) * s);
        if (u.size(1) > u.size(2)) total = total + weighted(step.dy(0) - chained(u, along), 1 / s);
        step.give(0, chained(total, vh));
    }
    static Samples samples() {
        const auto call = [](const Tensors& x) {
            const auto [u, s, vh] = linalg::svd(well_separated(x[0]), false);
            return side_by_side({u, s, vh});
        };
        return {{call, {sample_values({2, 3, 2})}}, {call, {sample_values({2, 2, 3})}}};
    }
};

/// The orthonormal columns `u`, and as many more as make a square. Those turn with `u` only as far as they must.
Tensor completed(const Tensor& u) {
    if (u.size(1) == u.size(2)) return u;
    const Tensor q = eye(u.size(1), u.dtype()).expand({u.size(0), -1, -1}).clone();
    factorize(Svd::name, Factorization::Qr, {u.detach()}, {q, new_matrices(Svd::name, u, u.size(2), u.size(2))});
    const Tensor rest = q.slice(2, u.size(2), u.size(1));
    return concat(u, rest - chained(u, chained(u.transpose(), rest)), 2);
}

}  // namespace

TILEGRAD_REGISTER_OPS(decompositions, Qr, Eigh, Svd);

}  // namespace tilegrad::detail

namespace tilegrad::linalg {

using detail::MatrixBatch;

QR qr(const Tensor& a) {
    const MatrixBatch batch("qr", a, false);
    const Tensor whole = batch.finite(a);
    const std::int64_t rows = a.size(-2);
    const auto [q, r] = run_op(detail::Qr{}, whole.slice(2, 0, rows));
    const Tensor rest = whole.slice(2, rows, INT64_MAX);
    return {batch.restored(q),
            batch.restored(rest.size(2) == 0 ? r : concat(r, detail::chained(q.transpose(), rest), 2))};
}

Eigensystem eigh(const Tensor& a) {
    const MatrixBatch batch("eigh", a, true);
    const auto [values, vectors] = run_op(detail::Eigh{}, batch.symmetric(a));
    return {batch.restored(values.squeeze(1)), batch.restored(vectors)};
}

SVD svd(const Tensor& a, bool full_matrices) {
    const MatrixBatch batch("svd", a, false);
    const bool is_wide = a.size(-2) < a.size(-1);
    const auto [u, s, vh] = run_op(detail::Svd{}, batch.finite(is_wide ? a.transpose() : a));
    const Tensor tall = full_matrices ? detail::completed(u) : u;
    return {batch.restored(is_wide ? vh.transpose() : tall), batch.restored(s.squeeze(1)),
            batch.restored(is_wide ? tall.transpose() : vh)};
}

}  // namespace tilegrad::linalg
