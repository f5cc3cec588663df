// The functions of linalg.hpp that solve equations. Large triangles are halved until Eigen takes them, so that most
// of their work is in our own matrix products.
#include <limits>

#include "tilegrad/ops/linalg/batches.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::int64_t largest_leaf = 32;

/// The halves of an axis of `length`, cut at a whole number of leaves.
std::pair<Slice, Slice> halves_of(std::int64_t length) {
    const std::int64_t middle = round_up(length / 2, largest_leaf);
    return {Slice(0, middle), Slice(middle)};
}

Tensor block_of(const Tensor& x, Slice rows, Slice columns) { return x[{Slice(), rows, columns}]; }

/// Overwrites `b` with the solution. A product with the inverse of a leaf would be quicker, but loses digits.
void solve_in_place(std::string_view op, const Tensor& a, const Tensor& b, bool upper) {
    const std::int64_t length = a.size(1);
    if (length <= largest_leaf) {
        const Factorization kind = upper ? Factorization::SolveUpper : Factorization::SolveLower;
        return factorize(op, kind, {a, b.clone()}, {b});
    }
    auto [first, second] = halves_of(length);
    if (upper) std::swap(first, second);
    const Tensor known = block_of(b, first, Slice());
    const Tensor rest = block_of(b, second, Slice());
    solve_in_place(op, block_of(a, first, first), known, upper);
    rest.copy_from(rest - matrix_product(block_of(a, second, first), known, {}));
    solve_in_place(op, block_of(a, second, second), rest, upper);
}

/// Overwrites the lower triangle of `a` with its Cholesky factor.
void factor_in_place(std::string_view op, const Tensor& a) {
    if (a.size(1) <= largest_leaf) return factorize(op, Factorization::Cholesky, {a.clone()}, {a});
    const auto [first, second] = halves_of(a.size(1));
    const Tensor corner = block_of(a, first, first);
    const Tensor across = block_of(a, first, second);
    const Tensor rest = block_of(a, second, second);
    factor_in_place(op, corner);
    solve_in_place(op, corner, across, false);
    rest.copy_from(rest - matrix_product(across.transpose(), across, {}));
    block_of(a, second, first).copy_from(across.transpose());
    across.fill(0);
    factor_in_place(op, rest);
}

struct SolveTriangle {
    static constexpr std::string_view name = "solve_triangular";
    static constexpr Saves saves = save::input(0) | save::outputs;
    std::string_view caller;
    bool upper;

    Tensor forward(const Tensor& a, const Tensor& b) const {
        Tensor x = new_tensor(caller, b.shape(), b.dtype()).copy_from(b);
        if (x.numel() > 0) solve_in_place(caller, a, x, upper);
        return x;
    }
    void backward(BackwardStep& step) const {
        const Tensor db = solve_triangle(caller, step.input(0).transpose(), step.dy(), !upper);
        if (step.needs(0)) {
            const Tensor da = -chained(db, step.output().transpose());
            step.give(0, upper ? da.triu() : da.tril());
        }
        step.give(1, db);
    }
    static Samples samples() {
        const auto with = [](const linalg::TriangularOptions& options) {
            return
                [=](const Tensors& x) { return linalg::solve_triangular(well_conditioned(x[0]), x[1], options); };
        };
        return {{with({}), {sample_values({2, 3, 3}), sample_values({3, 2})}},
                {with({true, false, false}), {sample_values({2, 2, 2}), sample_values({2, 3, 2})}}};
    }
};

/// The lower triangle of the product of an upper triangle and `b`. In halves, that takes half the work.
Tensor lower_product(const Tensor& upper, const Tensor& b) {
    if (upper.size(1) <= 4 * largest_leaf) return chained(upper, b).tril();
    const auto [first, second] = halves_of(upper.size(1));
    const Tensor top = chained(block_of(upper, first, Slice()), block_of(b, Slice(), first));
    const Tensor bottom = chained(block_of(upper, second, second), block_of(b, second, Slice()));
    return concat(top.pad({0, bottom.size(1)}), bottom, 1).tril();
}

struct Cholesky {
    static constexpr std::string_view name = "cholesky";
    static constexpr Saves saves = save::outputs;

    static Tensor forward(const Tensor& a) {
        // An export would take a `clone` for the whole op.
        Tensor factor = empty_like(a).copy_from(a);
        factor_in_place(name, factor);
        return factor;
    }
    // Only the symmetric part of it counts, so it need not be transposed back.
    static void backward(BackwardStep& step) {
        const Tensor upper = step.output().transpose();
        const Tensor product = lower_product(upper, step.dy()) * (1 - eye(upper.size(1)) / 2);
        step.give(0, solve_triangle(name, upper, solve_triangle(name, upper, product, true).transpose(), true));
    }
    static Samples samples() {
        const auto call = [](const Tensors& x) {
            const Tensor a = well_conditioned(x[0]);
            return linalg::cholesky(a + a.transpose());
        };
        return {{call, {sample_values({2, 3, 3})}}};
    }
};

struct SolveSquare {
    static constexpr std::string_view name = "solve";
    static constexpr Saves saves = save::input(0) | save::outputs;
    std::string_view caller;

    Tensor forward(const Tensor& a, const Tensor& b) const {
        Tensor x = new_tensor(caller, b.shape(), b.dtype());
        factorize(caller, Factorization::Solve, {a, b}, {x});
        return x;
    }
    void backward(BackwardStep& step) const {
        const Tensor db = solve_square(caller, step.input(0).transpose(), step.dy());
        if (step.needs(0)) step.give(0, -chained(db, step.output().transpose()));
        step.give(1, db);
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return linalg::solve(well_conditioned(x[0]), x[1]); },
                 {sample_values({2, 3, 3}), sample_values({3, 2})}}};
    }
};

struct InverseSamples {
    static constexpr std::string_view name = "inv";
    static Samples samples() {
        return {{[](const Tensors& x) { return linalg::inv(well_conditioned(x[0])); }, {sample_values({2, 3, 3})}}};
    }
};

struct Determinant {
    static constexpr std::string_view name = "slogdet";
    static constexpr Saves saves = save::inputs | save::output(1);

    static std::array<Tensor, 2> forward(const Tensor& a) {
        // Those of a matrix without elements.
        const Tensor sign = ones({a.size(0), 1, 1}, a.dtype());
        const Tensor size = zeros_like(sign);
        factorize(name, Factorization::Determinant, {a}, {sign, size});
        return {sign, size};
    }
    static void backward(BackwardStep& step) {
        const Tensor& a = step.input();
        const Tensor is_singular = step.output(1).detach() == -std::numeric_limits<double>::infinity();
        const Tensor identity = eye(a.size(1), a.dtype()).expand(a.shape());
        const Tensor inverse = solve_square(name, where(is_singular, identity, a.transpose()), identity);
        step.give(0,
                  weighted(step.dy(1), inverse.masked_fill(is_singular, std::numeric_limits<double>::quiet_NaN())));
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return linalg::slogdet(well_conditioned(x[0])).logabsdet; },
                 {sample_values({2, 3, 3})}}};
    }
};

}  // namespace

Tensor solve_triangle(std::string_view op, const Tensor& a, const Tensor& b, bool upper) {
    return run_op(SolveTriangle{op, upper}, a, b);
}

Tensor solve_square(std::string_view op, const Tensor& a, const Tensor& b) { return run_op(SolveSquare{op}, a, b); }

TILEGRAD_REGISTER_OPS(solvers, SolveTriangle, Cholesky, SolveSquare, InverseSamples, Determinant);

}  // namespace tilegrad::detail

namespace tilegrad::linalg {

using detail::MatrixBatch;

Tensor cholesky(const Tensor& a, bool upper) {
    const MatrixBatch batch("cholesky", a, true);
    const Tensor factor = run_op(detail::Cholesky{}, batch.symmetric(a, detail::compute_dtype(batch.dtype())));
    return batch.restored(upper ? factor.transpose() : factor);
}

Tensor solve(const Tensor& a, const Tensor& b) {
    const bool has_vectors =
        b.rank() == 1 || (a.rank() >= 2 && b.shape() == Shape(a.shape().begin(), a.shape().end() - 1));
    const Tensor sides = has_vectors ? b.unsqueeze(-1) : b;
    const MatrixBatch batch("solve", a, true, sides);
    const Tensor x = batch.restored(detail::solve_square("solve", batch.finite(a), batch.joined(sides)));
    return has_vectors ? x.squeeze(-1) : x;
}

Tensor inv(const Tensor& a) {
    const MatrixBatch batch("inv", a, true);
    return batch.restored(detail::solve_square("inv", batch.finite(a), batch.joined(eye(a.size(-1)))));
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options) {
    constexpr std::string_view op = "solve_triangular";
    if (!options.left && a.rank() >= 2 && b.rank() >= 2)
        return solve_triangular(a.transpose(), b.transpose(), {!options.upper, true, options.unitriangular})
            .transpose();
    const MatrixBatch batch(op, a, true, b);
    const DType dtype = detail::compute_dtype(batch.dtype());
    const std::int64_t skipped = options.unitriangular ? 1 : 0;
    Tensor triangle = options.upper ? a.triu(skipped) : a.tril(-skipped);
    if (options.unitriangular) triangle = triangle + eye(a.size(-1), a.dtype());
    return batch.restored(
        detail::solve_triangle(op, batch.finite(triangle, dtype), batch.joined(b, dtype), options.upper));
}

LogDeterminant slogdet(const Tensor& a) {
    const MatrixBatch batch("slogdet", a, true);
    const auto [sign, size] = run_op(detail::Determinant{}, batch.finite(a));
    return {batch.restored(sign.detach().flatten()), batch.restored(size.flatten())};
}

}  // namespace tilegrad::linalg
