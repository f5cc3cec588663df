#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "tilegrad/framework/tensor.hpp"
#include "tilegrad/io/image.hpp"

namespace tilegrad {

/// One training example.
struct Example {
    Tensor input;   ///< The model's input.
    Tensor target;  ///< The label or expected output. It is undefined for data without labels.
};

/// Examples stacked along a new first axis.
using Batch = Example;

/// The interface of a map-style data set. Derive from it to feed your own data to a `DataLoader`.
class Dataset {
public:
    virtual ~Dataset() = default;

    /// The number of examples. It must not change.
    virtual std::int64_t size() const = 0;
    /// Returns the example at `index`. A loader calls it on its worker threads, and seeds the random number
    /// generator for each call.
    virtual Example get(std::int64_t index) const = 0;
};

/// The interface of a data set for a `NamedLoader`. Each example may have any number of named tensors.
class NamedDataset {
public:
    virtual ~NamedDataset() = default;

    /// The number of examples. It must not change.
    virtual std::int64_t size() const = 0;
    /// Returns the example at `index`. A loader calls it on its worker threads, and seeds the random number
    /// generator for each call.
    virtual NamedTensors get(std::int64_t index) const = 0;
};

/// A data set over tensors: example i is `inputs[i]` and `targets[i]`.
class TensorDataset : public Dataset {
public:
    explicit TensorDataset(const Tensor& inputs, const Tensor& targets = {});

    std::int64_t size() const override { return inputs_.size(0); }
    Example get(std::int64_t index) const override;

private:
    Tensor inputs_;
    Tensor targets_;
};

/// A data set of `size` examples, where example i is `make(i)`.
class FunctionDataset : public Dataset {
public:
    FunctionDataset(std::int64_t size, std::function<Example(std::int64_t index)> make);

    std::int64_t size() const override { return size_; }
    Example get(std::int64_t index) const override;

private:
    std::int64_t size_;
    std::function<Example(std::int64_t)> make_;
};

/// Options for an `ImageFolder`.
struct ImageFolderOptions {
    std::function<Tensor(const Tensor&)> transform;  ///< Applied to each (C, H, W) image, for example to resize it.
    ImageOptions image;                              ///< How each file is read.
    /// The class folders' names in label order, such as the `classes()` of the training split. A listed folder may
    /// be empty or missing. Defaults to the sorted names of the folders that contain images.
    std::vector<std::string> classes{};
};

/// A data set of images in one subfolder per class, like torchvision's `ImageFolder`. The target is the int64 index
/// of the image's folder in `classes()`.
///
/// A folder without images gets no label, which shifts the labels after it. That gives a warning, unless the option
/// `classes` is set.
class ImageFolder : public Dataset {
public:
    explicit ImageFolder(const std::filesystem::path& root, ImageFolderOptions options = {});

    std::int64_t size() const override { return std::ssize(files_); }
    Example get(std::int64_t index) const override;

    /// The class names, in label order.
    const std::vector<std::string>& classes() const { return classes_; }
    /// The file of each example.
    const std::vector<std::filesystem::path>& files() const { return files_; }

private:
    ImageFolderOptions options_;
    std::vector<std::string> classes_;
    std::vector<std::filesystem::path> files_;
    std::vector<std::int64_t> labels_;
};

}  // namespace tilegrad
