// Matmul calls, and the products inside convolutions and attention: by the vendor's library where there is one, and
// else by kernels/matmul.cl.
#include <algorithm>
#include <optional>

#include "tilegrad/backends/gpu/primitives.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail::gpu {
namespace {

constexpr std::int64_t product_tile = 64;

Ints matrix_steps(const Tensor& x) { return {x.strides()[x.rank() - 2], x.strides().back()}; }

/// The operands of `multiply`, with their leading axes joined as far as they can be.
struct Product {
    Product(const Task& in, const Tensor& left, const Tensor& right, const Tensor& result, const Tensor& start,
            StrongZeros strong)
        : task(in),
          a(left),
          b(right),
          c(result),
          bias(start),
          zeros(strong),
          rows(c.size(-2)),
          columns(c.size(-1)),
          depth(a.size(-1)),
          matrices(c.numel() / (rows * columns)),
          batch(c.shape().begin(), c.shape().end() - 2) {
        for (Ints* steps = batch_steps; const Tensor* x : {&a, &b, &c, &bias}) {
            steps->resize(batch.size(), 0);
            for (int axis = 3; x->defined() && axis <= x->rank(); ++axis)
                (*steps)[batch.size() + 2 - axis] = x->size(-axis) == 1 ? 0 : x->strides()[x->rank() - axis];
            ++steps;
        }
        join_axes(memory_order(batch, dense_strides(batch)), batch, batch_steps);
        // The step of a single matrix must not count against its alignment.
        if (matrices == 1) std::ranges::fill(batch_steps, Ints{0});
    }

    std::int64_t tiles() const { return matrices * ceil_div(rows, product_tile) * ceil_div(columns, product_tile); }

    Launch launch(std::string_view kernel, Operand::Access of_result) const {
        Launch launch(task, "matmul", kernel, c.dtype());
        launch.reads("a", a).reads("b", b).operand("c", c, of_result).axes(batch);
        launch.strides("a", batch_steps[0]).strides("b", batch_steps[1]).strides("c", batch_steps[2]);
        launch.indices("a_steps", matrix_steps(a)).indices("b_steps", matrix_steps(b));
        launch.indices("c_steps", matrix_steps(c)).indices("zeros", {zeros.first ? 1 : 0, zeros.second ? 1 : 0});
        launch.index("rows", rows).index("columns", columns).index("depth", depth);
        return launch;
    }

    const Task& task;
    const Tensor& a;
    const Tensor& b;
    const Tensor& c;
    const Tensor& bias;
    StrongZeros zeros;
    std::int64_t rows, columns, depth, matrices;
    Shape batch;
    Ints batch_steps[4];
};

void multiply_in_tiles(const Product& p) {
    Launch launch = p.launch("product", Operand::Access::Write);
    launch.reads("bias", p.bias);
    if (p.bias.defined()) launch.strides("bias", p.batch_steps[3]).indices("bias_steps", matrix_steps(p.bias));
    launch.divisor("row_tiles", ceil_div(p.rows, product_tile))
        .divisor("column_tiles", ceil_div(p.columns, product_tile))
        .run(p.tiles());
}

/// `x` with `parts` stretches of `axis` as a new first axis, and `rank` axes in all.
Tensor in_stretches(const Tensor& x, int axis, std::int64_t parts, std::int64_t length, int rank) {
    Shape shape = x.shape();
    Ints strides = x.strides();
    const std::int64_t step = length * strides[x.rank() + axis];
    shape[x.rank() + axis] = length;
    while (std::ssize(shape) < rank) {
        shape.insert(shape.begin(), 1);
        strides.insert(strides.begin(), 0);
    }
    shape[0] = parts;
    strides[0] = step;
    return strided_view(x, shape, strides);
}

/// False, with nothing done, unless a few tiles have a long sum each, as in a weight's gradient. Then stretches of
/// the sum run side by side.
bool multiply_in_stretches(const Product& p) {
    constexpr std::int64_t wanted_tiles = 512;
    constexpr std::int64_t least_length = 128;
    const std::int64_t parts = std::min(wanted_tiles / p.tiles(), p.depth / least_length);
    if (parts < 8) return false;
    const std::int64_t length = round_up(p.depth / parts, 16);
    const std::int64_t whole = p.depth / length;
    const std::int64_t rest = p.depth - whole * length;
    Shape shape = p.c.shape();
    shape.insert(shape.begin(), whole + (rest > 0 || p.bias.defined() ? 1 : 0));
    const Tensor sums = new_tensor(p.task.op, shape, p.c.dtype());
    multiply(p.task, in_stretches(p.a, -1, whole, length, sums.rank()),
             in_stretches(p.b, -2, whole, length, sums.rank()), narrowed_view(sums, 0, 0, whole), {}, p.zeros);
    if (shape[0] > whole) {
        multiply(p.task, narrowed_view(p.a, p.a.rank() - 1, whole * length, rest),
                 narrowed_view(p.b, p.b.rank() - 2, whole * length, rest), narrowed_view(sums, 0, whole, 1), p.bias,
                 p.zeros);
    }
    const std::int64_t count = p.c.numel();
    const Tensor totals = p.c.is_contiguous() ? p.c : new_tensor(p.task.op, p.c.shape(), p.c.dtype());
    sum_lines(p.task, strided_view(sums, {1, shape[0], count}, {0, count, 1}), totals);
    if (!p.c.is_contiguous()) copy(p.task.op, totals, p.c);
    return true;
}

/// Nothing, unless the rows or the columns of `x` are contiguous and lie apart.
std::optional<Gemm::Matrix> as_library_matrix(const Tensor& x, std::int64_t batch_step) {
    const Ints steps = matrix_steps(x);
    for (const int axis : {1, 0}) {
        const std::int64_t length = x.size(axis - 2);
        const std::int64_t line_step = x.size(-1 - axis) == 1 ? length : steps[1 - axis];
        if ((length > 1 && steps[axis] != 1) || line_step < length) continue;
        const std::int64_t bytes = (line_step | batch_step) * static_cast<std::int64_t>(size_of(x.dtype()));
        return Gemm::Matrix{axis == 0, line_step, batch_step, std::min(alignment_of(x), bytes & -bytes)};
    }
    return std::nullopt;
}

void repair_strong_zeros(const Product& p) {
    if (p.zeros.first && p.zeros.second) {
        p.launch("repair_elements", Operand::Access::Update)
            .divisor("all_rows", p.rows)
            .divisor("all_columns", p.columns)
            .run_for(p.c.numel());
    } else if (p.zeros.first) {
        const std::int64_t tiles = ceil_div(p.columns, 32);
        p.launch("repair_columns", Operand::Access::Update).divisor("column_tiles", tiles).run(p.matrices * tiles);
    } else if (p.zeros.second) {
        repair_strong_zeros({p.task, transposed(p.b), transposed(p.a), transposed(p.c), {}, {.first = true}});
    }
}

/// The same product, with contiguous factors of one dtype and a contiguous result.
void multiply_copies(const Product& p) {
    const auto plain = [&](const Tensor& x) {
        Shape shape = p.c.shape();
        std::copy(x.shape().end() - 2, x.shape().end(), shape.end() - 2);
        const DType dtype = p.a.dtype() == p.b.dtype() ? x.dtype() : p.c.dtype();
        return converted(broadcast_view(p.task.op, x, shape), dtype, Layout::ChannelsFirst);
    };
    const Tensor c = p.c.is_contiguous() ? p.c : new_tensor(p.task.op, p.c.shape(), p.c.dtype());
    multiply(p.task, plain(p.a), plain(p.b), c, p.bias, p.zeros);
    if (!p.c.is_contiguous()) copy(p.task.op, c, p.c);
}

/// False, with nothing done, if the library does not take it, or if one launch of our kernel is quicker.
bool multiply_by_library(const Product& p) {
    constexpr std::int64_t most_matrices = 65535;
    const bool is_small = p.depth <= 64 && p.tiles() <= 128;
    if (!p.task.gpu.has_library() || !is_floating(p.c.dtype()) || is_small || p.depth == 0 ||
        p.matrices > most_matrices || std::max({p.rows, p.columns, p.depth}) > INT32_MAX) {
        return false;
    }
    if (p.bias.defined() && (p.bias.numel() != p.columns || !p.bias.is_contiguous())) {
        multiply(p.task, p.a, p.b, p.c, {}, p.zeros);
        add_to(p.task, p.c, p.bias);
        return true;
    }
    const auto a = as_library_matrix(p.a, p.batch_steps[0].back());
    const auto b = as_library_matrix(p.b, p.batch_steps[1].back());
    const auto c = as_library_matrix(p.c, p.batch_steps[2].back());
    if (!a || !b || !c || c->is_transposed || p.batch.size() > 1 || p.a.dtype() != p.b.dtype()) {
        multiply_copies(p);
        return true;
    }
    const Gemm gemm{p.matrices,
                    p.rows,
                    p.columns,
                    p.depth,
                    *a,
                    *b,
                    *c,
                    p.bias.defined() ? alignment_of(p.bias) : 0,
                    p.a.dtype(),
                    p.c.dtype(),
                    p.task.tensor_cores};
    const LibraryCall* library_call =
        p.task.gpu.with_driver(p.task.op, [&](Driver& driver) { return driver.library_product(gemm); });
    if (library_call == nullptr) return false;
    std::vector<RecordedOperand> operands{
        {p.a, Operand::Access::Read}, {p.b, Operand::Access::Read}, {p.c, Operand::Access::Write}};
    if (p.bias.defined()) operands.emplace_back(p.bias, Operand::Access::Read);
    p.task.gpu.submit(p.task.op, {.library_call = library_call}, std::move(operands));
    repair_strong_zeros(p);
    return true;
}

}  // namespace

Tensor transposed(const Tensor& x) {
    Shape shape = x.shape();
    Ints strides = x.strides();
    std::swap(shape[x.rank() - 2], shape.back());
    std::swap(strides[x.rank() - 2], strides.back());
    return strided_view(x, shape, strides);
}

void multiply(const Task& task, const Tensor& a, const Tensor& b, const Tensor& c, const Tensor& bias,
              StrongZeros zeros) {
    if (c.numel() == 0) return;
    const Product product(task, a, b, c, bias, zeros);
    if (!multiply_in_stretches(product) && !multiply_by_library(product)) multiply_in_tiles(product);
}

void run_on_gpu(const Task& task, const Call& call, const primitive::Matmul& matmul) {
    const Tensor& bias = call.input(2);
    multiply(task, call.input(0), call.input(1), call.output(),
             bias.defined() ? strided_view(bias, {1, bias.numel()}, {0, 1}) : bias, matmul.zeros);
}

}  // namespace tilegrad::detail::gpu
