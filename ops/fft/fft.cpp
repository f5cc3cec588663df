#include "tilegrad/ops/fft/fft.hpp"

#include <cmath>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/fft/transform.hpp"

namespace tilegrad::detail {
namespace {

using TransformKind = RowTransform::Kind;

/// Along the last axis that is not the complex one. It is linear, and its transpose is a transform too.
struct Fourier {
    static constexpr std::string_view name = "rfft";
    static constexpr Saves saves = save::nothing;
    RowTransform transform;

    Tensor forward(const Tensor& x) const {
        const bool from_real = transform.kind == TransformKind::FromReal;
        Shape shape(x.shape().begin(), x.shape().end() - (from_real ? 1 : 2));
        const std::int64_t rows = element_count(name, shape);
        shape.push_back(from_real ? transform.length / 2 + 1 : transform.length);
        if (transform.kind != TransformKind::ToReal) shape.push_back(2);
        Tensor y = new_tensor(name, shape, x.dtype());
        if (rows > 0) transform_rows(name, transform, x.contiguous().reshape({rows, -1}), y.reshape({rows, -1}));
        return y;
    }
    void backward(BackwardStep& step) const {
        using enum RowTransform::Kind;
        RowTransform back = transform;
        constexpr TransformKind transposes[] = {ToReal, FromReal, Inverse, Forward};
        back.kind = transposes[static_cast<int>(transform.kind)];
        back.pair_scale *= transform.kind == FromReal ? 0.5 : 2;
        step.give(0, run_op(Fourier{back}, step.dy()));
    }
    Attributes attributes() const {
        return {{"kind", static_cast<std::int64_t>(transform.kind)},
                {"length", transform.length},
                {"scale", transform.scale},
                {"pair_scale", transform.pair_scale}};
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return fft::rfft(x[0], 7, 1); }, {sample_values({2, 5, 3})}},
                {[](const Tensors& x) { return fft::rfft2(x[0]); }, {sample_values({2, 3, 4})}}};
    }
};

struct InverseFourierSamples {
    static constexpr std::string_view name = "irfft";
    static Samples samples() {
        return {{[](const Tensors& x) { return fft::irfft(x[0], 5); }, {sample_values({3, 3, 2})}},
                {[](const Tensors& x) { return fft::irfft2(x[0]); }, {sample_values({2, 3, 3, 2})}}};
    }
};

/// One transform along `axis`, in float32 or float64.
Tensor transform_along(std::string_view op, TransformKind kind, const Tensor& x, std::optional<std::int64_t> n,
                       std::int64_t axis, fft::Norm norm) {
    const bool takes_complex = kind != TransformKind::FromReal;
    const bool gives_complex = kind != TransformKind::ToReal;
    require(!takes_complex || (x.rank() >= 2 && x.size(-1) == 2), op,
            "the input has shape {}; expected a last axis of 2, for the real and imaginary parts", x.shape());
    const int along = checked_axis(op, axis, x.rank() - (takes_complex ? 1 : 0));
    const std::int64_t length = n.value_or(gives_complex ? x.size(along) : 2 * (x.size(along) - 1));
    require(length >= 1 && length <= 1 << 28, op, "the transform has {} points; expected 1 to 2^28", length);
    const std::int64_t missing = (gives_complex ? length : length / 2 + 1) - x.size(along);
    Tensor lines = widened(x).movedim(along, takes_complex ? -2 : -1);
    if (missing != 0) lines = lines.pad(takes_complex ? Ints{0, 0, 0, missing} : Ints{0, missing});
    const bool is_inverse = kind == TransformKind::ToReal || kind == TransformKind::Inverse;
    const double power = norm == fft::Norm::Ortho ? -0.5 : (is_inverse == (norm == fft::Norm::Backward) ? -1 : 0);
    return run_op(Fourier{{kind, length, std::pow(length, power)}}, lines).movedim(gives_complex ? -2 : -1, along);
}

/// The lengths of a transform over two axes of a real tensor of `rank`.
std::array<std::optional<std::int64_t>, 2> lengths_of_two(std::string_view op, const Ints& size, const Ints& axes,
                                                          int rank) {
    require(checked_axes(op, axes, rank).size() == 2 && (size.empty() || size.size() == 2), op,
            "got the size {} and the axes {}; expected two of each", size, axes);
    if (size.empty()) return {};
    return {size[0], size[1]};
}

}  // namespace

TILEGRAD_REGISTER_OPS(fft, Fourier, InverseFourierSamples);

}  // namespace tilegrad::detail

namespace tilegrad::fft {

using detail::floating_dtype;
using detail::transform_along;
using detail::TransformKind;

Tensor rfft(const Tensor& x, std::optional<std::int64_t> n, std::int64_t axis, Norm norm) {
    return transform_along("rfft", TransformKind::FromReal, x, n, axis, norm).to(floating_dtype(x.dtype()));
}

Tensor irfft(const Tensor& x, std::optional<std::int64_t> n, std::int64_t axis, Norm norm) {
    return transform_along("irfft", TransformKind::ToReal, x, n, axis, norm).to(floating_dtype(x.dtype()));
}

Tensor rfft2(const Tensor& x, const Ints& size, const Ints& axes, Norm norm) {
    const auto [rows, columns] = detail::lengths_of_two("rfft2", size, axes, x.rank());
    const Tensor half = transform_along("rfft2", TransformKind::FromReal, x, columns, axes[1], norm);
    return transform_along("rfft2", TransformKind::Forward, half, rows, axes[0], norm)
        .to(floating_dtype(x.dtype()));
}

Tensor irfft2(const Tensor& x, const Ints& size, const Ints& axes, Norm norm) {
    const auto [rows, columns] = detail::lengths_of_two("irfft2", size, axes, std::max(x.rank() - 1, 0));
    const Tensor half = transform_along("irfft2", TransformKind::Inverse, x, rows, axes[0], norm);
    return transform_along("irfft2", TransformKind::ToReal, half, columns, axes[1], norm)
        .to(floating_dtype(x.dtype()));
}

}  // namespace tilegrad::fft
