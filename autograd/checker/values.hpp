// The checker does its arithmetic on plain vectors, so that it does not rest on the ops that it judges.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "tilegrad/framework/float_format.hpp"
#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail::checker {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The elements of a tensor, row-major.
using Values = std::vector<double>;

/// The checker's own random numbers, which leave the thread's alone.
class Generator {
public:
    explicit Generator(std::uint64_t seed);

    /// An integer in [0, count).
    std::int64_t below(std::int64_t count);
    /// A number of either sign with a size in [0.5, 1) and `bits` significant bits. None is near zero, so that
    /// every element has a say in a weighted sum.
    double weight(int bits = 53);
    /// `count` weights.
    Values weights(std::int64_t count, int bits = 53);

private:
    std::uint64_t next();

    std::uint64_t key_;
    std::uint64_t drawn_ = 0;
};

/// The largest finite magnitude, or 0.
double largest(const Values& values);
/// The root of the mean square of the finite values.
double root_mean_square(const Values& values);
/// The median of the finite magnitudes that are not zero, or 1 if there are none.
double typical(const Values& values);

/// The position in `shape` of the element that is `flat` in row-major order.
Ints unravel(std::int64_t flat, const Shape& shape);
/// `index` in brackets, as in "[2, 0]".
std::string bracketed(const Ints& index);

/// A new tensor that holds `values` in `dtype`, with the shape of `model` and, where they allow it, its strides.
Tensor tensor_like(const Tensor& model, DType dtype, const double* values);
/// A copy of `x` that is made without a launch.
Tensor plain_copy(const Tensor& x);
/// `values` as `dtype` holds them.
Values rounded(const Values& values, DType dtype);

}  // namespace tilegrad::detail::checker
