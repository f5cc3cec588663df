// Networks of real size: a training step, one token of a Llama, and inference on one image.
#pragma once

#include <memory>

#include "job.hpp"
#include "tilegrad/models.hpp"

namespace benchmarks {
namespace models = tg::models;
using Model = std::shared_ptr<tg::nn::Module>;

inline constexpr std::int64_t vocabulary = 8192;
inline constexpr std::int64_t prompt_length = 128;

inline tg::NamedTensors with_state(const tg::nn::Module& model, tg::NamedTensors answers) {
    for (const auto& [key, value] : model.state_dict()) answers["state." + key] = value.clone();
    return answers;
}

inline tg::Tensor images(std::int64_t batch) { return tg::rand({batch, 3, 224, 224}).to(tg::Layout::ChannelsLast); }

inline Model resnet50() {
    return std::make_shared<models::ResNet>(models::ResNetOptions{.depths = {3, 4, 6, 3}, .bottleneck = true});
}

/// How a job runs.
enum class Way {
    Eager,
    Compiled,     ///< Its baseline is eager code.
    Constrained,  ///< Compiled into half of the arena, or as near to that as fits. Its baseline has no limit.
};

using TrainingStep = std::function<tg::Tensor(const tg::Tensor&, const tg::Tensor&)>;

/// The options with the tightest limit, from half of the arena up, that `step` can be compiled for.
inline tg::CompileOptions half_the_arena(const TrainingStep& step, const tg::Tensor& input,
                                         const tg::Tensor& target) {
    const auto memory_for = [&](const tg::ProgramOptions& options) {
        const auto body = [&](const tg::NamedTensors& in) {
            return tg::NamedTensors{{"loss", step(in.at("x"), in.at("y"))}};
        };
        return tg::Program(
                   {{"x", {input.shape(), input.dtype(), input.layout()}}, {"y", {target.shape(), target.dtype()}}},
                   body, options)
            .memory();
    };
    const tg::ProgramMemory usual = memory_for({});
    for (std::size_t percent = 50;; ++percent) {
        const tg::ProgramOptions options{.memory = usual.total_bytes() - usual.arena_bytes * (100 - percent) / 100};
        try {
            memory_for(options);
            return {options};
        } catch (const tg::Error&) {
            if (percent == 100) throw;
        }
    }
}

inline Job training(const Model& model, const tg::Tensor& input, const tg::Tensor& target, Way way) {
    const auto optimizer =
        std::make_shared<tg::optim::AdamW>(model->parameters(), tg::optim::AdamWOptions{.lr = 1e-5});
    const TrainingStep step = [=](const tg::Tensor& x, const tg::Tensor& y) {
        tg::Tape tape;
        tg::Tensor loss = tg::cross_entropy(tg::flatten((*model)(x), 0, -2), y);
        tape.backward(loss);
        optimizer->step();
        optimizer->zero_grad();
        return loss;
    };
    const auto usual = std::make_shared<tg::Compiled<TrainingStep>>(step);
    const auto own = way == Way::Constrained
                         ? std::make_shared<tg::Compiled<TrainingStep>>(step, half_the_arena(step, input, target))
                         : usual;
    const auto run = [=] { return way == Way::Eager ? step(input, target) : (*own)(input, target); };
    Job job{run, [=] {
                tg::NamedTensors answers = with_state(*model, {{"input", input}, {"target", target}});
                answers["logits"] = (*model)(input);
                answers["losses"] = tg::stack({run(), run()});
                answers["trained logits"] = (*model)(input);
                return answers;
            }};
    if (way != Way::Eager)
        job.baseline = [=] { way == Way::Compiled ? step(input, target) : (*usual)(input, target); };
    if (way != Way::Constrained) return job;
    job.figures = [=] {
        const tg::ProgramMemory memory = own->program().memory();
        const auto arena = static_cast<double>(memory.arena_bytes);
        return std::map<std::string, double>{
            {"arena", arena},
            {"usual arena", arena + static_cast<double>(memory.unconstrained_bytes - memory.total_bytes())}};
    };
    return job;
}

inline Job image_training(const Model& model, std::int64_t batch, Way way) {
    return training(model, images(batch), tg::randint(0, 1000, {batch}), way);
}

inline Job text_training(models::Gpt2Options options, std::int64_t batch, Way way) {
    options.vocabulary = vocabulary;
    options.gelu = tg::GeluApproximation::None;
    return training(std::make_shared<models::Gpt2>(options), tg::randint(0, vocabulary, {batch, options.positions}),
                    tg::randint(0, vocabulary, {batch * options.positions}), way);
}

inline Job decoding(tg::DType dtype) {
    const auto model = std::make_shared<models::Llama>();
    const auto cache = std::make_shared<models::KeyValueCache>();
    model->to(dtype);
    const tg::Tensor tokens = tg::randint(0, vocabulary, {1, prompt_length + 1});
    (*model)(tg::slice(tokens, 1, 0, prompt_length), *cache);
    const auto next = [=] {
        cache->truncate(prompt_length);
        return (*model)(tg::slice(tokens, 1, prompt_length, prompt_length + 1), *cache);
    };
    return {next, [=] { return with_state(*model, {{"input", tokens}, {"logits", next()}}); }};
}

inline Job inference(const Model& model, Way way) {
    model->eval();
    const tg::Tensor input = images(1);
    auto forward = [=](const tg::Tensor& x) { return (*model)(x); };
    const auto compiled =
        std::make_shared<tg::Compiled<decltype(forward)>>(forward, tg::CompileOptions{{.fold_batch_norms = true}});
    const auto run = [=] { return way == Way::Eager ? forward(input) : (*compiled)(input); };
    return {run, [=] { return with_state(*model, {{"input", input}, {"logits", run()}}); }};
}

/// A training step takes `batches` times its usual batch.
inline Job network_job(const std::string& name, std::int64_t batches = 1, Way way = Way::Eager) {
    if (name == "ResNet-18") return image_training(std::make_shared<models::ResNet>(), 8 * batches, way);
    if (name == "ResNet-50") return image_training(resnet50(), 4 * batches, way);
    if (name == "MobileNetV2") return image_training(std::make_shared<models::MobileNetV2>(), 8 * batches, way);
    if (name == "ConvNeXt-T") return image_training(std::make_shared<models::ConvNeXt>(), 4 * batches, way);
    if (name == "ViT-Ti") return image_training(std::make_shared<models::ViT>(), 8 * batches, way);
    if (name == "GPT")
        return text_training({.positions = 256, .depth = 6, .width = 384, .heads = 6}, 4 * batches, way);
    if (name == "GPT-long")
        return text_training({.positions = 2048, .depth = 4, .width = 256, .heads = 4}, batches, way);
    if (name == "float32") return decoding(tg::DType::Float32);
    if (name == "bfloat16") return decoding(tg::DType::BFloat16);
    if (name == "inference") return inference(resnet50(), way);
    throw std::invalid_argument("nothing is timed under the name " + name);
}

}  // namespace benchmarks
