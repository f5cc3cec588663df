#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tilegrad/autograd/function.hpp"

namespace tilegrad {

/// A call that runs an op. Give floating inputs as float64: checks convert them to the other dtypes.
struct Sample {
    Function function;  ///< Calls the op, with some options.
    Tensors inputs;     ///< What `function` is called on.
};
/// Calls that together reach every path of an op.
using Samples = std::vector<Sample>;

/// An op in the registry.
struct RegisteredOp {
    std::string name;  ///< As in errors and profiles.
    /// Makes its sample calls.
    std::function<Samples()> samples;
};

/// Every op of the library, and those that `register_op` added, sorted by name.
std::vector<RegisteredOp> registered_ops();

/// Adds an op, so that whatever walks the registry checks it too. Its name must be new.
void register_op(RegisteredOp op);

namespace detail {

using OpList = std::vector<RegisteredOp>;

template <class... Ops>
void list_ops(OpList& list) {
    (list.push_back({std::string(Ops::name), &Ops::samples}), ...);
}

/// Calls every TILEGRAD_REGISTER_OPS function. The build writes it, so that a static link drops none.
OpList builtin_ops();

}  // namespace detail
}  // namespace tilegrad

/// Puts the library's op structs into the registry. Use it at the start of a line, in namespace
/// tilegrad::detail, with a `family` that no other file has.
#define TILEGRAD_REGISTER_OPS(family, ...)                                  \
    void list_##family##_ops(OpList& list) { list_ops<__VA_ARGS__>(list); } \
    static_assert(true)
