// The vision transformer (Dosovitskiy et al., 2020), with the parameter names of timm.
#pragma once

#include "tilegrad/tilegrad.hpp"

namespace tilegrad::models {

/// The size of a ViT. The defaults give ViT-Ti/16, and `{.width = 768, .heads = 12}` ViT-B/16.
struct ViTOptions {
    std::int64_t image_size = 224;  ///< The pixels on each side.
    std::int64_t patch_size = 16;   ///< The pixels on each side of what becomes one token.
    std::int64_t depth = 12;        ///< The number of blocks.
    std::int64_t width = 192;       ///< The features of a token.
    std::int64_t heads = 3;         ///< Of the attention. They must divide the width.
    std::int64_t classes = 1000;    ///< The number of logits.
};

}  // namespace tilegrad::models

namespace tilegrad::detail::vit {

inline models::ViTOptions checked(const models::ViTOptions& options) {
    if (options.heads < 1 || options.width % options.heads != 0) {
        throw Error("ViT: got " + std::to_string(options.heads) + " heads; expected a divisor of the width, " +
                    std::to_string(options.width));
    }
    if (options.depth < 1) throw Error("ViT: depth is " + std::to_string(options.depth) + "; expected 1 or more");
    if (options.patch_size < 1 || options.patch_size > options.image_size) {
        throw Error("ViT: patch_size is " + std::to_string(options.patch_size) +
                    "; expected it from 1 to the image_size, " + std::to_string(options.image_size));
    }
    return options;
}

inline nn::Linear dense(std::int64_t in, std::int64_t out) {
    nn::Linear layer(in, out);
    nn::init::normal(layer.weight, 0, 0.02);
    layer.bias.fill(0);
    return layer;
}

struct Attention : nn::Module {
    explicit Attention(const models::ViTOptions& sizes) : options(sizes) {}

    models::ViTOptions options;
    TILEGRAD_CHILD(qkv, dense(options.width, 3 * options.width));
    TILEGRAD_CHILD(proj, dense(options.width, options.width));

    Tensor forward(Tensor x) override {
        Tensors parts = chunk(qkv(x), 3, -1);
        for (Tensor& part : parts)
            part = transpose(reshape(part, {-1, x.size(1), options.heads, options.width / options.heads}), 1, 2);
        return proj(flatten(transpose(scaled_dot_product_attention(parts[0], parts[1], parts[2]), 1, 2), 2));
    }
};

struct Block : nn::Module {
    explicit Block(const models::ViTOptions& sizes) : options(sizes) {
        mlp.push_back("fc1", dense(options.width, 4 * options.width));
        mlp.push_back("act", nn::GELU());
        mlp.push_back("fc2", dense(4 * options.width, options.width));
    }

    models::ViTOptions options;
    TILEGRAD_CHILD(norm1, nn::LayerNorm(options.width, {.eps = 1e-6}));
    TILEGRAD_CHILD(attn, Attention(options));
    TILEGRAD_CHILD(norm2, nn::LayerNorm(options.width, {.eps = 1e-6}));
    TILEGRAD_CHILD(mlp, nn::Sequential());

    Tensor forward(Tensor x) override {
        x = attn(norm1(x)) + x;
        return mlp(norm2(x)) + x;
    }
};

}  // namespace tilegrad::detail::vit

namespace tilegrad::models {

/// Gives logits (N, classes) for images (N, 3, image_size, image_size).
class ViT : public nn::Module {
public:
    explicit ViT(const ViTOptions& options = {}) : options_(detail::vit::checked(options)) {
        patch_embed.push_back("proj",
                              nn::Conv2d(3, options.width, options.patch_size, {.stride = options.patch_size}));
        while (blocks.size() < options.depth) blocks.push_back(detail::vit::Block(options));
    }

    Tensor forward(Tensor x) override {
        if (x.rank() != 4 || x.size(2) != options_.image_size || x.size(3) != options_.image_size) {
            const std::string side = std::to_string(options_.image_size);
            throw Error("ViT: the images have shape " + to_string(x.shape()) + "; expected (N, 3, " + side + ", " +
                        side + ")");
        }
        const Tensor patches = transpose(flatten(patch_embed(x), 2), 1, 2);
        x = concat({broadcast_to(cls_token, {x.size(0), 1, options_.width}), patches}, 1) + pos_embed;
        return head(norm(select(blocks(std::move(x)), 1, 0)));
    }

private:
    ViTOptions options_;
    std::int64_t side_ = options_.image_size / options_.patch_size;
    Tensor& cls_token = add_parameter("cls_token", 1e-6 * randn({1, 1, options_.width}));
    Tensor& pos_embed = add_parameter("pos_embed", 0.02 * randn({1, 1 + (side_ * side_), options_.width}));
    TILEGRAD_CHILD(patch_embed, nn::Sequential());
    TILEGRAD_CHILD(blocks, nn::Sequential());
    TILEGRAD_CHILD(norm, nn::LayerNorm(options_.width, {.eps = 1e-6}));
    TILEGRAD_CHILD(head, detail::vit::dense(options_.width, options_.classes));
};

}  // namespace tilegrad::models
