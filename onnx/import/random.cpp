// Random numbers. They come from tilegrad's generator, so `manual_seed` takes the place of a node's seed.
#include "tilegrad/framework/random.hpp"

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/dropout.hpp"
#include "tilegrad/ops/reduction/softmax.hpp"

namespace tilegrad::detail::onnx {
namespace {

template <bool Normal, bool Like>
Step import_random(NodeReader& node) {
    node.ignore({"seed"});
    if (!Like) node.need("shape");
    const double offset = Normal ? node.real("mean", 0) : node.real("low", 0);
    const double factor = Normal ? node.real("scale", 1) : node.real("high", 1) - offset;
    return [=, listed = node.dtype("dtype"), listed_shape = Like ? Ints() : node.integers("shape")](Arguments& x) {
        const Shape shape = Like ? x[0].shape() : axis_list_from({}, listed_shape);
        const DType dtype = listed.value_or(Like ? x[0].dtype() : DType::Float32);
        return (Normal ? randn(shape, dtype) : rand(shape, dtype)) * factor + offset;
    };
}

Step import_bernoulli(NodeReader& node) {
    node.ignore({"seed"});
    return [listed = node.dtype("dtype")](Arguments& x) {
        return (rand(x[0].shape(), promote(x[0].dtype(), DType::Float32)) < x[0]).to(listed.value_or(x[0].dtype()));
    };
}

Step import_multinomial(NodeReader& node) {
    node.ignore({"seed"});
    return
        [count = node.integer("sample_size", 1), dtype = node.dtype("dtype").value_or(DType::Int32)](Arguments& x) {
            require(x[0].rank() == 2, "logits", "they have shape {}; expected (N, classes)", x[0].shape());
            return multinomial(softmax(x[0].detach().to(promote(x[0].dtype(), DType::Float32)), 1), count, true)
                .to(dtype);
        };
}

constexpr Importer random_table[] = {
    {"Bernoulli", {.trained = 0}, import_bernoulli},
    {"Multinomial", {.trained = 0}, import_multinomial},
    {"RandomNormal", {.required = 0}, import_random<true, false>},
    {"RandomNormalLike", {.trained = 0}, import_random<true, true>},
    {"RandomUniform", {.required = 0}, import_random<false, false>},
    {"RandomUniformLike", {.trained = 0}, import_random<false, true>},
};

}  // namespace

std::span<const Importer> random_importers() { return random_table; }

}  // namespace tilegrad::detail::onnx
