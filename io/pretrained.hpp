// Model folders in the format that timm and transformers publish: a config.json, and weights as safetensors. To
// load a supported model, use `models::load_pretrained`. `Architecture` is for adding a model of your own.
#pragma once

#include <functional>
#include <vector>

#include "tilegrad/io/model_config.hpp"
#include "tilegrad/nn/module.hpp"

namespace tilegrad {

/// Returns `name` if it is a folder. Otherwise it looks up a model name, such as "timm/resnet18.a1_in1k", in the
/// local Hugging Face cache. Nothing is downloaded.
std::filesystem::path find_model_folder(const std::filesystem::path& name);

/// How one of a model's tensors is stored in the published file.
struct PublishedTensor {
    /// Its keys in the file. With several keys, their tensors have equal shapes and are concatenated along the
    /// first axis.
    std::vector<std::string> keys;
    bool is_transposed = false;  ///< The file stores the matrix transposed.
};

/// Describes how to build a model, and how its tensors map to those in a published file.
struct Architecture {
    /// Constructs the model. Kernels do not run during this call, since the weights are replaced afterwards.
    std::function<std::unique_ptr<nn::Module>()> make;
    /// Maps a key of the model's `state_dict` to its place in the file. By default, the file uses the same key.
    std::function<PublishedTensor(const std::string& key)> published;
    /// The prefix of the file's keys, except for those of the head. Keys without the prefix are accepted too.
    std::string prefix;
    std::string head;           ///< The path of the linear classification head, or empty if there is none.
    bool has_new_head = false;  ///< Initializes the head randomly instead of loading it.
    /// Suffixes of keys in the file that are ignored, such as those of attention masks.
    std::vector<std::string> dropped;
    /// Maps each optional key in the file that duplicates a tied weight to that weight's key in the model.
    std::map<std::string, std::string> tied;
    /// Suffixes of keys in the file that the model does not use, but that `Pretrained::save` writes back.
    std::vector<std::string> carried;
    /// The folder must hold at least this many weights. One that is far too small is refused before `make` runs.
    double least_weights = 0;
};

/// The input normalization that an image model was trained with: (image - mean) / stddev, for pixel values from 0
/// to 1.
struct ImageStatistics {
    Reals mean;    ///< The mean of each channel.
    Reals stddev;  ///< The standard deviation of each channel.
};

/// A model loaded from a folder, together with what is needed to save it in the same format.
class Pretrained {
public:
    /// Loads the weights one tensor at a time, so it needs little more memory than the model. They keep the file's
    /// dtypes, unless `dtype` is given. The model starts in eval mode. `models::load_pretrained` calls this
    /// constructor.
    Pretrained(const std::filesystem::path& folder, ModelConfig config, Architecture architecture,
               std::optional<DType> dtype = {});

    /// The model.
    nn::Module& model() const { return *model_; }
    /// The model, cast to its concrete class. Throws if it has another class.
    template <std::derived_from<nn::Module> Model>
    Model& as() const {
        auto* own = dynamic_cast<Model*>(model_.get());
        if (own == nullptr)
            throw Error("Pretrained: the model is a " + model_->describe() +
                        ", which is not the class that was asked for");
        return *own;
    }
    /// The folder that the model was loaded from.
    const std::filesystem::path& folder() const { return folder_; }
    /// The config, which `save` writes.
    ModelConfig& config() { return config_; }
    /// The input normalization, read from timm's config or from preprocessor_config.json.
    ImageStatistics image_statistics();

    /// Writes a folder that timm or transformers can load, including copies of the tokenizer's and the
    /// preprocessor's files. Each file is replaced atomically.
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
