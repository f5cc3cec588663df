#include "tilegrad/onnx/export/probes.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"

namespace tilegrad::detail::onnx {

Probes::Probes(std::string_view file, const Tensors& samples, const Names& input_names,
               const tilegrad::onnx::ExportOptions& options)
    : samples_(samples) {
    for (const auto& [input, axis, name] : options.dynamic_axes) {
        const std::size_t i = std::ranges::find(input_names, input) - input_names.begin();
        require(i < samples.size(), file, "dynamic_axes names the input '{}'; expected one of: {}", input,
                fmt::join(input_names, ", "));
        require(axis >= -samples[i].rank() && axis < samples[i].rank(), file,
                "dynamic_axes names axis {} of '{}', whose sample has shape {}", axis, input, samples[i].shape());
        const int along = checked_axis(file, axis, samples[i].rank());
        require(!name.empty() && !is_dynamic(i, along), file,
                "dynamic_axes must give axis {} of '{}' one name, and not an empty one", axis, input);
        add_axis(file, name, i, along);
    }
    const auto renames_first_axis = [](const Dimension& dimension) {
        return !dimension.is_batch() && std::ranges::count(dimension.axes, std::pair<std::size_t, int>(0, 0)) > 0;
    };
    if (!options.dynamic_batch || std::ranges::any_of(dimensions_, renames_first_axis)) return;
    require(samples[0].rank() > 0 && samples[0].size(0) > 0, file,
            "the first sample has shape {}, without a batch to trace; turn dynamic_batch off", samples[0].shape());
    for (std::size_t i = 0; i < samples.size(); ++i) {
        if (samples[i].rank() > 0 && samples[i].size(0) == samples[0].size(0) && !is_dynamic(i, 0))
            add_axis(file, "batch", i, 0);
    }
}

void Probes::add_axis(std::string_view file, const std::string& name, std::size_t input, int axis) {
    const std::int64_t length = samples_[input].size(axis);
    require(length > 0, file, "the dynamic axis '{}' has length 0 in the samples; expected at least 1", name);
    auto dimension = std::ranges::find(dimensions_, name, &Dimension::name);
    if (dimension == dimensions_.end()) dimension = dimensions_.insert(dimension, {name, length, {}});
    require(dimension->sample_length == length, file,
            "the axes named '{}' have the lengths {} and {} in the samples; expected one length", name,
            dimension->sample_length, length);
    dimension->axes.emplace_back(input, axis);
}

bool Probes::is_dynamic(std::size_t input, int axis) const {
    return std::ranges::any_of(dimensions_, [&](const Dimension& dimension) {
        return std::ranges::count(dimension.axes, std::pair(input, axis)) > 0;
    });
}

Ints Probes::sample_lengths() const {
    Ints lengths;
    for (const Dimension& dimension : dimensions_) lengths.push_back(dimension.sample_length);
    return lengths;
}

Tensors Probes::inputs(const Ints& lengths, Changes changes) const {
    Tensors inputs = samples_;
    for (std::size_t i = 0; i < dimensions_.size(); ++i) {
        for (const auto& [input, axis] : dimensions_[i].axes)
            inputs[input] =
                index_select(inputs[input], axis, remainder(arange(lengths[i]), dimensions_[i].sample_length));
    }
    for (Tensor& x : inputs) {
        if (changes.shuffles_integers && x.numel() > 0 &&
            (!is_floating(x.dtype()) || all(x == floor(x)).item<bool>())) {
            x = index_select(x.flatten(), 0, randint(0, x.numel(), {x.numel()})).reshape(x.shape());
        } else if (is_floating(x.dtype())) {
            const Tensor altered = x * 0.75 + rand(x.shape(), x.dtype()) * 0.25;
            x = changes.keeps_whole_numbers ? where(x == floor(x), x, altered) : altered;
        }
    }
    return inputs;
}

std::string Probes::describe(const Ints& lengths) const {
    Names parts;
    for (std::size_t i = 0; i < dimensions_.size(); ++i)
        parts.push_back(fmt::format("a {} of {}", dimensions_[i].name, lengths[i]));
    return parts.empty() ? "other values" : fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace tilegrad::detail::onnx
