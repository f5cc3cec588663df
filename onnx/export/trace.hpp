#pragma once

#include "tilegrad/autograd/function.hpp"
#include "tilegrad/autograd/op.hpp"
#include "tilegrad/onnx/graph.hpp"

namespace tilegrad::detail::onnx {

/// The ops by which a function's output depends on its inputs and weights. All else has become constants.
struct CallGraph {
    static constexpr int constant = -1;

    struct Value {
        Tensor tensor;  ///< An empty handle for an optional input that is left out.
        int id = constant;
    };
    struct Call {
        std::string op;
        Attributes attributes;
        std::vector<Value> inputs;
        std::vector<Value> outputs;
        bool is_custom = false;  ///< A user's op, whatever its name.
    };
    struct Weight {
        Initializer initializer;
        int id;
    };

    std::vector<Value> inputs;
    std::vector<Weight> weights;
    std::vector<Call> calls;
    Value output;
};

/// Runs `function`. Tensors among `named` keep their names; other leaves get made-up ones.
CallGraph trace(std::string_view file, const Function& function, const Tensors& inputs,
                const std::vector<Initializer>& named);

}  // namespace tilegrad::detail::onnx
