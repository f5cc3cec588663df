// The ready-made networks. ./run bench holds their logits and losses against timm and PyTorch.
#include "tilegrad/models.hpp"

#include "support/testing.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

constexpr models::LlamaOptions small_llama{
    .vocabulary = 11, .depth = 2, .width = 16, .hidden = 24, .heads = 4, .key_value_heads = 2};

/// Every parameter gets a gradient, and a few steps lower the loss on one batch.
void check_learns(nn::Module&& model, const Tensor& input, const Shape& logits) {  // NOLINT(*-not-moved)
    REQUIRE(model(input).shape() == logits);
    const Tensor target = randint(0, logits.back(), {model(input).numel() / logits.back()});
    optim::AdamW optimizer(model.parameters(), {.lr = 1e-3});
    std::vector<double> losses;
    for (int step = 0; step < 4; ++step) {
        optimizer.zero_grad();
        Tape tape;
        const Tensor loss = cross_entropy(flatten(model(input), 0, -2), target);
        tape.backward(loss);
        optimizer.step();
        losses.push_back(loss.item<double>());
    }
    CHECK(std::ranges::all_of(model.parameters(), [](const Tensor& weight) { return weight.grad().defined(); }));
    CHECK(losses.back() < losses.front());
}

}  // namespace

TEST_CASE("each network learns") {
    manual_seed(1);
    const Tensor images = randn({4, 3, 40, 40});
    const Tensor tokens = randint(0, 11, {2, 9});
    check_learns(models::ResNet({.depths = {1, 2, 1, 1}, .width = 4, .classes = 5}), images, {4, 5});
    check_learns(models::ResNet({.depths = {2, 1, 1, 1}, .bottleneck = true, .width = 4, .classes = 5}), images,
                 {4, 5});
    check_learns(models::MobileNetV2({.width = 0.1, .classes = 5}), images, {4, 5});
    check_learns(models::ConvNeXt({.depths = {1, 1, 2, 1}, .widths = {4, 8, 8, 12}, .classes = 5}), images, {4, 5});
    check_learns(models::ViT({.image_size = 40, .patch_size = 8, .depth = 2, .width = 12, .classes = 5}), images,
                 {4, 5});
    check_learns(models::Gpt2({.vocabulary = 11, .positions = 9, .depth = 2, .width = 12, .heads = 3}), tokens,
                 {2, 9, 11});
    check_learns(models::Llama(small_llama), tokens, {2, 9, 11});
}

TEST_CASE("a Llama gives the same logits from its cache, token by token or in runs") {
    models::Llama model(small_llama);
    const Tensor tokens = randint(0, 11, {2, 12});
    const Tensor expected = model(tokens);
    models::KeyValueCache cache;
    for (const int end : {2, 3, 4, 9, 10, 12}) {
        const std::int64_t begin = cache.length();
        CHECK(close(model(slice(tokens, 1, begin, end), cache), slice(expected, 1, begin, end), 1e-5));
    }
    cache.truncate(5);
    CHECK(close(model(slice(tokens, 1, 5, 7), cache), slice(expected, 1, 5, 7), 1e-5));
    CHECK_FAILS(model(randint(0, 11, {3, 1}), cache), "Llama", "2 sequences", "expected 3");
}

TEST_CASE("networks refuse sizes and inputs that do not fit") {
    CHECK_FAILS(models::ResNet({.depths = {1, 0, 1, 1}, .width = 2}), "ResNet", "no blocks");
    CHECK_FAILS(models::MobileNetV2({.width = 0}), "MobileNetV2", "width");
    CHECK_FAILS(models::ViT({.width = 10, .heads = 3}), "ViT", "3 heads");
    CHECK_FAILS(models::ViT({.image_size = 32, .depth = 1, .width = 6})(zeros({1, 3, 16, 16})), "(N, 3, 32, 32)");
    CHECK_FAILS(
        models::Gpt2({.vocabulary = 5, .positions = 4, .depth = 1, .width = 12})(zeros({1, 5}, DType::Int64)),
        "Gpt2", "from 1 to 4");
    CHECK_FAILS(models::Llama({.key_value_heads = 2}), "Llama", "2 key_value_heads");
}
