#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tilegrad/autograd/function.hpp"

namespace tilegrad {

/// A sample call of an op, for tests. Give floating-point inputs as float64; the checks convert them to other
/// dtypes.
struct Sample {
    Function function;  ///< Calls the op with fixed options.
    Tensors inputs;     ///< The arguments of `function`.
};
/// Sample calls that together cover every code path of an op.
using Samples = std::vector<Sample>;

/// An op in the registry.
struct RegisteredOp {
    std::string name;  ///< The op's name, as in error messages and profiles.
    /// Returns the op's sample calls.
    std::function<Samples()> samples;
};

/// Every op of the library, and those that `register_op` added, sorted by name.
std::vector<RegisteredOp> registered_ops();

/// Adds an op to `registered_ops()`, so that tests that iterate over the registry cover it. Its name must be new.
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
