// train_model NAME FOLDER: takes Adam steps from FOLDER/start.safetensors on FOLDER/batches.safetensors, and writes
// the losses, the trained state and the output in eval mode.
#include <iostream>

#include "char_lm/model.hpp"
#include "classify/model.hpp"
#include "segment/model.hpp"
#include "superres/model.hpp"

namespace tg = tilegrad;
namespace nn = tilegrad::nn;

namespace {

std::unique_ptr<nn::Module> model_named(const std::string& name) {
    if (name == "superres") return std::make_unique<examples::SuperResolution>();
    if (name == "cnn") return std::make_unique<examples::Cnn>();
    if (name == "unet") return std::make_unique<examples::UNet>();
    if (name == "transformer") {
        return std::make_unique<examples::CharTransformer>(
            examples::TransformerShape{.vocabulary = 50, .dropout = 0});
    }
    return std::make_unique<nn::Sequential>(nn::Linear(16, 64), nn::Tanh(), nn::Linear(64, 64), nn::Tanh(),
                                            nn::Linear(64, 1));
}

tg::Tensor loss_of(const std::string& name, const tg::Tensor& output, const tg::Tensor& target) {
    if (tg::is_floating(target.dtype())) return tg::mse_loss(output, target);
    return tg::cross_entropy(name == "transformer" ? tg::transpose(output) : output, target);
}

void train(const std::string& name, const std::filesystem::path& folder) {
    const std::unique_ptr<nn::Module> model = model_named(name);
    model->load_state_dict(tg::load_safetensors(folder / "start.safetensors"));
    tg::NamedTensors batches = tg::load_safetensors(folder / "batches.safetensors");
    tg::optim::Adam optimizer(model->parameters());
    tg::Tensors losses;
    for (std::int64_t step = 0; step < batches["inputs"].size(0); ++step) {
        tg::Tape tape;
        losses.push_back(loss_of(name, (*model)(batches["inputs"][step]), batches["targets"][step]));
        tape.backward(losses.back());
        optimizer.step();
        optimizer.zero_grad();
    }
    model->eval();
    tg::save_safetensors(folder / "end.safetensors", model->state_dict());
    tg::save_safetensors(folder / "results.safetensors",
                         {{"losses", tg::stack(losses)}, {"output", (*model)(batches["inputs"][0])}});
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 3) throw tg::Error("usage: train_model NAME FOLDER");
    train(argv[1], argv[2]);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
