#include "tilegrad/io/collate.hpp"

#include <algorithm>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad {
namespace {

/// The shape that holds the tensor `key` of each example.
Shape common_shape(std::string_view op, const std::vector<NamedTensors>& examples, const std::string& key,
                   bool pads) {
    Shape shape;
    for (std::size_t i = 0; i < examples.size(); ++i) {
        const auto found = examples[i].find(key);
        detail::require(found != examples[i].end() && found->second.defined(), op,
                        "example {} of the batch has no '{}'", i, key);
        const Tensor& x = found->second;
        const Tensor& first = examples[0].at(key);
        detail::require(
            x.dtype() == first.dtype() && (pads ? x.rank() == first.rank() : x.shape() == first.shape()), op,
            "'{}' is {} {} in example {} of the batch, but {} {} in the first; expected them alike, or "
            "only other lengths and that name in pad_examples",
            key, x.dtype(), x.shape(), i, first.dtype(), first.shape());
        shape.resize(x.rank());
        for (int axis = 0; axis < x.rank(); ++axis) shape[axis] = std::max(shape[axis], x.size(axis));
    }
    return shape;
}

NamedTensors collated(std::string_view op, const std::vector<NamedTensors>& examples,
                      const std::map<std::string, Number>& values) {
    detail::require(!examples.empty(), op, "got no examples");
    std::map<std::string, Shape> shapes;
    for (const auto& entry : values) shapes[entry.first];
    for (const NamedTensors& example : examples) {
        for (const auto& entry : example) shapes[entry.first];
    }
    NamedTensors batch;
    for (auto& [key, shape] : shapes) {
        const bool pads = values.contains(key);
        shape = common_shape(op, examples, key, pads);
        detail::require(!pads || (!shape.empty() && !shapes.contains(key + ".lengths")), op,
                        "'{0}' cannot be padded; expected at least one axis, and no '{0}.lengths' beside it", key);
        shape.insert(shape.begin(), std::ssize(examples));
        const Tensor& stacked = batch[key] = empty(shape, examples[0].at(key).dtype());
        if (pads) stacked.fill(values.at(key));
        std::vector<std::int64_t> lengths;
        for (std::int64_t row = 0; row < shape[0]; ++row) {
            const Tensor& x = examples[row].at(key);
            Tensor place = stacked[row];
            for (int axis = 0; pads && axis < x.rank(); ++axis) place = place.slice(axis, 0, x.size(axis));
            place.copy_from(x);
            if (pads) lengths.push_back(x.size(0));
        }
        if (pads) batch[key + ".lengths"] = from_vector(lengths, {shape[0]});
    }
    return batch;
}

}  // namespace

NamedTensors stack_examples(const std::vector<NamedTensors>& examples) {
    return collated("stack_examples", examples, {});
}

Collate pad_examples(std::map<std::string, Number> values) {
    return [values = std::move(values)](const std::vector<NamedTensors>& examples) {
        return collated("pad_examples", examples, values);
    };
}

}  // namespace tilegrad
