#include "parity/calls.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/linear/matmul.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"

namespace tilegrad::parity {
namespace {

Tensor arithmetic(const Tensors& x, const Json& options) {
    using Operator = Tensor (*)(const Tensor&, const Tensor&);
    return choice<Operator>(options, "operator", {{"+", operator+}, {"-", operator-}, {"*", operator*}, {"/", operator/}})(x[0], x[1]);
}

const Calls basics = {
    {"basics.arithmetic", arithmetic},
    {"basics.matmul", [](const Tensors& x, const Json&) { return matmul(x[0], x[1]); }},
    {"basics.sum", [](const Tensors& x,
                      const Json& o) { return sum(x[0], option<Ints>(o, "axes"), option<bool>(o, "keep_axes")); }},
    {"basics.mean",
     [](const Tensors& x, const Json& o) {
         return mean(x[0], option<Ints>(o, "axes"), option<bool>(o, "keep_axes"));
     }},
};

}  // namespace
}  // namespace tilegrad::parity
