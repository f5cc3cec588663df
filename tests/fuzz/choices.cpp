#include "fuzz/choices.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::fuzzing {
namespace {

using Integer = std::numeric_limits<std::int64_t>;
using Real = std::numeric_limits<double>;

constexpr std::int64_t two_to(unsigned power) { return std::int64_t{1} << power; }

// clang-format off
constexpr std::int64_t plain_integers[] = {1, 2, 0, 3, 1, 2, 0, -1, 1, 2, 4, -2};
constexpr std::int64_t odd_integers[] = {
    5, 7, 8, 9, 16, 17, 65, 256, -3, -5, -100, two_to(16), two_to(22), two_to(30), two_to(31) - 1, two_to(31),
    two_to(32), two_to(32) + 1, two_to(40), two_to(48), two_to(62), Integer::max() - 1, Integer::max(),
    -two_to(31), -two_to(48), -two_to(62), Integer::min() + 1, Integer::min()};
constexpr double plain_reals[] = {1, 2, 0.5, 0, 1.5, 0.25, 0.7, 3, -1};
constexpr double odd_reals[] = {
    -0.0, -0.75, 0.999999, 1e-5, 1e-30, Real::denorm_min(), 100, 1e5, 0x1p31, 0x1p47, 0x1p63, -0x1p63, 1e30, 1e300,
    Real::max(), Real::lowest(), Real::infinity(), -Real::infinity(), Real::quiet_NaN()};
// clang-format on
constexpr std::int64_t lengths[] = {2, 1, 3, 4, 2, 1, 3, 4, 1, 2, 5, 6, 8, 9, 17, 0};
constexpr std::size_t ranks[] = {4, 3, 2, 1, 4, 5, 0, 4, 3, 2, 4, 7};
constexpr std::int64_t most_elements = 2048;

/// `count` values that repeat a few that were chosen.
template <class Choose>
auto repeated(std::size_t chosen, std::int64_t count, const Choose& choose) {
    std::vector<decltype(choose())> values(static_cast<std::size_t>(count));
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = i < chosen ? choose() : values[i - chosen];
    return values;
}

}  // namespace

template <class T>
T Choices::raw() {
    T value{};
    unread_.remove_prefix(unread_.copy(reinterpret_cast<char*>(&value), sizeof value));
    return value;
}

std::size_t Choices::below(std::size_t bound) { return raw<std::uint8_t>() % bound; }

void Choices::choose_odds() {
    odd_numbers_ = among(std::array{32, 8, 96, 160});
    empty_once_in_ = one_in(4) ? 2 : 32;
}

std::int64_t Choices::integer() {
    const std::size_t choice = below(256);
    if (choice == 255) return raw<std::int64_t>();
    if (choice + odd_numbers_ < 256) return plain_integers[choice % std::size(plain_integers)];
    // A huge kernel gets past the checks only with a padding or a stride to match.
    if (one_in(2)) return among(std::array{last_odd_, last_odd_ / 2, last_odd_ / 2 + 1, last_odd_ ^ 1});
    return last_odd_ = among(odd_integers);
}

double Choices::real() {
    const std::size_t choice = below(256);
    if (choice == 255) return raw<double>();
    return choice + odd_numbers_ < 256 ? plain_reals[choice % std::size(plain_reals)] : among(odd_reals);
}

DType Choices::dtype() {
    using enum DType;
    return among(std::array{Float32, Int64, Float32, Float64, Float32, Int64, Float32, UInt8, Float32, Float16,
                            Float32, BFloat16, Float32, Int32, Int8, Bool});
}

std::size_t Choices::list_length() {
    const std::size_t rank = shapes_.empty() ? 4 : shapes_.front().size();
    const std::size_t spatial = std::max<std::size_t>(rank, 2) - 2;
    const std::size_t any = below(10);
    return among(std::array<std::size_t, 8>{1, spatial, rank, 1, spatial, 2 * spatial, 2 * rank, any});
}

Ints Choices::integers() {
    Ints values(list_length());
    for (std::int64_t& value : values) value = integer();
    return values;
}

Reals Choices::reals() {
    Reals values(list_length());
    for (double& value : values) value = real();
    return values;
}

Shape Choices::fresh_shape() {
    Shape shape(among(ranks));
    for (std::int64_t& length : shape) length = among(lengths);
    return shape;
}

Shape Choices::related_shape() {
    Shape shape = among(shapes_);
    if (shape.empty()) return shape;
    switch (below(8)) {
        case 0: return shape;
        case 1: return {shape[std::min<std::size_t>(1, shape.size() - 1)]};
        case 2: return {shape.begin() + below(shape.size() + 1), shape.end()};
        case 3: shape.erase(shape.begin() + below(shape.size())); return shape;
        case 4: return {static_cast<std::int64_t>(list_length())};
        case 5: return {among(shape)};
        default: break;
    }
    for (std::int64_t& length : shape) {
        if (one_in(2)) length = among(lengths);
    }
    return shape;
}

Tensor Choices::tensor() {
    Shape shape = shapes_.empty() || one_in(8) ? fresh_shape() : related_shape();
    // An empty tensor can have axes of any length.
    if (!shape.empty() && one_in(empty_once_in_)) {
        shape[below(shape.size())] = among(std::array{two_to(1), two_to(20), two_to(30), two_to(36)});
        shape[below(shape.size())] = 0;
    }
    const auto size = [&] {
        double product = 1;
        for (const std::int64_t length : shape) product *= static_cast<double>(length);
        return product;
    };
    while (size() > most_elements) *std::ranges::max_element(shape) = 1;
    shapes_.push_back(shape);

    Tensor x = tensor(shape, dtype());
    if (x.rank() < 2 || x.numel() == 0) return x;
    switch (below(8)) {
        case 5: return transpose(transpose(x).contiguous());
        case 6: return broadcast_to(slice(x, -1, 0, 1), shape);
        case 7: return x.to(Layout::ChannelsLast);
        default: return x;
    }
}

Tensor Choices::tensor(const Shape& shape, DType dtype) {
    const std::int64_t count = detail::element_count("tensor", shape);
    const std::size_t chosen = shape.size() == 1 ? 10 : 1 + below(3);
    if (is_floating(dtype)) return from_vector(repeated(chosen, count, [&] { return real(); }), shape).to(dtype);
    return from_vector(repeated(chosen, count, [&] { return integer(); }), shape).to(dtype);
}

}  // namespace tilegrad::fuzzing
