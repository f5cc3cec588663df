// Each way of multiplying matrices against a sum of products.
#include "tilegrad/backends/cpu/matmul/gemm.hpp"

#include <limits>

#include "support/calls.hpp"
#include "support/testing.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
using Method = detail::Gemm::Method;

namespace {

Tensor matrix(std::int64_t rows, std::int64_t columns, bool is_transposed, DType dtype) {
    return is_transposed ? transpose(randn({columns, rows}, dtype)) : randn({rows, columns}, dtype);
}

Tensor by_definition(const Tensor& a, const Tensor& b) {
    const auto left = a.to_vector<double>();
    const auto right = transpose(b).to_vector<double>();
    const std::int64_t depth = a.size(1);
    std::vector<double> sums;
    for (const double* row = left.data(); row != left.data() + left.size(); row += depth) {
        for (const double* column = right.data(); column != right.data() + right.size(); column += depth) {
            double sum = 0;
            for (std::int64_t k = 0; k < depth; ++k) sum += row[k] * column[k];
            sums.push_back(sum);
        }
    }
    return from_vector(sums, {a.size(0), b.size(1)});
}

Method method_for(const Tensor& a, const Tensor& b) {
    const auto plane = [](const Tensor& x) {
        return detail::Plane{nullptr, x.dtype(), x.strides()[0], x.strides()[1]};
    };
    const detail::Plane c{nullptr, detail::compute_dtype(a.dtype()), b.size(1), 1};
    return detail::Gemm({a.size(0), b.size(1), a.size(1), plane(a), plane(b), c}, {}, 1 << 17).method();
}

void check_product(const Tensor& a, const Tensor& b, Method method) {
    CAPTURE(a.shape(), a.strides(), a.dtype(), b.shape(), b.strides(), b.dtype());
    CHECK(method_for(a, b) == method);
    const Tensor bias = randn({b.size(1)}, detail::compute_dtype(a.dtype()));
    const auto on = [&](const DeviceOptions& options) {
        const DeviceScope scope{Device(options)};
        return linear(a, transpose(b), bias);
    };
    const Tensor expected = (by_definition(a, b) + bias) / a.size(1);
    const double tolerance = a.dtype() == DType::Float64 ? 1e-15 : 3e-7;
    const Tensor alone = on({.tile_memory = 1 << 17, .workers = 1});
    CHECK(close(alone / a.size(1), expected, tolerance));
    CHECK(same_bits(on({.tile_memory = 1 << 17, .workers = 5}), alone));
    CHECK(close(on({.tile_memory = 1 << 16, .isolated = true}) / a.size(1), expected, tolerance));
}

}  // namespace

TEST_CASE("packed products follow the definition in each transposition, with ragged edges") {
    const bool turns_a = GENERATE(false, true);
    const bool turns_b = GENERATE(false, true);
    for (const DType dtype : {DType::Float32, DType::Float64}) {
        check_product(matrix(59, 401, turns_a, dtype), matrix(401, 71, turns_b, dtype), Method::Packed);
        check_product(matrix(31, 150, turns_a, dtype), matrix(150, 530, turns_b, dtype), Method::Packed);
    }
    check_product(matrix(53, 37, turns_a, DType::Float16), matrix(37, 70, turns_b, DType::BFloat16),
                  Method::Packed);
    check_product(matrix(5, 300, turns_a, DType::Float32), matrix(300, 200, false, DType::Float32), Method::Panels);
}

TEST_CASE("products with gaps in both operands, or with long sums, follow the definition") {
    check_product(strided_copy(randn({50, 300})), strided_copy(randn({300, 80})), Method::Packed);
    check_product(randn({25, 4200}), randn({4200, 65}), Method::Packed);
}

TEST_CASE("few rows or columns are dot products") {
    const std::int64_t few = GENERATE(1, 3);
    for (const DType dtype : {DType::Float32, DType::Float64, DType::Float16, DType::BFloat16}) {
        check_product(matrix(few, 333, true, dtype), matrix(333, 203, true, dtype), Method::FewRows);
        check_product(matrix(203, 333, false, dtype), matrix(333, few, false, dtype), Method::FewColumns);
    }
}

TEST_CASE("a 16-bit weight is never widened whole") {
    const DeviceScope scope(Device({.tile_memory = 1 << 17, .workers = 1}));
    const Tensor weight = ones({1000, 1000}, DType::BFloat16);
    const Tensor x = ones({GENERATE(1, 10), 1000}, DType::BFloat16).set_requires_grad();
    const std::size_t before = memory_stats().live_bytes;
    reset_peak_memory();
    Tape tape;
    tape.backward(sum(linear(x, weight)));
    CHECK(memory_stats().peak_bytes - before < 500'000);
    CHECK(same_bits(x.grad(), full(x.shape(), 1000, DType::BFloat16)));
}

TEST_CASE("strong zeros hold in packed products") {
    const Tensor a = randn({60, 200});
    const Tensor b = randn({200, 100}, GENERATE(DType::Float32, DType::BFloat16));
    select(a, 1, 7).fill(0);
    const Tensor expected = matmul(a, b);
    b[7].fill(std::numeric_limits<double>::infinity());
    CHECK(method_for(a, b) == Method::Packed);
    CHECK(same_bits(detail::matrix_product(a, b, {.first = true}), expected));
    CHECK(all(isnan(matmul(a, b))).item<bool>());
}

TEST_CASE("a thin product has the same bits whether or not it is planned") {
    const Tensor x = randn({1, 4096});
    const Tensor weight = randn({GENERATE(4, 16, 40), 4096});
    const Tensor at_once = linear(x, weight);
    CHECK(submitted<detail::primitive::Matmul>([&] { CHECK(same_bits(linear(x, weight), at_once)); }).size() == 1);
}

TEST_CASE("sliding windows over one signal multiply on isolated tiles") {
    const Tensor windows = detail::strided_view(randn({200}), {64, 64}, {1, 1});
    check_product(randn({1, 64}), windows, Method::Panels);
    check_product(windows, randn({64, 1}), Method::FewColumns);
}
