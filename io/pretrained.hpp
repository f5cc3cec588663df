// A model's folder, as timm and transformers publish it: config.json, and the weights as safetensors.
#pragma once

#include <functional>
#include <vector>

#include "tilegrad/io/model_config.hpp"
#include "tilegrad/nn/module.hpp"

namespace tilegrad {

/// `name` if that is a folder, or else the folder of the model with that name, such as "timm/resnet18.a1_in1k", in
/// the Hugging Face cache. Nothing is downloaded.
std::filesystem::path find_model_folder(const std::filesystem::path& name);

/// How one tensor of a model is published.
struct PublishedTensor {
    std::vector<std::string> keys;  ///< Of equal parts of it, along its first axis.
    bool is_transposed = false;     ///< The file has the transpose of a matrix.
};

/// How to make a model from a folder.
struct Architecture {
    /// Builds the model. No kernel runs in it, since the weights are about to be replaced.
    std::function<std::unique_ptr<nn::Module>()> make;
    /// For a key of its `state_dict`. Unset: the same key.
    std::function<PublishedTensor(const std::string& key)> published;
    /// What comes before each published key outside the head. A file without it loads too.
    std::string prefix;
    std::string head;           ///< The path of the linear layer that gives the classes, if there is one.
    bool has_new_head = false;  ///< That layer starts from random weights.
    /// The endings of published keys that are left out, such as masks.
    std::vector<std::string> dropped;
    /// Published keys that may be there as copies of a tied tensor, with that tensor's key in the model.
    std::map<std::string, std::string> tied;
    /// The endings of those that the model does not use, but that are saved with it again.
    std::vector<std::string> carried;
};

/// What an image model was trained on: (image - mean) / stddev, for values from 0 to 1.
struct ImageStatistics {
    Reals mean;    ///< Of each channel.
    Reals stddev;  ///< Of each channel.
};

/// A model with the weights of a folder, and all that it takes to write such a folder again.
class Pretrained {
public:
    /// Reads one tensor at a time, so it takes little more memory than the weights. They keep the dtypes of the
    /// file, unless `dtype` is given. The model starts in eval mode. `models::load_pretrained` calls this.
    Pretrained(const std::filesystem::path& folder, ModelConfig config, Architecture architecture,
               std::optional<DType> dtype = {});

    /// The model.
    nn::Module& model() const { return *model_; }
    /// The model as its own class. Fails if it is another.
    template <std::derived_from<nn::Module> Model>
    Model& as() const {
        auto* own = dynamic_cast<Model*>(model_.get());
        if (own == nullptr)
            throw Error("Pretrained: the model is a " + model_->describe() +
                        ", which is not the class that was asked for");
        return *own;
    }
    /// Where it was loaded from.
    const std::filesystem::path& folder() const { return folder_; }
    /// The options that `save` writes.
    ModelConfig& config() { return config_; }
    /// From timm's config, or from preprocessor_config.json.
    ImageStatistics image_statistics();

    /// Writes a folder that the model's Python library loads, with copies of the files of its tokenizer and
    /// preprocessor. Each file is replaced atomically.
    void save(const std::filesystem::path& folder);

private:
    std::filesystem::path folder_;
    ModelConfig config_;
    Architecture architecture_;
    std::unique_ptr<nn::Module> model_;
    std::map<std::string, Shape> shapes_;  ///< Of the model's state, as the config describes it.
    NamedTensors carried_;
};

}  // namespace tilegrad
