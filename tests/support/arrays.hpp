// Naive references are xtensor expressions on float64 arrays, wherever that is shorter than a loop.
#pragma once

#include "tilegrad/xtensor.hpp"

namespace tilegrad::testing {

using Array = xt::xarray<double>;

/// A row-major copy of the values of `x`.
inline Array array_of(const Tensor& x) {
    return xt::adapt(x.to_vector<double>(), std::vector<std::size_t>(x.shape().begin(), x.shape().end()));
}

}  // namespace tilegrad::testing
