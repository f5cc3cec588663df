// What every test includes: Catch2, and checks on tensors that explain themselves when they fail.
#pragma once

#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/device/device.hpp"
#include "tilegrad/framework/random.hpp"

namespace tilegrad::testing {

/// A yes or no for CHECK, with the reason for a no.
struct Verdict {
    std::string failure;

    explicit operator bool() const { return failure.empty(); }
};
std::ostream& operator<<(std::ostream& out, const Verdict& verdict);

/// Equal shapes, and |actual - expected| <= tolerance * (1 + |expected|) everywhere. NaN matches only NaN.
Verdict close(const Tensor& actual, const Tensor& expected, double tolerance = 1e-6);
/// As `close`, for expected values in row-major order.
Verdict has_values(const Tensor& actual, const std::vector<double>& expected, double tolerance = 0);
/// Equal shapes, dtypes and bits, in any layout.
Verdict same_bits(const Tensor& actual, const Tensor& expected);

/// `action` throws a tilegrad::Error whose message holds each of `parts`.
Verdict fails_with(const std::function<void()>& action, const std::vector<std::string>& parts);

/// A float32 tensor with these values.
Tensor floats(const std::vector<float>& values, const Shape& shape);
/// The values of `x` in a view with gaps along every axis.
Tensor strided_copy(const Tensor& x);

/// An empty folder that is removed with this object.
class TemporaryFolder {
public:
    TemporaryFolder();
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder();

    const std::filesystem::path& path() const { return path_; }
    std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

private:
    std::filesystem::path path_;
};

}  // namespace tilegrad::testing

/// Checks that `expression` throws a tilegrad::Error whose message holds each of the other arguments.
#define CHECK_FAILS(expression, ...) \
    CHECK(::tilegrad::testing::fails_with([&] { static_cast<void>(expression); }, {__VA_ARGS__}))
