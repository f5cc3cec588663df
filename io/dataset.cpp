#include "tilegrad/io/dataset.hpp"

#include <set>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/warn.hpp"

namespace tilegrad {
namespace fs = std::filesystem;
namespace {

using detail::require;

void require_index(std::string_view dataset, std::int64_t index, std::int64_t size) {
    require(index >= 0 && index < size, dataset, "there is no example {} among its {}", index, size);
}

void warn_of_folders_without_label(const fs::path& root, const std::map<std::string, std::int64_t>& labels) {
    std::set<std::string> names;
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(root, ignored)) {
        const std::string name = entry.path().filename().string();
        // A broken link may have led to a folder.
        const bool is_folder = entry.is_directory(ignored) || !entry.exists(ignored);
        if (is_folder && !name.starts_with('.') && !labels.contains(name)) names.insert(name);
    }
    if (names.empty()) return;
    std::string list;
    for (const std::string& name : names) list += fmt::format("{}'{}'", list.empty() ? "" : ", ", name);
    detail::warn(
        root.string(),
        "there are no PNG or JPEG images in {:.500}, so no label is kept for that and later labels shift. Give "
        "the classes, as in ImageFolder(root, {{.classes = train.classes()}}), or remove what is no class",
        list);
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

ImageFolder::ImageFolder(const fs::path& root, ImageFolderOptions options)
    : options_(std::move(options)), classes_(options_.classes) {
    std::map<std::string, std::int64_t> labels;
    for (const std::string& name : classes_) {
        require(labels.emplace(name, std::ssize(labels)).second, root.string(), "the classes name '{}' twice",
                name);
    }
    // The list is sorted folder by folder, so new classes come in order.
    for (const fs::path& file : list_images(root)) {
        const fs::path inside = file.lexically_relative(root);
        if (!inside.has_parent_path()) continue;
        const auto [label, is_new] = labels.emplace(inside.begin()->string(), std::ssize(labels));
        if (is_new) {
            require(
                options_.classes.empty(), root.string(),
                "the folder '{}' holds images, but is not among the {} classes that were given; add it to them, "
                "or move it away",
                label->first, classes_.size());
            classes_.push_back(label->first);
        }
        files_.push_back(file);
        labels_.push_back(label->second);
    }
    require(!files_.empty(), root.string(), "found no images; expected PNG or JPEG files in one folder per class");
    if (options_.classes.empty()) warn_of_folders_without_label(root, labels);
}

Example ImageFolder::get(std::int64_t index) const {
    require_index("ImageFolder", index, size());
    const Tensor image = load_image(files_[index], options_.image);
    return {options_.transform ? options_.transform(image) : image, from_vector({labels_[index]}, {})};
}

}  // namespace tilegrad
