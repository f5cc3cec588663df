#include "tilegrad/autograd/registry.hpp"

#include <algorithm>
#include <mutex>

#include "tilegrad/framework/fail.hpp"

namespace tilegrad {
namespace {

std::mutex registry_mutex;

detail::OpList& registry() {
    static detail::OpList list = detail::builtin_ops();
    return list;
}

}  // namespace

std::vector<RegisteredOp> registered_ops() {
    const std::lock_guard lock(registry_mutex);
    std::ranges::sort(registry(), {}, &RegisteredOp::name);
    return registry();
}

void register_op(RegisteredOp op) {
    detail::require(op.samples != nullptr, "register_op",
                    "'{}' has no samples; expected a function that gives some", op.name);
    const std::lock_guard lock(registry_mutex);
    detail::require(std::ranges::find(registry(), op.name, &RegisteredOp::name) == registry().end(), "register_op",
                    "an op named '{}' is registered already; expected a new name", op.name);
    registry().push_back(std::move(op));
}

}  // namespace tilegrad
