#include <limits>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/loss/loss.hpp"
#include "tilegrad/ops/reduction/softmax.hpp"

namespace tilegrad::detail::onnx {
namespace {

template <bool FromLogits>
Step import_label_loss(NodeReader& node) {
    const auto reduction = spelled<Reduction::Mean, Reduction::Sum, Reduction::None>(node, "reduction");
    return [reduction,
            ignored = node.integer("ignore_index", std::numeric_limits<std::int64_t>::min())](Arguments& x) {
        require(!is_floating(x[1].dtype()), "labels", "they are {}; expected integers", x[1].dtype());
        const Tensor log_probabilities = FromLogits ? log_softmax(x[0], 1) : x[0];
        const CrossEntropyOptions options{.weight = x[2], .ignore_index = ignored, .reduction = reduction};
        return Tensors{nll_loss(log_probabilities, x[1], options).to(x[0].dtype()), log_probabilities};
    };
}

constexpr Importer loss_table[] = {
    {"NegativeLogLikelihoodLoss", {.required = 2, .optional = 1, .trained = 1}, import_label_loss<false>},
    {"SoftmaxCrossEntropyLoss",
     {.required = 2, .optional = 1, .trained = 1, .outputs = 2},
     import_label_loss<true>},
};

}  // namespace

std::span<const Importer> loss_importers() { return loss_table; }

}  // namespace tilegrad::detail::onnx
