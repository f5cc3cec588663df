#pragma once

#include "detect/scenes.hpp"

namespace examples {

/// The boxes (K, 4) that were found in one image, with their scores and labels, by falling score.
struct Detections {
    tg::Tensor boxes;
    tg::Tensor scores;
    tg::Tensor labels;
};

/// Each cell of an 8x8 grid gives a score for each class, and its distances to the four sides of a box.
class Detector : public tg::nn::Module {
public:
    /// (N, cells, 14): ten logits, and then a box.
    tg::Tensor forward(tg::Tensor x) override {
        const tg::Tensors parts = head_(body_(x)).flatten(2).transpose().split({10, 4}, 2);
        const tg::Tensors reaches = (parts[1].softplus() * 16).chunk(2, 2);
        return concat(parts[0] - 4, centres_ - reaches[0], centres_ + reaches[1], 2);
    }

    /// A cell answers for the box whose middle is nearest, if that is within a cell's width. Padding has the label
    /// -1.
    tg::Tensor loss(const tg::Tensor& output, const tg::Tensor& boxes, const tg::Tensor& labels) const {
        const tg::Tensors ends = boxes.chunk(2, 2);
        const tg::Tensor distances =
            cdist(centres_, (ends[0] + ends[1]) / 2).masked_fill((labels < 0).unsqueeze(1), 99);
        const auto [distance, nearest] = distances.min(2);
        const tg::Tensor answers = distance < 8;
        const tg::Tensor classes = labels.gather(1, nearest).unsqueeze(2) == tg::arange(10);
        const tg::Tensor wanted = boxes.gather(1, nearest.unsqueeze(2).expand({-1, -1, 4}));
        const tg::Tensors parts = output.split({10, 4}, 2);
        const tg::Tensor naming = sigmoid_focal_loss(parts[0], classes & answers.unsqueeze(2)).sum();
        const tg::Tensor placing = (parts[1][answers] - wanted[answers]).abs().sum() / 32;
        return (naming + placing) / answers.sum().maximum(1);
    }

    /// Of one image's row of the output.
    static Detections detections(const tg::Tensor& output) {
        const auto [scores, labels] = output[{tg::Slice(), tg::Slice(0, 10)}].sigmoid().max(1);
        const tg::Tensor boxes = output[{tg::Slice(), tg::Slice(10)}];
        const tg::Tensor distinct = nms(boxes, scores, 0.3);
        const tg::Tensor kept = distinct[scores[distinct] > 0.3];
        return {boxes[kept], scores[kept], labels[kept]};
    }

private:
    static tg::nn::Sequential stage(std::int64_t in, std::int64_t out, std::int64_t stride) {
        return tg::nn::Sequential(tg::nn::Conv2d(in, out, 3, {.stride = stride, .padding = 1, .bias = false}),
                                  tg::nn::BatchNorm2d(out), tg::nn::ReLU());
    }

    tg::nn::Sequential& body_ = add("body", tg::nn::Sequential(stage(1, 16, 2), stage(16, 32, 2), stage(32, 32, 1),
                                                               stage(32, 64, 2), stage(64, 64, 1)));
    tg::nn::Conv2d& head_ = add("head", tg::nn::Conv2d(64, 14, 1));
    /// The (x, y) of each cell.
    tg::Tensor centres_ =
        stack(meshgrid(tg::Tensors(2, tg::arange(4.0, ItemScenes::side, 8)), tg::GridIndexing::XY), 2)
            .flatten(0, 1);
};

}  // namespace examples
