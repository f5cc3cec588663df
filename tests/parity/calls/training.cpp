// The calls of suites/training.py.
#include "parity/plain_calls.hpp"

namespace tilegrad::parity {
namespace {

using namespace transforms;

Tensors parts_of(const Annotated& x) { return {x.image, x.boxes, x.mask}; }

Tensors cropped(In image, In boxes, In mask, List region, List size) {
    return parts_of(resized_crop({image, boxes, mask}, {region[0], region[1], region[2], region[3]}, size));
}
Tensors flipped(In image, In boxes, In mask, bool across) {
    return parts_of((across ? horizontal_flip : vertical_flip)({image, boxes, mask}, 1));
}
Tensors turned(In image, In boxes, In mask, double degrees) {
    return parts_of(rotate({image, boxes, mask}, degrees));
}

/// The points after each of three steps down a curved valley.
Tensor lbfgs(In start, double lr, Int max_iter, Int history, optim::LineSearch search) {
    const Tensor x = start.detach().clone().set_requires_grad();
    optim::LBFGS optimizer({x},
                           {.lr = lr, .max_iter = max_iter, .history_size = history, .line_search_fn = search});
    Tensors path;
    for (int step = 0; step < 3; ++step) {
        optimizer.step([&] {
            Tape tape;
            Tensor loss =
                (3 * (x[Slice(1)] - x[Slice(0, -1)].square()).square() + (1 - x[Slice(0, -1)]).square()).sum();
            if (search == optim::LineSearch::None) loss = loss + 10 * x.square().sum();
            tape.backward(loss);
            return loss;
        });
        path.push_back(x.detach().clone());
    }
    return stack(path);
}

Tensor plateau(In scores, bool maximize, Int patience, double threshold, bool is_relative, Int cooldown,
               double min_lr) {
    optim::SGD optimizer({zeros({1}).set_requires_grad()}, {.lr = 1});
    optim::ReduceLROnPlateau schedule(optimizer,
                                      {maximize, 0.5, patience, threshold, is_relative, cooldown, min_lr});
    std::vector<double> rates;
    for (const double score : scores.to_vector<double>()) {
        schedule.step(score);
        rates.push_back(optimizer.lr());
    }
    return from_vector(rates, scores.shape());
}

/// The weight and the scale after each step with these gradients.
Tensor scaler(In gradients, Int interval) {
    const Tensor weight = zeros({}, DType::Float64).set_requires_grad();
    optim::SGD optimizer({weight}, {.lr = 0.5});
    optim::GradScaler scaling({.growth_interval = interval});
    std::vector<double> course;
    for (const double gradient : gradients.to_vector<double>()) {
        Tape tape;
        tape.backward(scaling.scale(weight * gradient));
        scaling.step(optimizer);
        scaling.update();
        optimizer.zero_grad();
        course.insert(course.end(), {weight.item<double>(), scaling.get_scale()});
    }
    return from_vector(course, {std::ssize(course)});
}

/// Two calls in training, and one after it.
Tensor spectral_norm(In x, In weight, In u, In v, bool transposed) {
    const auto thrice = [&](auto layer) {
        layer.to(x.dtype());
        layer.load_state_dict({{"weight_orig", weight}, {"weight_u", u}, {"weight_v", v}});
        layer.weight_orig = weight;
        const Tensors outputs{layer(x), layer(x)};
        layer.eval();
        return stack(outputs[0], outputs[1], layer(x));
    };
    return transposed ? thrice(nn::spectral_norm(nn::ConvTranspose1d(2, 3, 2, {.bias = false})))
                      : thrice(nn::spectral_norm(nn::Conv1d(2, 3, 2, {.bias = false})));
}

const Calls training = {
    PLAIN(cropped),         PLAIN(flipped),
    PLAIN(turned),          PLAIN(adjust_brightness),
    PLAIN(adjust_contrast), PLAIN(adjust_saturation),
    PLAIN(adjust_hue),      PLAIN(lbfgs),
    PLAIN(plateau),         PLAIN(scaler),
    PLAIN(spectral_norm),   {"ops.normalize_image", call(transforms::normalize)},
};

}  // namespace
}  // namespace tilegrad::parity
