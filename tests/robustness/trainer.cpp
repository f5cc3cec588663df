#include "robustness/trainer.hpp"

#include "tilegrad/io/stored.hpp"

namespace tilegrad::testing {
namespace {

NamedTensors seeded_batch(std::uint64_t seed, const Shape& images) {
    manual_seed(seed);
    return {{"x", randn(images)}, {"y", randint(0, 5, {images[0]})}};
}

}  // namespace

Tensor MixedNet::forward(Tensor x) {
    x = nn::recompute(block, relu(norm(stem(std::move(x)))));
    x = interpolate(max_pool(x, {.kernel = {2}}), {.scale_factor = {1.5}, .mode = Interpolation::Linear});
    x = adaptive_avg_pool(group(std::move(x)), {4});
    return head(layer_norm(hidden(reshape(x, {x.size(0), 128})), {96}));
}

Trainer::Trainer(std::uint64_t seed, const Shape& images)
    : batch(seeded_batch(seed, images)), optimizer(model.stem.parameters(), {.lr = 0.01}) {
    const Tensors all = model.parameters();
    optimizer.add_group({all.begin() + 2, all.end()}, {.lr = 0.003});
}

Tensor Trainer::step(const Tensor& x, const Tensor& y) {
    Tape tape;
    Tensor loss = cross_entropy(model(x), y);
    tape.backward(loss);
    optimizer.step();
    optimizer.zero_grad();
    return loss;
}

Program Trainer::captured() {
    return {{{"x", {batch.at("x").shape()}}, {"y", {batch.at("y").shape(), DType::Int64}}},
            [this](const NamedTensors& in) -> NamedTensors { return {{"loss", step(in.at("x"), in.at("y"))}}; }};
}

NamedTensors Trainer::weights() const {
    NamedTensors all = optimizer.state_dict();
    all.merge(model.named_parameters());
    return all;
}

NamedTensors Trainer::state() const {
    NamedTensors all = weights();
    all.merge(model.named_buffers());
    return all;
}

std::string bits_of(const Tensors& tensors) {
    std::string bits;
    for (const Tensor& x : tensors) bits += x.defined() ? detail::RowMajorBytes(x).view() : "none";
    return bits;
}

std::string bits_of(const NamedTensors& tensors) {
    Tensors values;
    for (const auto& [name, x] : tensors) values.push_back(x);
    return bits_of(values);
}

}  // namespace tilegrad::testing
