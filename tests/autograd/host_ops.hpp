// Ops written as plain loops, with rules that a test can make right or wrong.
#pragma once

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/function.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/random.hpp"

namespace tilegrad::testing {

using Doubles = std::vector<double>;
using Scalar = std::function<double(double)>;

inline Doubles doubles(const Tensor& x) { return x.to_vector<double>(); }
inline Tensor like(const Tensor& model, const Doubles& values) {
    return from_vector(values, model.shape()).to(model.dtype());
}

/// `f` of each element, with `slope` as its derivative.
inline Function elementwise(const Scalar& f, const Scalar& slope, const std::string& name = "elementwise") {
    const auto forward = [=](const Tensors& x) {
        Doubles values = doubles(x[0]);
        std::ranges::transform(values, values.begin(), f);
        return like(x[0], values);
    };
    return custom_op(name, forward, [=](const Tensor& dy, const Tensors& x, const Tensor&) {
        Doubles values = doubles(x[0]);
        std::ranges::transform(values, doubles(dy), values.begin(),
                               [&](double v, double d) { return d * slope(v); });
        return Tensors{like(x[0], values)};
    });
}

/// The sine, with `factor` times its derivative as the rule.
inline Function sine(double factor = 1, const std::string& name = "sine") {
    return elementwise([](double x) { return std::sin(x); }, [=](double x) { return factor * std::cos(x); }, name);
}

/// The largest of each `window` neighbours. The gradient goes to the winner, or `shift` places further.
inline Function window_max(std::int64_t window, std::int64_t shift = 0) {
    const auto forward = [=](const Tensors& x) {
        const Doubles values = doubles(x[0]);
        Doubles best;
        for (auto at = values.begin(); at != values.end(); at += window)
            best.push_back(*std::max_element(at, at + window));
        return from_vector(best, {std::ssize(best)}).to(x[0].dtype());
    };
    return custom_op("window_max", forward, [=](const Tensor& dy, const Tensors& x, const Tensor&) {
        const Doubles values = doubles(x[0]);
        Doubles dx(values.size());
        auto at = values.begin();
        for (const double upstream : doubles(dy)) {
            dx[(at - values.begin()) + (std::max_element(at, at + window) - at + shift) % window] = upstream;
            at += window;
        }
        return Tensors{like(x[0], dx)};
    });
}

/// `count` positive values whose logarithms are spread evenly from `low` to `high`.
inline Tensor spread(double low, double high, std::int64_t count, DType dtype = DType::Float64) {
    Doubles values = doubles(rand({count}, DType::Float64));
    for (double& value : values) value = low * std::pow(high / low, value);
    return from_vector(values, {count}).to(dtype);
}

}  // namespace tilegrad::testing
