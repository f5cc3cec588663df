#include "support/testing.hpp"

#include <bit>
#include <cmath>
#include <cstdlib>

#include "tilegrad/framework/format.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::testing {
namespace {

template <class Matches>
Verdict compare(const Tensor& actual, const Tensor& expected, const Matches& matches) {
    if (actual.shape() != expected.shape()) {
        return {fmt::format("shape {}, expected {}", to_string(actual.shape()), to_string(expected.shape()))};
    }
    const auto got = actual.to_vector<double>();
    const auto wanted = expected.to_vector<double>();
    for (std::size_t i = 0; i < got.size(); ++i) {
        if (!matches(got[i], wanted[i]) && !(std::isnan(got[i]) && std::isnan(wanted[i]))) {
            return {fmt::format("element {} of {} is {}, expected {}", i, to_string(actual.shape()), got[i],
                                wanted[i])};
        }
    }
    return {};
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Verdict& verdict) {
    return out << (verdict ? "true" : verdict.failure);
}

Verdict close(const Tensor& actual, const Tensor& expected, double tolerance) {
    return compare(actual, expected, [=](double got, double wanted) {
        return std::isinf(wanted) ? got == wanted : std::abs(got - wanted) <= tolerance * (1 + std::abs(wanted));
    });
}

Verdict has_values(const Tensor& actual, const std::vector<double>& expected, double tolerance) {
    if (actual.numel() != std::ssize(expected)) {
        return {fmt::format("shape {}, expected {} elements", to_string(actual.shape()), expected.size())};
    }
    return close(actual, from_vector(expected, actual.shape()), tolerance);
}

Verdict same_bits(const Tensor& actual, const Tensor& expected) {
    if (actual.dtype() != expected.dtype()) {
        return {fmt::format("dtype {}, expected {}", to_string(actual.dtype()), to_string(expected.dtype()))};
    }
    if (actual.dtype() == DType::Int64 && actual.to_vector<std::int64_t>() != expected.to_vector<std::int64_t>()) {
        return {"the integers differ"};
    }
    return compare(actual, expected, [](double got, double wanted) {
        return std::bit_cast<std::uint64_t>(got) == std::bit_cast<std::uint64_t>(wanted);
    });
}

Verdict fails_with(const std::function<void()>& action, const std::vector<std::string>& parts) {
    try {
        action();
    } catch (const Error& error) {
        const std::string message = error.what();
        for (const std::string& part : parts) {
            if (message.find(part) == std::string::npos) return {fmt::format("no '{}' in '{}'", part, message)};
        }
        return {};
    }
    return {"no error"};
}

Tensor floats(const std::vector<float>& values, const Shape& shape) { return from_vector(values, shape); }

Tensor strided_copy(const Tensor& x) {
    Shape wider = x.shape();
    for (auto& length : wider) ++length;
    wider.push_back(2);
    const Tensor room = full(wider, 77, x.dtype());
    const Ints strides(room.strides().begin(), room.strides().end() - 1);
    Tensor view = detail::strided_view(room, x.shape(), strides, 1);
    view.copy_from(x.detach());
    return view;
}

TemporaryFolder::TemporaryFolder() {
    std::string name = std::filesystem::temp_directory_path() / "tilegrad-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw Error("cannot make the folder " + name);
    path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

}  // namespace tilegrad::testing
