#include "tilegrad/framework/state.hpp"

#include <unordered_set>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad {

std::string to_string(const StateMismatch& mismatch) {
    std::string text;
    const auto list = [&](std::string_view kind, const std::vector<std::string>& keys) {
        for (const std::string& key : keys) text += fmt::format("{}  {}: {}", text.empty() ? "" : "\n", kind, key);
    };
    list("missing", mismatch.missing);
    list("extra", mismatch.extra);
    list("misshapen", mismatch.misshapen);
    return text;
}

namespace detail {

StateMismatch compare_states(const NamedTensors& own, const NamedTensors& saved) {
    StateMismatch mismatch;
    for (const auto& [key, tensor] : own) {
        const auto found = saved.find(key);
        if (found == saved.end() || !found->second.defined()) {
            mismatch.missing.push_back(key);
        } else if (found->second.shape() != tensor.shape()) {
            mismatch.misshapen.push_back(
                fmt::format("{} is {}, expected {}", key, shown(found->second.shape()), shown(tensor.shape())));
        }
    }
    for (const auto& [key, tensor] : saved) {
        if (!own.contains(key)) mismatch.extra.push_back(key);
    }
    return mismatch;
}

void require_fit(std::string_view subject, const StateMismatch& mismatch) {
    require(mismatch.empty(), subject, "the saved state does not fit, so nothing was loaded:\n{}", mismatch);
}

void copy_state(const NamedTensors& own, const NamedTensors& saved) {
    // Null stands for all borrowed memory, where two storages can overlap.
    const auto memory_of = [](const Tensor& x) { return x.body().storage->borrowed ? nullptr : x.body().storage; };
    std::unordered_set<const Storage*> written;
    for (const auto& [key, target] : own) written.insert(memory_of(target));
    std::vector<std::pair<const Tensor*, Tensor>> copies;
    for (const auto& [key, target] : own) {
        const auto found = saved.find(key);
        if (found == saved.end() || !found->second.defined()) continue;
        Tensor source = found->second.detach();
        // A source that is also a target could be overwritten before its turn.
        if (written.contains(memory_of(source))) {
            source = new_tensor_like(source, source.dtype());
            copy("copy", found->second, source);
        }
        copies.emplace_back(&target, std::move(source));
    }
    for (const auto& [target, source] : copies) target->copy_from(source);
}

}  // namespace detail
}  // namespace tilegrad
