// Random numbers. They come from tilegrad's generator, so `manual_seed` takes the place of a node's seed.
#include "tilegrad/framework/random.hpp"

#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"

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

constexpr Importer table[] = {
    {"RandomNormal", {.required = 0}, import_random<true, false>},
    {"RandomNormalLike", {.trained = 0}, import_random<true, true>},
    {"RandomUniform", {.required = 0}, import_random<false, false>},
    {"RandomUniformLike", {.trained = 0}, import_random<false, true>},
};

}  // namespace

std::span<const Importer> random_importers() { return table; }

}  // namespace tilegrad::detail::onnx
