#include "tilegrad/ops/fft/transform.hpp"

#include <algorithm>
#include <bit>
#include <complex>
#include <unsupported/Eigen/FFT>

#include "tilegrad/framework/device/launch.hpp"

namespace tilegrad::detail {
namespace {

template <class T>
void transform_block(const Block& block, const RowTransform& transform) {
    using Kind = RowTransform::Kind;
    using Complex = std::complex<double>;
    const std::int64_t n = transform.length;
    auto* const source = reinterpret_cast<double*>(block.scratch);
    double* const target = source + 2 * n;
    const auto complex = [](double* values) { return reinterpret_cast<Complex*>(values); };
    const auto scale_pairs = [&](double* half) {
        for (std::int64_t i = 2; i < n + n % 2; ++i) half[i] *= transform.pair_scale;
    };
    Eigen::FFT<double> plans(
        {}, static_cast<Eigen::FFT<double>::Flag>(Eigen::FFT<double>::Unscaled | Eigen::FFT<double>::HalfSpectrum));
    for (std::int64_t row = block.ranges[0].begin; row < block.ranges[0].end; ++row) {
        std::copy_n(&block.views[0].at<T>(row, 0), block.views[0].shape[1], source);
        if (n == 1) {  // Eigen cannot plan that.
            target[0] = source[0];
            target[1] = transform.kind == Kind::FromReal ? 0 : source[1];
        } else if (transform.kind == Kind::FromReal) {
            plans.fwd(complex(target), source, n);
            scale_pairs(target);
        } else if (transform.kind == Kind::ToReal) {
            // No real signal has these imaginary parts.
            source[1] = source[n % 2 == 0 ? n + 1 : 1] = 0;
            scale_pairs(source);
            plans.inv(target, complex(source), n);
        } else if (transform.kind == Kind::Forward) {
            plans.fwd(complex(target), complex(source), n);
        } else {
            plans.inv(complex(target), complex(source), n);
        }
        T* const y = &block.views[1].at<T>(row, 0);
        for (std::int64_t i = 0; i < block.views[1].shape[1]; ++i)
            y[i] = static_cast<T>(target[i] * transform.scale);
    }
}

}  // namespace

void transform_rows(std::string_view op, const RowTransform& transform, const Tensor& x, const Tensor& y) {
    const Box whole{Reach::along(0), Reach::all()};
    const auto n = static_cast<std::size_t>(transform.length);
    // A plan costs as much as a dozen rows.
    launch({.name = op,
            .space = {{x.size(0), 64}},
            .operands = {reads(x, whole), writes(y, whole)},
            .cost = 4.0 * n * std::bit_width(n),
            .scratch = [n](const Shape& /*block*/) { return 4 * n * sizeof(double); }},
           [transform](const Block& block) {
               (block.views[0].dtype == DType::Float32 ? transform_block<float>
                                                       : transform_block<double>)(block, transform);
           });
}

}  // namespace tilegrad::detail
