#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "tilegrad/framework/tensor.hpp"
#include "tilegrad/io/image.hpp"

namespace tilegrad {

/// An input and what a model should make of it. Data without labels leaves the target an empty handle.
struct Example {
    Tensor input;   ///< What the model is given.
    Tensor target;  ///< What its output is held against.
};

/// Examples stacked along a new first axis.
using Batch = Example;

/// Examples by index. Derive from it to feed your own data to a DataLoader.
class Dataset {
public:
    virtual ~Dataset() = default;

    /// The number of examples. It may not change.
    virtual std::int64_t size() const = 0;
    /// The example at `index`. A loader calls it on its own threads, and seeds the random numbers for each call.
    virtual Example get(std::int64_t index) const = 0;
};

/// As a Dataset, for a NamedLoader: an example is any number of named tensors.
class NamedDataset {
public:
    virtual ~NamedDataset() = default;

    /// The number of examples. It may not change.
    virtual std::int64_t size() const = 0;
    /// The example at `index`. A loader calls it on its own threads, and seeds the random numbers for each call.
    virtual NamedTensors get(std::int64_t index) const = 0;
};

/// The rows of tensors: example i is position i of their first axis.
class TensorDataset : public Dataset {
public:
    explicit TensorDataset(const Tensor& inputs, const Tensor& targets = {});

    std::int64_t size() const override { return inputs_.size(0); }
    Example get(std::int64_t index) const override;

private:
    Tensor inputs_;
    Tensor targets_;
};

/// `size` examples that a function makes.
class FunctionDataset : public Dataset {
public:
    FunctionDataset(std::int64_t size, std::function<Example(std::int64_t index)> make);

    std::int64_t size() const override { return size_; }
    Example get(std::int64_t index) const override;

private:
    std::int64_t size_;
    std::function<Example(std::int64_t)> make_;
};

/// How an ImageFolder makes its inputs.
struct ImageFolderOptions {
    std::function<Tensor(const Tensor&)> transform;  ///< Applied to each (C, H, W) image, as to give all one size.
    ImageOptions image;                              ///< How each file is read.
    /// The folders' names in the order of their labels, such as another split's `classes()`. Any of them may be
    /// empty or absent. Empty: the folders that hold images, sorted.
    std::vector<std::string> classes{};
};

/// Images sorted into one folder per class. A target is the position of that folder in `classes()`, as int64.
///
/// A folder without images gets no label and so shifts the later ones, which is a warning unless `classes` is
/// given.
class ImageFolder : public Dataset {
public:
    explicit ImageFolder(const std::filesystem::path& root, ImageFolderOptions options = {});

    std::int64_t size() const override { return std::ssize(files_); }
    Example get(std::int64_t index) const override;

    /// The name of each label: the `classes` of the options, or else the folders that hold images, sorted.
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
