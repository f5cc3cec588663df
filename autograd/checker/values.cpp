#include "tilegrad/autograd/checker/values.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/random_word.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail::checker {
namespace {

constexpr std::string_view reporter = "check_grad";

Strided elements_of(const Tensor& x, bool writes) { return {host_data(x, writes), x.dtype(), x.strides().data()}; }

/// The elements from the first of `x` to its last, or 0 if its strides run backwards or make elements meet.
std::int64_t span_of(const Tensor& x) {
    const Ints order = memory_order(x.shape(), x.strides());
    std::int64_t span = 1;
    for (std::size_t i = order.size(); i-- > 0;) {
        const std::int64_t axis = order[i];
        if (x.shape()[axis] == 1) continue;
        if (x.strides()[axis] < span) return 0;
        span += (x.shape()[axis] - 1) * x.strides()[axis];
    }
    return span;
}

/// Room with the strides of `model`, since a kernel may be wrong for some strides only.
Tensor room_like(const Tensor& model, DType dtype) {
    if (model.is_contiguous()) return new_tensor(reporter, model.shape(), dtype);
    const std::int64_t span = span_of(model);
    if (span <= model.numel() || span > 64 * model.numel()) return new_tensor_like(model, dtype);
    const Tensor room = new_tensor(reporter, {span}, dtype);
    std::memset(host_data(room, true), 0, span * size_of(dtype));
    return strided_view(room, model.shape(), model.strides());
}

}  // namespace

Generator::Generator(std::uint64_t seed) : key_(random_word(seed, std::uint64_t{0xC4EC})) {}

std::uint64_t Generator::next() { return random_word(key_, drawn_++); }

std::int64_t Generator::below(std::int64_t count) {
    return static_cast<std::int64_t>(next() % static_cast<std::uint64_t>(count));
}

double Generator::weight(int bits) {
    const std::uint64_t word = next();
    const std::uint64_t top_bit = std::uint64_t{1} << 63U;
    const double size = static_cast<double>((word | top_bit) >> (64 - bits)) / static_cast<double>(1ULL << bits);
    return (word & top_bit) != 0 ? -size : size;
}

Values Generator::weights(std::int64_t count, int bits) {
    Values result(count);
    for (double& value : result) value = weight(bits);
    return result;
}

double largest(const Values& values) {
    double result = 0;
    for (const double value : values) {
        if (std::abs(value) > result && std::isfinite(value)) result = std::abs(value);
    }
    return result;
}

double root_mean_square(const Values& values) {
    const double scale = largest(values);
    if (scale == 0) return 0;
    double total = 0;
    for (const double value : values) {
        if (std::isfinite(value)) total += (value / scale) * (value / scale);
    }
    return scale * std::sqrt(total / static_cast<double>(values.size()));
}

double typical(const Values& values) {
    Values sizes;
    for (const double value : values) {
        if (value != 0 && std::isfinite(value)) sizes.push_back(std::abs(value));
    }
    if (sizes.empty()) return 1;
    const auto middle = sizes.begin() + std::ssize(sizes) / 2;
    std::nth_element(sizes.begin(), middle, sizes.end());
    return *middle;
}

Ints unravel(std::int64_t flat, const Shape& shape) {
    Ints index(shape.size());
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        index[axis] = flat % shape[axis];
        flat /= shape[axis];
    }
    return index;
}

std::string bracketed(const Ints& index) {
    return fmt::format("[{}]", fmt::join(index.begin(), index.end(), ", "));
}

Tensor tensor_like(const Tensor& model, DType dtype, const double* values) {
    Tensor result = room_like(model, dtype);
    const Ints row_major = dense_strides(model.shape());
    auto* source = reinterpret_cast<std::byte*>(const_cast<double*>(values));
    copy_box(model.shape(), {source, DType::Float64, row_major.data()}, elements_of(result, true));
    return result;
}

Tensor plain_copy(const Tensor& x) {
    Tensor result = room_like(x, x.dtype());
    copy_box(x.shape(), elements_of(x, false), elements_of(result, true));
    return result;
}

Values rounded(const Values& values, DType dtype) {
    if (dtype == DType::Float64) return values;
    const Tensor narrow = new_tensor(reporter, {std::ssize(values)}, dtype);
    row_copy(DType::Float64, dtype)(values.data(), 1, host_data(narrow, true), 1, narrow.numel());
    return narrow.to_vector<double>();
}

}  // namespace tilegrad::detail::checker
