#include "tilegrad/nn/containers.hpp"

#include <fmt/ranges.h>

#include "tilegrad/framework/fail.hpp"

namespace tilegrad {

std::size_t detail::checked_child_index(std::int64_t index, std::size_t count) {
    const auto length = static_cast<std::int64_t>(count);
    require(index >= -length && index < length, "ModuleList", "there is no child {} among {}", index, count);
    return index < 0 ? index + length : index;
}

void detail::fail_on_child_key(const std::string& key, const std::vector<std::string>& keys) {
    fail("ModuleDict", "there is no child '{}'; its keys are: {}", key, fmt::join(keys, ", "));
}

Tensor nn::Sequential::forward(Tensor x) {
    for (Module& layer : *this) x = layer(std::move(x));
    return x;
}

}  // namespace tilegrad
