#include "segment/scenes.hpp"

#include <tilegrad/tilegrad.hpp>

#include "common/random.hpp"

namespace examples {
namespace {

constexpr int item_size = 28;
/// An item's pixels are those that are brighter than this, out of 255.
constexpr int darkest_item_pixel = 20;

}  // namespace

tg::Example random_scene(const LabelledImages& items) {
    const tg::Tensor image = tg::rand({1, scene_size, scene_size}) * 0.15;
    const tg::Tensor classes = tg::zeros({scene_size, scene_size}, tg::DType::Int64);
    auto* const brightness = image.mutable_data<float>();
    auto* const class_at = classes.mutable_data<std::int64_t>();
    for (std::int64_t left = 2 + random_below(3); left > 0; --left) {
        const std::int64_t item = random_below(items.labels.numel());
        const std::int64_t row = random_below(scene_size - item_size + 1);
        const std::int64_t column = random_below(scene_size - item_size + 1);
        const auto pixels = items.images[item].to_vector<std::uint8_t>();
        const auto label = items.labels[item].item<std::int64_t>();
        for (int i = 0; i < item_size * item_size; ++i) {
            if (pixels[i] <= darkest_item_pixel) continue;
            const std::int64_t place = (row + i / item_size) * scene_size + column + i % item_size;
            brightness[place] = pixels[i] / 255.0F;
            class_at[place] = label + 1;
        }
    }
    return {image, classes};
}

}  // namespace examples
