#include "tilegrad/nn/init.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/linalg/linalg.hpp"

namespace tilegrad::nn::init {
namespace {

DType draw_dtype(std::string_view name, const Tensor& target) {
    detail::require_floating(name, "tensor", target);
    return detail::compute_dtype(target.dtype());
}

double fan_of(std::string_view name, const Tensor& weight, Fan fan) {
    detail::require(weight.rank() >= 2, name, "the weight has shape {}, expected (out, in, ...)", weight.shape());
    double count = weight.size(fan == Fan::In ? 1 : 0);
    for (int axis = 2; axis < weight.rank(); ++axis) count *= weight.size(axis);
    return std::max(count, 1.0);
}

double xavier_stddev(std::string_view name, const Tensor& weight, double gain) {
    return gain * std::sqrt(2 / (fan_of(name, weight, Fan::In) + fan_of(name, weight, Fan::Out)));
}

double kaiming_stddev(std::string_view name, const Tensor& weight, double negative_slope, Fan fan) {
    return std::sqrt(2 / ((1 + negative_slope * negative_slope) * fan_of(name, weight, fan)));
}

void uniform_with_stddev(const Tensor& target, double stddev) {
    uniform(target, -std::numbers::sqrt3 * stddev, std::numbers::sqrt3 * stddev);
}

}  // namespace

void uniform(const Tensor& target, double low, double high) {
    detail::require(low <= high && std::isfinite(high - low), "init::uniform",
                    "got the range [{}, {}), expected finite ends in order", low, high);
    target.copy_from(rand(target.shape(), draw_dtype("init::uniform", target)) * (high - low) + low);
}

void normal(const Tensor& target, double mean, double stddev) {
    detail::require(stddev >= 0, "init::normal", "stddev is {}, expected 0 or more", stddev);
    target.copy_from(randn(target.shape(), draw_dtype("init::normal", target)) * stddev + mean);
}

void trunc_normal(const Tensor& target, double mean, double stddev, double low, double high) {
    constexpr std::string_view name = "init::trunc_normal";
    const auto below = [=](double x) { return std::erfc((mean - x) / (stddev * std::numbers::sqrt2)) / 2; };
    const double share = below(high) - below(low);
    detail::require(stddev > 0 && share >= 0.001, name,
                    "[{}, {}] holds under 0.1% of the values with mean {} and stddev {}; widen it", low, high, mean,
                    stddev);
    const DType dtype = draw_dtype(name, target);
    std::vector<double> values;
    while (std::ssize(values) < target.numel()) {
        for (const double draw :
             randn({std::max<std::int64_t>(target.numel() / 8, 1024)}, dtype).to_vector<double>()) {
            const double value = mean + stddev * draw;
            if (value >= low && value <= high) values.push_back(value);
        }
    }
    values.resize(target.numel());
    target.copy_from(from_vector(values, target.shape()));
}

void xavier_uniform(const Tensor& weight, double gain) {
    uniform_with_stddev(weight, xavier_stddev("init::xavier_uniform", weight, gain));
}

void xavier_normal(const Tensor& weight, double gain) {
    normal(weight, 0, xavier_stddev("init::xavier_normal", weight, gain));
}

void kaiming_uniform(const Tensor& weight, double negative_slope, Fan fan) {
    uniform_with_stddev(weight, kaiming_stddev("init::kaiming_uniform", weight, negative_slope, fan));
}

void kaiming_normal(const Tensor& weight, double negative_slope, Fan fan) {
    normal(weight, 0, kaiming_stddev("init::kaiming_normal", weight, negative_slope, fan));
}

void orthogonal(const Tensor& weight, double gain) {
    constexpr std::string_view name = "init::orthogonal";
    detail::require(weight.rank() >= 2, name, "the weight has shape {}, expected (out, in, ...)", weight.shape());
    const Tensor draws = randn(weight.shape(), draw_dtype(name, weight)).flatten(1);
    const bool is_wide = draws.size(0) < draws.size(1);
    const auto [q, r] = linalg::qr(is_wide ? draws.t() : draws);
    // The signs make every orthogonal matrix as likely.
    const Tensor columns = q * r.diagonal().sign() * gain;
    weight.copy_from((is_wide ? columns.t() : columns).reshape(weight.shape()));
}

}  // namespace tilegrad::nn::init
