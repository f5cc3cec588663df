#pragma once

#include <set>
#include <unordered_map>

#include "tilegrad/autograd/multi_function.hpp"
#include "tilegrad/autograd/op.hpp"
#include "tilegrad/onnx/graph.hpp"

namespace tilegrad::detail::onnx {

/// The ops by which a function's outputs depend on its inputs and weights. All else has become constants.
struct CallGraph {
    static constexpr int constant = -1;

    struct Call;
    struct Value {
        /// An undefined tensor for an optional input that is left out. Only a constant keeps its elements.
        Tensor tensor;
        int id = constant;
        std::shared_ptr<const Call> origin;  ///< The op that made a constant, if it has an ONNX form.
        int position = 0;                    ///< Among the outputs of the origin.
    };
    struct Call {
        std::string op;
        Attributes attributes;
        std::vector<Value> inputs;
        std::vector<Value> outputs;
        bool is_custom = false;  ///< A user's op, whatever its name.
        /// The axes along which the first input or the first output differs between traces.
        std::set<std::int64_t> dynamic_axes;
        /// The bound of a slice that lay beyond a dynamic length in every trace, or else 0.
        std::int64_t unreached_bound = 0;
        int ancestors = 0;  ///< The length of the longest chain of origins before it.
    };
    struct Weight {
        Initializer initializer;
        int id;
    };

    std::vector<Value> inputs;
    std::vector<Weight> weights;
    std::vector<Call> calls;
    std::vector<Value> outputs;
    int ids = 0;      ///< How many are in use.
    Tensors results;  ///< What the function gave.
};

/// Whether the dtypes, the shapes and the bits are equal.
bool is_same(const Tensor& a, const Tensor& b);

/// Keeps one copy of each constant for all traces of a function, since frozen weights are constants too.
class ConstantPool {
public:
    /// Equal tensors get the same handle.
    Tensor copy_of(const Tensor& x);

private:
    std::unordered_multimap<std::size_t, Tensor> by_hash_;
};

/// Runs `function`. Tensors among `named` keep their names; other leaves get made-up ones.
CallGraph trace(std::string_view file, const MultiFunction& function, const Tensors& inputs,
                const std::vector<Initializer>& named, ConstantPool& constants);

/// Compares traces that have the same ops. It fills in each call's `dynamic_axes` and `unreached_bound`, and
/// replaces each constant that differs between them, such as a causal mask, by the calls that made it.
void find_dynamic_parts(const std::vector<CallGraph*>& traces);

}  // namespace tilegrad::detail::onnx
