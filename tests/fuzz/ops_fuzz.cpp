// The ops' checks of their options. An input chooses a function, its arguments, a device, and how many times to
// differentiate. To cover a new function, add its name to a list below.
#include <tuple>

#include "fuzz/arguments.hpp"
#include "fuzz/harness.hpp"

namespace tilegrad::fuzzing {
namespace {

using Call = std::function<Tensor(Arguments&)>;
using Calls = std::vector<Call>;
using X = const Tensor&;
using Int = std::int64_t;

Tensor main_result(const Tensor& y) { return y; }
Tensor main_result(const Tensors& parts) { return parts.empty() ? zeros({}) : parts.back(); }
Tensor main_result(const ValuesAndIndices& y) { return y.values; }
Tensor main_result(const PooledMaxima& y) { return y.values; }
Tensor main_result(const linalg::LogDeterminant& y) { return y.logabsdet; }
Tensor main_result(const linalg::QR& y) { return y.q; }
Tensor main_result(const linalg::Eigensystem& y) { return y.eigenvectors; }
Tensor main_result(const linalg::SVD& y) { return y.u; }

template <class Result, class... Parameters>
Call call(Result (*function)(Parameters...)) {
    return [function](Arguments& arguments) {
        // Braces fix the order in which the bytes are read.
        const std::tuple<std::decay_t<Parameters>...> values{arguments.make<std::decay_t<Parameters>>()...};
        return main_result(std::apply(function, values));
    };
}

template <class... Functions>
Calls calls(Functions*... functions) {
    return {call(functions)...};
}

/// Picks one function of an overloaded name.
template <class Function>
Function* as(Function* function) {
    return function;
}

Tensor pool_and_unpool(X x, const PoolOptions& options, const Ints& size, bool sized, IndexNumbering numbering) {
    const auto [values, indices] = max_pool_with_indices(x, options, numbering);
    return max_unpool(values, indices, options, sized ? size : Ints(), numbering);
}

Tensor convert(X x, DType dtype, Layout layout) { return x.to(dtype).to(layout); }
Tensor overwrite(X x, X source, Number value) { return x.detach().clone().fill(value).copy_from(source.detach()); }
Tensor allocate(const Shape& shape, DType dtype, Layout layout) { return zeros_like(empty(shape, dtype, layout)); }

/// Each family is equally likely, so those with the most options are listed by themselves.
const std::vector<Calls>& families() {
    using Reduce = Tensor(X, const Ints&, bool);
    using WithNumber = Tensor(X, Number);
    using Join = Tensor(const Tensors&, Int);
    using Bound = std::optional<Number>;
    using Axis = std::optional<Int>;
    using Binary = Tensor(X, X);
    static const std::vector<Calls> table{
        calls(resize),
        calls(tilegrad::interpolate, paddle::interpolate),
        calls(max_pool, avg_pool, lp_pool, max_pool_with_indices),
        calls(adaptive_avg_pool, adaptive_max_pool, adaptive_max_pool_with_indices, global_avg_pool,
              global_max_pool, global_lp_pool, max_unpool, pool_and_unpool),
        calls(conv, conv_transpose),
        calls(depth_to_space, space_to_depth, pixel_shuffle, pixel_unshuffle, to_blocked, from_blocked, pad),
        calls(reshape, flatten, squeeze, unsqueeze, permute, transpose, slice, select, broadcast_to, convert),
        calls(as<Join>(concat), as<Join>(stack), unbind, as<Tensors(X, Int, Int)>(split),
              as<Tensors(X, const Ints&, Int)>(split), chunk, flip, roll, tile,
              as<Tensor(X, Int, Int)>(repeat_interleave), tril, triu),
        calls(gather, scatter, scatter_add, index_select, embedding, one_hot, multinomial),
        calls(as<Reduce>(sum), as<Reduce>(mean), sum_to, amax, amin, any, all, var, stddev,
              as<Tensor(X, double, const Ints&, bool)>(norm), prod, cumsum, sort, topk,
              as<ValuesAndIndices(X, Int, bool)>(max), as<Tensor(X, Int, bool)>(argmin), softmax, log_softmax,
              logsumexp),
        calls(batch_norm, layer_norm, rms_norm, group_norm, instance_norm,
              as<Tensor(X, double, Int, double)>(normalize), cosine_similarity),
        calls(matmul, linear, scaled_dot_product_attention, dropout, channel_dropout, drop_path),
        calls(cross_entropy, nll_loss, binary_cross_entropy, binary_cross_entropy_with_logits, mse_loss, huber_loss,
              smooth_l1_loss, kl_div),
        calls(leaky_relu, prelu, elu, softplus, glu, hardtanh, as<Tensor(X, Bound, Bound)>(clamp), masked_fill,
              as<Tensor(X, X, X)>(where), as<Binary>(operator+), as<WithNumber>(operator*),
              as<WithNumber>(operator<), as<Binary>(pow), as<WithNumber>(pow), as<Binary>(floor_divide),
              as<WithNumber>(remainder), as<WithNumber>(fmod)),
        calls(allocate, full, as<Tensor(Int, DType)>(arange), linspace, eye, randn,
              as<Tensor(const Shape&, DType)>(rand), randint, randperm, overwrite),
        calls(index_add, index_copy, index_put, scatter_reduce, masked_select, nonzero, bincount, searchsorted,
              unique, as<Tensor(X, X, Axis, Axis)>(repeat_interleave), cumprod, logcumsumexp,
              as<Tensor(X, double, Axis, bool, QuantileInterpolation)>(quantile),
              as<ValuesAndIndices(X, Int, bool)>(median)),
        calls(diag, diag_embed, diagonal, movedim, outer, cdist, fold, as<Tensor(X, const UnfoldOptions&)>(unfold),
              as<Tensor(X, Int, Int, Int)>(unfold), as<Tensor(Number, Number, DType)>(arange)),
        calls(grid_sample, affine_grid, as<Tensor(X, X, const Ints&, const RoiAlignOptions&)>(roi_align), box_iou,
              batched_nms, ctc_loss, rotary_embedding),
        calls(linalg::cholesky, linalg::solve, linalg::solve_triangular, linalg::slogdet, linalg::qr, linalg::eigh,
              linalg::svd, fft::rfft, fft::irfft, fft::rfft2, fft::irfft2, fft::stft, fft::istft),
    };
    return table;
}

/// The result, and after `order` passes the sum of the squares of its gradients, which has gradients itself.
Tensor differentiated(const Call& function, Arguments& arguments, std::size_t order) {
    if (order == 0) return function(arguments);
    Tape tape;
    Tensor y = differentiated(function, arguments, order - 1);
    if (!is_small(y) || !tape.recorded(y)) return y;
    Tensor total = zeros({});
    for (const Tensor& gradient : tape.gradient(y, arguments.leaves(), ones_like(y))) {
        total = total + sum(square(gradient));
    }
    return total;
}

}  // namespace

void try_input(std::string_view bytes) {
    static const Device isolated(
        {.tiles = 3, .tile_memory = std::size_t{64} * 1024, .workers = 1, .isolated = true});
    Choices choices(bytes);
    const Calls& family = families()[choices.below(families().size())];
    const Call function = choices.among(family);
    const DeviceScope device(choices.one_in(4) ? isolated : current_device());
    const std::size_t order = choices.among(std::array{1, 1, 0, 2});
    choices.choose_odds();
    computes([&] {
        Arguments arguments(choices);
        const Tensor y = differentiated(function, arguments, order);
        if (is_small(y)) static_cast<void>(y.to_vector<double>());
    });
}

std::vector<std::string> seeds() {
    std::vector<std::string> all;
    for (std::size_t family = 0; family < families().size(); ++family) {
        for (std::size_t member = 0; member < 32; ++member) {
            all.push_back(std::string{static_cast<char>(family), static_cast<char>(member)} +
                          noise(all.size(), 80));
        }
    }
    return all;
}

}  // namespace tilegrad::fuzzing
