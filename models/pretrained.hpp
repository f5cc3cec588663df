// Loading published timm and transformers models into the networks of `tilegrad::models`.
#pragma once

#include <algorithm>
#include <map>

#include "tilegrad/models/convnext.hpp"
#include "tilegrad/models/gpt2.hpp"
#include "tilegrad/models/llama.hpp"
#include "tilegrad/models/mobilenet.hpp"
#include "tilegrad/models/resnet.hpp"
#include "tilegrad/models/vit.hpp"

namespace tilegrad::models {

/// Options for `load_pretrained`.
struct PretrainedOptions {
    /// Replaces an image model's head with a randomly initialized one that has this many classes.
    std::optional<std::int64_t> classes;
    std::optional<DType> dtype;  ///< The dtype to convert the weights to. Defaults to that of the file.
    /// Keys of config.json to accept although tilegrad does not know them. List only keys that do not change what
    /// the model computes.
    std::vector<std::string> ignored_options;
};

}  // namespace tilegrad::models

namespace tilegrad::detail::pretrained {

using Classes = std::optional<std::int64_t>;

/// The model is built before its file is checked against it.
constexpr std::int64_t most_blocks = 1024;

template <class Model, class Options>
Architecture architecture_of(const Options& options, const char* head = "") {
    return {.make = [options] { return std::make_unique<Model>(options); }, .head = head};
}

/// The weights of a matrix, as a double so that a config's sizes cannot overflow it.
inline double matrix_weights(std::int64_t rows, std::int64_t columns) {
    return static_cast<double>(rows) * static_cast<double>(columns);
}

inline Architecture timm_model(ModelConfig& config, Classes new_classes) {
    using namespace models;
    const std::int64_t classes = new_classes.value_or(config.count("num_classes"));
    const auto resnet = [&](std::array<std::int64_t, 4> depths, bool bottleneck) {
        return architecture_of<ResNet>(
            ResNetOptions{.depths = depths, .bottleneck = bottleneck, .classes = classes}, "fc");
    };
    const auto mobilenet = [&](double width) {
        return architecture_of<MobileNetV2>(MobileNetV2Options{width, classes}, "classifier");
    };
    const auto convnext = [&](std::int64_t depth, std::int64_t width) {
        return architecture_of<ConvNeXt>(
            ConvNeXtOptions{{3, 3, depth, 3}, {width, 2 * width, 4 * width, 8 * width}, classes}, "head.fc");
    };
    std::map<std::string, Architecture> known{
        {"resnet18", resnet({2, 2, 2, 2}, false)},  {"resnet34", resnet({3, 4, 6, 3}, false)},
        {"resnet50", resnet({3, 4, 6, 3}, true)},   {"resnet101", resnet({3, 4, 23, 3}, true)},
        {"resnet152", resnet({3, 8, 36, 3}, true)}, {"mobilenetv2_050", mobilenet(0.5)},
        {"mobilenetv2_100", mobilenet(1)},          {"mobilenetv2_140", mobilenet(1.4)},
        {"convnext_tiny", convnext(9, 96)},         {"convnext_small", convnext(27, 96)},
        {"convnext_base", convnext(27, 128)},       {"convnext_large", convnext(27, 192)}};
    for (const auto& [size, width] :
         {std::pair<std::string, int>{"tiny", 192}, {"small", 384}, {"base", 768}, {"large", 1024}}) {
        const auto vit = [&, own = width](std::int64_t patch, std::int64_t side, bool layer_scale) {
            return architecture_of<ViT>(
                ViTOptions{side, patch, own == 1024 ? 24 : 12, own, own / 64, classes, layer_scale}, "head");
        };
        for (const int pixels : {224, 384}) {
            for (const int patch : {16, 32})
                known["vit_" + size + "_patch" + std::to_string(patch) + "_" + std::to_string(pixels)] =
                    vit(patch, pixels, false);
        }
        known["deit_" + size + "_patch16_224"] = vit(16, 224, false);
        known["vit_" + size + "_patch14_dinov2"] = vit(14, 518, true);
    }
    const std::string name = config.text("architecture");
    if (!known.contains(name))
        config.refuse("architecture",
                      "one of timm's plain ResNet, MobileNetV2, ConvNeXt, ViT, DeiT or DINOv2 models");
    for (const char* key : {"global_pool", "model_args.global_pool"})
        config.expect(key, {name.find("_patch") != std::string::npos ? R"("token")" : R"("avg")"});
    config.expect("model_args.in_chans", {"3"});
    config.expect("model_args.num_classes", {std::to_string(config.count("num_classes"))});
    const std::string side = name.ends_with("dinov2") ? "518" : name.substr(name.size() - 3);
    if (name.find("_patch") != std::string::npos)
        config.expect("model_args.img_size", {'[' + side + ',' + side + ']', side});
    const std::array arguments{"model_args.img_size", "model_args.global_pool", "model_args.in_chans",
                               "model_args.num_classes"};
    if (config.length("model_args") >
        std::ranges::count_if(arguments, [&](const char* key) { return config.has(key); }))
        config.refuse("model_args", "only global_pool, img_size, in_chans and num_classes there");
    config.ignore({"num_features", "pretrained_cfg", "label_names", "label_descriptions"});
    if (new_classes) {
        for (const char* key : {"num_classes", "pretrained_cfg.num_classes"})
            config.set(key, std::to_string(classes));
        for (const char* key : {"model_args", "label_names", "label_descriptions", "pretrained_cfg.label_names",
                                "pretrained_cfg.label_descriptions"})
            config.set(key, "null");
    }
    constexpr std::int64_t narrowest_head = 192;
    Architecture architecture = known.at(name);
    if (!new_classes) architecture.least_weights = matrix_weights(classes, narrowest_head);
    return architecture;
}

inline PublishedTensor vit_tensor(std::string key, bool is_dinov2) {
    const auto rename = [&key](const std::string& ours, const std::string& theirs) {
        if (const std::size_t at = key.find(ours); at != std::string::npos) key.replace(at, ours.size(), theirs);
    };
    if (key.starts_with("norm.")) key = "layer" + key;
    rename("head.", "classifier.");
    rename("cls_token", "embeddings.cls_token");
    rename("pos_embed", "embeddings.position_embeddings");
    rename("patch_embed.proj", "embeddings.patch_embeddings.projection");
    rename("blocks.", "encoder.layer.");
    rename("attn.proj", "attention.output.dense");
    rename("ls1.gamma", "layer_scale1.lambda1");
    rename("ls2.gamma", "layer_scale2.lambda1");
    if (!is_dinov2) {
        rename("norm1", "layernorm_before");
        rename("norm2", "layernorm_after");
        rename("mlp.fc1", "intermediate.dense");
        rename("mlp.fc2", "output.dense");
    }
    const std::size_t at = key.find("attn.qkv");
    if (at == std::string::npos) return {{key}};
    PublishedTensor parts;
    for (const std::string part : {"query", "key", "value"})
        parts.keys.push_back(
            std::string(key).replace(at, std::string_view("attn.qkv").size(), "attention.attention." + part));
    return parts;
}

inline Architecture vision_transformer(ModelConfig& config, Classes new_classes, bool is_dinov2) {
    const std::string family = is_dinov2 ? "Dinov2" : "ViT";
    const std::string classifier = "[\"" + family + "ForImageClassification\"]";
    config.expect("architectures", {classifier, "[\"" + family + "Model\"]"});
    const std::int64_t labels = config.length("id2label");
    const std::int64_t classes = config.text("architectures").ends_with("Model") ? 0 : (labels > 0 ? labels : 2);
    const models::ViTOptions options{.image_size = config.count("image_size", 224, 1 << 14),
                                     .patch_size = config.count("patch_size", is_dinov2 ? 14 : 16),
                                     .depth = config.count("num_hidden_layers", 12, most_blocks),
                                     .width = config.count("hidden_size", 768),
                                     .heads = config.count("num_attention_heads", 12),
                                     .classes = new_classes.value_or(classes),
                                     .layer_scale = is_dinov2,
                                     .any_size = is_dinov2,
                                     .pools_patches = is_dinov2,
                                     .eps = config.number("layer_norm_eps", is_dinov2 ? 1e-6 : 1e-12)};
    for (const char* key : {"attention_probs_dropout_prob", "hidden_dropout_prob", "drop_path_rate"})
        config.expect(key, {"0"});
    config.expect("hidden_act", {R"("gelu")"});
    config.expect("num_channels", {"3"});
    config.expect("qkv_bias", {"true"});
    config.expect("use_swiglu_ffn", {"false"});
    config.expect("mlp_ratio", {"4"});
    config.expect("intermediate_size", {std::to_string(4 * options.width)});
    // These shape only other heads, and the first weights.
    config.ignore({"encoder_stride", "pooler_act", "pooler_output_size", "layerscale_value", "use_mask_token",
                   "apply_layernorm", "reshape_hidden_states", "out_features", "out_indices", "stage_names"});
    if (new_classes) {
        std::string names;
        for (std::int64_t i = 0; i < *new_classes; ++i)
            names += (i > 0 ? ",\"" : "\"") + std::to_string(i) + "\":\"LABEL_" + std::to_string(i) + '"';
        config.set("id2label", '{' + names + '}');
        config.set("label2id", "null");
        config.set("architectures", classifier);
    }
    Architecture architecture = architecture_of<models::ViT>(options, "head");
    const std::int64_t side = options.image_size / std::max<std::int64_t>(options.patch_size, 1);
    const std::int64_t embedding_rows = side * side + 3 * options.patch_size * options.patch_size;
    architecture.least_weights = matrix_weights(
        embedding_rows + 12 * options.depth * options.width + (new_classes ? 0 : classes), options.width);
    architecture.published = [is_dinov2](const std::string& key) { return vit_tensor(key, is_dinov2); };
    if (options.classes > 0) architecture.prefix = is_dinov2 ? "dinov2." : "vit.";
    architecture.carried = {"mask_token"};
    for (const char* key : {"pooler.dense.weight", "pooler.dense.bias"})
        (options.classes > 0 ? architecture.dropped : architecture.carried).emplace_back(key);
    return architecture;
}

inline Architecture gpt2_model(ModelConfig& config) {
    config.expect("architectures", {R"(["GPT2LMHeadModel"])"});
    config.expect("activation_function", {R"("gelu_new")", R"("gelu_pytorch_tanh")", R"("gelu")"});
    const models::Gpt2Options options{.vocabulary = config.count("vocab_size", 50257),
                                      .positions = config.count("n_positions", 1024),
                                      .depth = config.count("n_layer", 12, most_blocks),
                                      .width = config.count("n_embd", 768),
                                      .heads = config.count("n_head", 12),
                                      .gelu = config.text("activation_function", "") == "gelu"
                                                  ? GeluApproximation::None
                                                  : GeluApproximation::Tanh,
                                      .embedding_dropout = config.number("embd_pdrop", 0.1),
                                      .attention_dropout = config.number("attn_pdrop", 0.1),
                                      .residual_dropout = config.number("resid_pdrop", 0.1)};
    config.expect("layer_norm_epsilon", {"1e-5"});
    config.expect("n_inner", {std::to_string(4 * options.width)});
    for (const char* key : {"scale_attn_weights", "tie_word_embeddings"}) config.expect(key, {"true"});
    config.expect("scale_attn_by_inverse_layer_idx", {"false"});
    config.ignore({"n_ctx", "reorder_and_upcast_attn", "summary_activation", "summary_first_dropout",
                   "summary_proj_to_labels", "summary_type", "summary_use_proj"});

    Architecture architecture = architecture_of<models::Gpt2>(options);
    architecture.least_weights =
        matrix_weights(options.vocabulary + options.positions + 12 * options.depth * options.width, options.width);
    architecture.published = [](const std::string& key) {
        return PublishedTensor{{key}, key.find(".c_") != std::string::npos && key.ends_with(".weight")};
    };
    architecture.prefix = "transformer.";
    architecture.dropped = {"attn.bias", "attn.masked_bias"};
    architecture.tied = {{"lm_head.weight", "wte.weight"}};
    return architecture;
}

inline Architecture llama_model(ModelConfig& config) {
    config.expect("architectures", {R"(["LlamaForCausalLM"])"});
    const std::int64_t heads = config.count("num_attention_heads");
    const models::LlamaOptions options{
        .vocabulary = config.count("vocab_size"),
        .depth = config.count("num_hidden_layers", {}, most_blocks),
        .width = config.count("hidden_size"),
        .hidden = config.count("intermediate_size"),
        .heads = heads,
        .key_value_heads = config.count("num_key_value_heads", heads),
        .rope_theta = config.number("rope_parameters.rope_theta", config.number("rope_theta", 10000)),
        .eps = config.number("rms_norm_eps", 1e-6),
        .tied = config.flag("tie_word_embeddings", false)};
    config.expect("hidden_act", {R"("silu")"});
    config.expect("head_dim", {std::to_string(options.width / std::max<std::int64_t>(heads, 1))});
    config.expect("attention_dropout", {"0"});
    for (const char* key : {"attention_bias", "mlp_bias", "rope_interleaved"}) config.expect(key, {"false"});
    config.expect("rope_scaling", {});
    for (const char* key : {"rope_parameters.rope_type", "rope_parameters.type"})
        config.expect(key, {R"("default")"});
    config.expect("rope_parameters.partial_rotary_factor", {"1"});
    config.ignore({"max_position_embeddings", "pretraining_tp", "is_llama_config"});

    Architecture architecture = architecture_of<models::Llama>(options);
    architecture.least_weights = matrix_weights(
        options.vocabulary + options.depth * (2 * options.width + 3 * options.hidden), options.width);
    architecture.dropped = {"rotary_emb.inv_freq"};
    if (options.tied) architecture.tied = {{"lm_head.weight", "model.embed_tokens.weight"}};
    return architecture;
}

inline Architecture transformers_model(ModelConfig& config, Classes classes) {
    config.expect("model_type", {R"("gpt2")", R"("llama")", R"("vit")", R"("dinov2")"});
    const std::string type = config.text("model_type");
    // Any config may have these. They say how to tokenize, to generate or to start training.
    config.ignore({"_name_or_path",
                   "_num_labels",
                   "_attn_implementation_autoset",
                   "transformers_version",
                   "transformers.js_config",
                   "dtype",
                   "torch_dtype",
                   "id2label",
                   "label2id",
                   "problem_type",
                   "finetuning_task",
                   "task_specific_params",
                   "initializer_range",
                   "gradient_checkpointing",
                   "use_cache",
                   "return_dict",
                   "output_attentions",
                   "output_hidden_states",
                   "output_past",
                   "torchscript",
                   "bos_token_id",
                   "eos_token_id",
                   "pad_token_id",
                   "sep_token_id",
                   "unk_token_id",
                   "do_sample",
                   "max_length",
                   "min_length",
                   "num_beams",
                   "temperature",
                   "top_k",
                   "top_p",
                   "repetition_penalty"});
    config.expect("pruned_heads", {"{}"});
    for (const char* key : {"add_cross_attention", "is_encoder_decoder"}) config.expect(key, {"false"});
    if (type == "vit" || type == "dinov2") return vision_transformer(config, classes, type == "dinov2");
    if (classes)
        throw Error(
            "load_pretrained: got a number of classes for a language model; expected that only for an image model");
    return type == "gpt2" ? gpt2_model(config) : llama_model(config);
}

}  // namespace tilegrad::detail::pretrained

namespace tilegrad::models {

/// Loads a model from a folder in the format of timm or transformers, or by its name from the local Hugging Face
/// cache.
///
/// An unsupported architecture or config option gives an error that names it.
inline Pretrained load_pretrained(const std::filesystem::path& name, const PretrainedOptions& options = {}) {
    if (options.classes && (*options.classes < 1 || *options.classes > 1 << 24))
        throw Error("load_pretrained: classes is " + std::to_string(*options.classes) + "; expected 1 to 2^24");
    const std::filesystem::path folder = find_model_folder(name);
    ModelConfig config(folder / "config.json");
    Architecture architecture = config.has("architecture")
                                    ? detail::pretrained::timm_model(config, options.classes)
                                    : detail::pretrained::transformers_model(config, options.classes);
    architecture.has_new_head = options.classes.has_value();
    for (const std::string& key : options.ignored_options) config.ignore({key});
    config.refuse_unknown();
    return {folder, std::move(config), std::move(architecture), options.dtype};
}

}  // namespace tilegrad::models
