#include "tilegrad/io/pretrained.hpp"

#include <algorithm>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/record/trace.hpp"
#include "tilegrad/io/file.hpp"
#include "tilegrad/io/safetensors.hpp"
#include "tilegrad/io/shard_index.hpp"
#include "tilegrad/io/stored.hpp"
#include "tilegrad/nn/layer_support.hpp"
#include "tilegrad/nn/module_tree.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad {
namespace {

using Readers = std::map<std::string, std::function<Tensor()>>;

constexpr const char* single_file = "model.safetensors";
constexpr const char* index_file = "model.safetensors.index.json";
constexpr const char* companion_files[] = {
    "added_tokens.json", "chat_template.jinja",      "generation_config.json",
    "merges.txt",        "preprocessor_config.json", "special_tokens_map.json",
    "tokenizer.json",    "tokenizer_config.json",    "vocab.json"};

bool is_there(const std::filesystem::path& path) {
    std::error_code ignored;
    return std::filesystem::exists(path, ignored);
}

/// What reads each tensor of the folder, by its key without `prefix`.
Readers readers_for(const std::filesystem::path& folder, const std::string& prefix) {
    const bool is_sharded = !is_there(folder / single_file);
    detail::require(
        !is_sharded || is_there(folder / index_file), folder.string(), "it has neither {} nor {}{}", single_file,
        index_file,
        is_there(folder / "pytorch_model.bin")
            ? ". pytorch_model.bin is a pickle, which only Python reads; save the model again from there"
            : "");
    Readers readers;
    detail::visit_safetensors(folder / (is_sharded ? index_file : single_file),
                              [&](const std::string& key, const auto& read) {
                                  readers[key.starts_with(prefix) ? key.substr(prefix.size()) : key] = read;
                              });
    return readers;
}

bool ends_with_any(const std::string& key, const std::vector<std::string>& endings) {
    return std::ranges::any_of(
        endings, [&](const std::string& ending) { return key == ending || key.ends_with('.' + ending); });
}

PublishedTensor published_as(const Architecture& architecture, const std::string& key) {
    return architecture.published ? architecture.published(key) : PublishedTensor{{key}};
}

bool is_in_head(const Architecture& architecture, const std::string& key) {
    return !architecture.head.empty() && key.starts_with(architecture.head + '.');
}

/// A weight takes a byte or more. A small excess passes, since a later check then names the tensor at fault.
void require_room_for(const std::filesystem::path& folder, double weights) {
    constexpr double small_excess = 1e6;
    std::uint64_t bytes = 0;
    if (is_there(folder / single_file)) {
        bytes = detail::InputFile(folder / single_file).size();
    } else {
        const detail::ShardIndex index = detail::read_shard_index(detail::InputFile(folder / index_file));
        for (const auto& [shard, names] : index.shards) bytes += detail::InputFile(shard).size();
    }
    detail::require(weights <= static_cast<double>(bytes) + small_excess, folder.string(),
                    "config.json asks for {:.0f} weights or more, but the files of weights have only {} bytes",
                    weights, bytes);
}

/// In a trace no kernel runs, and large tensors take no memory.
std::unique_ptr<nn::Module> without_weights(const std::string& folder, const Architecture& architecture) try {
    const detail::Trace discarded;
    return architecture.make();
} catch (const Error& error) {
    detail::fail(folder, "the model of config.json cannot be built: {}", error.what());
}

/// Reads the tensor of `shape` that is published in this way.
Tensor read_published(const std::string& folder, const Readers& readers, const PublishedTensor& published,
                      Shape shape) {
    if (published.keys.size() > 1) shape[0] /= std::ssize(published.keys);
    if (published.is_transposed) std::ranges::reverse(shape);
    Tensors parts;
    for (const std::string& key : published.keys) {
        const Tensor part = readers.at(key)();
        detail::require(part.shape() == shape, folder, "its tensor '{}' has shape {}, but config.json asks for {}",
                        key, part.shape(), shape);
        parts.push_back(published.is_transposed ? transpose(part, 0, 1).contiguous() : part);
    }
    return parts.size() == 1 ? parts[0] : concat(parts);
}

/// Fails before anything is read if the file and the model have different tensors. Returns the keys to carry.
std::vector<std::string> match_keys(const std::string& folder, const nn::Module& model,
                                    const Architecture& architecture, Readers unused) {
    detail::ModuleTree::each_slot(model, [&](const std::string& path, const detail::ModuleTree::Slot& slot) {
        detail::require(slot.persistence != nn::Persistence::None, "Pretrained",
                        "the buffer '{}' is not saved, so it would have no values; compute it in forward()", path);
        const bool may_lack = slot.persistence == nn::Persistence::Optional ||
                              (architecture.has_new_head && is_in_head(architecture, path));
        for (const std::string& key : published_as(architecture, path).keys)
            detail::require(unused.erase(key) == 1 || may_lack, folder,
                            "it lacks the tensor '{}', which config.json asks for", key);
    });
    std::vector<std::string> carried;
    for (const auto& [key, read] : unused) {
        if (ends_with_any(key, architecture.dropped) || architecture.tied.contains(key)) continue;
        detail::require(ends_with_any(key, architecture.carried), folder,
                        "it has the tensor '{}', for which the model of config.json has no place", key);
        carried.push_back(key);
    }
    return carried;
}

bool equal_values(const Tensor& a, const Tensor& b) {
    return a.shape() == b.shape() && detail::RowMajorBytes(a).view() == detail::RowMajorBytes(b).view();
}

void copy_atomically(const std::filesystem::path& source, const std::filesystem::path& target) {
    const detail::InputFile input(source);
    detail::AtomicFile output(target);
    output.write(input.read_string(0, input.size(), "its text"));
    output.commit();
}

}  // namespace

Pretrained::Pretrained(const std::filesystem::path& folder, ModelConfig config, Architecture architecture,
                       std::optional<DType> dtype)
    : folder_(folder), config_(std::move(config)), architecture_(std::move(architecture)) {
    const std::string name = folder.string();
    detail::require(is_floating(dtype.value_or(DType::Float32)), "Pretrained",
                    "got the dtype {}; expected a floating one", dtype.value_or(DType::Float32));
    const NoGrad untracked;
    const DeviceScope on_host((Device()));
    const Readers readers = readers_for(folder, architecture_.prefix);
    require_room_for(folder, architecture_.least_weights);
    model_ = without_weights(name, architecture_);
    for (const std::string& key : match_keys(name, *model_, architecture_, readers))
        carried_[key] = readers.at(key)();

    DType latest = dtype.value_or(DType::Float32);
    std::int64_t head_inputs = 1;
    detail::ModuleTree::each_slot(*model_, [&](const std::string& path, const detail::ModuleTree::Slot& slot) {
        const Shape& shape = shapes_[path] = slot.value.shape();
        const PublishedTensor published = published_as(architecture_, path);
        Tensor values;
        if (architecture_.has_new_head && is_in_head(architecture_, path)) {
            if (shape.size() > 1) head_inputs = shape[1];
            values = detail::fan_in_uniform(shape, head_inputs).to(latest);
        } else if (!readers.contains(published.keys[0])) {
            values = zeros(shape, slot.value.dtype());
        } else {
            values = read_published(name, readers, published, shape);
            detail::require(is_floating(values.dtype()) == is_floating(slot.value.dtype()), name,
                            "its tensor '{}' is {}; expected {}. Quantized weights are not supported",
                            published.keys[0], values.dtype(),
                            is_floating(slot.value.dtype()) ? "a floating dtype" : "integers");
            if (is_floating(values.dtype())) latest = dtype.value_or(values.dtype());
            values = values.to(is_floating(values.dtype()) ? latest : slot.value.dtype());
        }
        detail::ModuleTree::replace_data(slot.value, values);
    });
    for (const auto& [copy, original] : architecture_.tied) {
        if (!readers.contains(copy)) continue;
        const Tensor own = model_->state_dict().at(original);
        detail::require(
            equal_values(readers.at(copy)().to(own.dtype()), own), name,
            "config.json ties '{}' to '{}', but the two have different values; set tie_word_embeddings to false",
            copy, original);
    }
    model_->eval();
}

ImageStatistics Pretrained::image_statistics() {
    if (config_.has("pretrained_cfg"))
        return {config_.numbers("pretrained_cfg.mean"), config_.numbers("pretrained_cfg.std")};
    ModelConfig preprocessor(folder_ / "preprocessor_config.json");
    if (!preprocessor.flag("do_normalize", true)) return {{0.0}, {1.0}};
    return {preprocessor.numbers("image_mean"), preprocessor.numbers("image_std")};
}

void Pretrained::save(const std::filesystem::path& folder) {
    const NoGrad untracked;
    const NamedTensors state = model_->state_dict();
    NamedTensors tensors;
    for (const auto& [key, x] : carried_) tensors[architecture_.prefix + key] = x;
    for (const auto& [path, x] : state) {
        const auto shape = shapes_.find(path);
        detail::require(
            shape != shapes_.end() && shape->second == x.shape(), folder.string(),
            "the model's '{}' of shape {} is not what its config describes, so nothing was saved. Merge a "
            "Lora first, and ask for a new head with the option `classes`",
            path, x.shape());
        const auto [keys, is_transposed] = published_as(architecture_, path);
        const Tensors parts = keys.size() == 1 ? Tensors{x} : chunk(x, std::ssize(keys), 0);
        for (std::size_t i = 0; i < keys.size(); ++i)
            tensors[is_in_head(architecture_, path) ? keys[i] : architecture_.prefix + keys[i]] =
                is_transposed ? transpose(parts[i], 0, 1) : parts[i];
    }
    // transformers loads the weights in the dtype that the config names.
    if (config_.has("model_type")) {
        const std::string dtype = fmt::format("\"{}\"", to_string(model_->parameters().at(0).dtype()));
        config_.set("dtype", dtype);
        if (config_.has("torch_dtype")) config_.set("torch_dtype", dtype);
    }

    std::error_code error;
    std::filesystem::create_directories(folder, error);
    detail::require(!error, folder.string(), "cannot make this folder: {}", error.message());
    // In the Hugging Face cache, the files are links to published ones that others share.
    detail::require(!std::filesystem::is_symlink(folder / "config.json", error), folder.string(),
                    "its files are links, as in a download cache, so nothing was saved; save to another folder");
    save_safetensors(folder / single_file, tensors, {{"format", "pt"}});
    for (const char* file : companion_files) {
        if (is_there(folder_ / file)) copy_atomically(folder_ / file, folder / file);
    }
    config_.save(folder / "config.json");
}

}  // namespace tilegrad
