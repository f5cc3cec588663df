#pragma once

#include <tilegrad/tilegrad.hpp>

#include "common/fashion_mnist.hpp"
#include "common/random.hpp"

namespace examples {

/// Scenes of one to four items in random sizes: an "image" (1, 64, 64), their "boxes" (K, 4) and their "labels"
/// (K).
class ItemScenes : public tg::NamedDataset {
public:
    static constexpr int side = 64;

    ItemScenes(LabelledImages items, std::int64_t count) : items_(std::move(items)), count_(count) {}

    std::int64_t size() const override { return count_; }

    tg::NamedTensors get(std::int64_t /*index*/) const override {
        const tg::Tensor image = tg::rand({1, side, side}) * 0.15;
        tg::Tensor boxes = tg::zeros({0, 4});
        std::vector<std::int64_t> labels;
        for (std::int64_t tries = 1 + random_below(4); tries > 0; --tries) {
            const std::int64_t item = random_below(items_.labels.numel());
            const std::int64_t length = 18 + random_below(13);
            const tg::Tensor pixels = (items_.images[{item, tg::NewAxis}] / 255)
                                          .interpolate({.size = {length}, .mode = tg::Interpolation::Linear})[0];
            const tg::Tensor corner = tg::randint(0, side - length + 1, {2});
            const tg::Tensor places = (pixels[0] > 0.1).nonzero().flip(1) + corner;
            if (places.size(0) == 0) continue;
            const tg::Tensor box = concat(places.amin(0), places.amax(0) + 1).unsqueeze(0).to(tg::DType::Float32);
            if ((box_iou(box, boxes) > 0.1).any().item<bool>()) continue;
            image[{0, places[{tg::Slice(), 1}], places[{tg::Slice(), 0}]}] = pixels[pixels > 0.1];
            boxes = concat(boxes, box);
            labels.push_back(items_.labels[item].item<std::int64_t>());
        }
        const auto scene = tg::transforms::horizontal_flip({image, boxes}, 0.5);
        return {{"image", scene.image},
                {"boxes", scene.boxes},
                {"labels", tg::from_vector(labels, {std::ssize(labels)})}};
    }

private:
    LabelledImages items_;
    std::int64_t count_;
};

}  // namespace examples
