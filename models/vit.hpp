// The vision transformer (Dosovitskiy et al., 2020) and DINOv2 (Oquab et al., 2023), with the parameter names of
// timm.
#pragma once

#include "tilegrad/tilegrad.hpp"

namespace tilegrad::models {

/// The size of a ViT. The defaults give ViT-Ti/16, and `{.width = 768, .heads = 12}` ViT-B/16.
struct ViTOptions {
    std::int64_t image_size = 224;  ///< The height and width of the input, in pixels.
    std::int64_t patch_size = 16;   ///< The height and width of a patch, which becomes one token.
    std::int64_t depth = 12;        ///< The number of blocks.
    std::int64_t width = 192;       ///< The embedding size.
    std::int64_t heads = 3;         ///< The number of attention heads. It must divide `width`.
    /// The number of output classes. With 0, the model returns the class token's features.
    std::int64_t classes = 1000;
    bool layer_scale = false;  ///< Scales each residual branch by a learned factor per feature, as in DINOv2.
    bool any_size = false;  ///< Accepts other image sizes, by resizing the position embeddings with a cubic filter.
    bool pools_patches = false;  ///< The head takes the mean of the patch tokens as well as the class token.
    double eps = 1e-6;           ///< The epsilon of the normalization layers.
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

/// A factor for each feature, or nothing.
struct LayerScale : nn::Module {
    explicit LayerScale(const models::ViTOptions& options)
        : gamma(add_parameter("gamma", options.layer_scale ? full({options.width}, 1e-5) : Tensor())) {}

    Tensor& gamma;

    Tensor forward(Tensor x) override { return gamma.defined() ? x * gamma : x; }
};

struct Block : nn::Module {
    explicit Block(const models::ViTOptions& sizes) : options(sizes) {
        mlp.push_back("fc1", dense(options.width, 4 * options.width));
        mlp.push_back("act", nn::GELU());
        mlp.push_back("fc2", dense(4 * options.width, options.width));
    }

    models::ViTOptions options;
    TILEGRAD_CHILD(norm1, nn::LayerNorm(options.width, {.eps = options.eps}));
    TILEGRAD_CHILD(attn, Attention(options));
    TILEGRAD_CHILD(ls1, LayerScale(options));
    TILEGRAD_CHILD(norm2, nn::LayerNorm(options.width, {.eps = options.eps}));
    TILEGRAD_CHILD(mlp, nn::Sequential());
    TILEGRAD_CHILD(ls2, LayerScale(options));

    Tensor forward(Tensor x) override {
        x = ls1(attn(norm1(x))) + x;
        return ls2(mlp(norm2(x))) + x;
    }
};

}  // namespace tilegrad::detail::vit

namespace tilegrad::models {

/// An image classifier that maps images (N, 3, image_size, image_size) to logits (N, classes).
class ViT : public nn::Module {
public:
    explicit ViT(const ViTOptions& options = {}) : options_(detail::vit::checked(options)) {
        patch_embed.push_back("proj",
                              nn::Conv2d(3, options.width, options.patch_size, {.stride = options.patch_size}));
        while (blocks.size() < options.depth) blocks.push_back(detail::vit::Block(options));
    }

    Tensor forward(Tensor x) override {
        const Tensor all = tokens(x);
        x = norm(select(all, 1, 0));
        if (head == nullptr) return x;
        if (options_.pools_patches) x = concat({x, mean(norm(slice(all, 1, 1, all.size(1))), {1})}, 1);
        return (*head)(x);
    }

    /// The final features of the class token and of each patch, as (N, 1 + patches, width).
    Tensor features(const Tensor& images) {
        return call([&] { return norm(tokens(images)); });
    }

private:
    Tensor tokens(const Tensor& x) {
        if (x.rank() != 4 ||
            (!options_.any_size && (x.size(2) != options_.image_size || x.size(3) != options_.image_size))) {
            const std::string side = std::to_string(options_.image_size);
            throw Error("ViT: the images have shape " + to_string(x.shape()) + "; expected (N, 3, " +
                        (options_.any_size ? "H, W" : side + ", " + side) + ")");
        }
        const Tensor grid = patch_embed(x);
        const Tensor first = broadcast_to(cls_token, {x.size(0), 1, options_.width});
        return blocks(concat({first, transpose(flatten(grid, 2), 1, 2)}, 1) +
                      positions(grid.size(2), grid.size(3)));
    }

    Tensor positions(std::int64_t rows, std::int64_t columns) const {
        if (rows == side_ && columns == side_) return pos_embed;
        const Tensor grid =
            permute(reshape(slice(pos_embed, 1, 1, pos_embed.size(1)), {1, side_, side_, -1}), {0, 3, 1, 2});
        const Tensor resized = interpolate(grid, {.size = {rows, columns}, .mode = Interpolation::Cubic});
        return concat({slice(pos_embed, 1, 0, 1), transpose(flatten(resized, 2), 1, 2)}, 1);
    }

    ViTOptions options_;
    std::int64_t side_ = options_.image_size / options_.patch_size;
    Tensor& cls_token = add_parameter("cls_token", 1e-6 * randn({1, 1, options_.width}));
    Tensor& pos_embed = add_parameter("pos_embed", 0.02 * randn({1, 1 + (side_ * side_), options_.width}));
    TILEGRAD_CHILD(patch_embed, nn::Sequential());
    TILEGRAD_CHILD(blocks, nn::Sequential());
    TILEGRAD_CHILD(norm, nn::LayerNorm(options_.width, {.eps = options_.eps}));
    nn::Linear* head =
        options_.classes == 0
            ? nullptr
            : &add("head", detail::vit::dense(options_.width*(options_.pools_patches ? 2 : 1), options_.classes));
};

}  // namespace tilegrad::models
