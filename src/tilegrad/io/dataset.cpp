#include "tilegrad/io/dataset.hpp"

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad {
namespace {

using detail::require;

void require_index(std::string_view dataset, std::int64_t index, std::int64_t size) {
    require(index >= 0 && index < size, dataset, "there is no example {} among its {}", index, size);
}

}  // namespace

TensorDataset::TensorDataset(const Tensor& inputs, const Tensor& targets) : inputs_(inputs.detach()) {
    require(inputs.rank() > 0, "TensorDataset", "the inputs are 0-D; expected one row per example");
    if (!targets.defined()) return;
    require(targets.rank() > 0 && targets.size(0) == inputs.size(0), "TensorDataset",
            "the inputs have shape {} and the targets {}; expected the same number of rows", inputs.shape(),
            targets.shape());
    targets_ = targets.detach();
}

Example TensorDataset::get(std::int64_t index) const {
    require_index("TensorDataset", index, size());
    return {inputs_[index], targets_.defined() ? targets_[index] : Tensor()};
}

FunctionDataset::FunctionDataset(std::int64_t size, std::function<Example(std::int64_t)> make)
    : size_(size), make_(std::move(make)) {
    require(size >= 0, "FunctionDataset", "the size is {}; expected 0 or more", size);
    require(make_ != nullptr, "FunctionDataset", "the function is empty");
}

Example FunctionDataset::get(std::int64_t index) const {
    require_index("FunctionDataset", index, size_);
    return make_(index);
}

ImageFolder::ImageFolder(const std::filesystem::path& root, ImageFolderOptions options)
    : options_(std::move(options)) {
    // The list is sorted folder by folder, so each class comes in one run.
    for (const std::filesystem::path& file : list_images(root)) {
        const std::filesystem::path inside = file.lexically_relative(root);
        if (!inside.has_parent_path()) continue;
        const std::string name = inside.begin()->string();
        if (classes_.empty() || classes_.back() != name) classes_.push_back(name);
        files_.push_back(file);
        labels_.push_back(std::ssize(classes_) - 1);
    }
    require(!files_.empty(), root.string(), "found no images; expected PNG or JPEG files in one folder per class");
}

Example ImageFolder::get(std::int64_t index) const {
    require_index("ImageFolder", index, size());
    const Tensor image = load_image(files_[index], options_.image);
    return {options_.transform ? options_.transform(image) : image, from_vector({labels_[index]}, {})};
}

}  // namespace tilegrad
