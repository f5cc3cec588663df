// What a user's program does: it trains, loads the model folder that its argument names, and uses an OpenCL device.
#include <filesystem>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>
#include <tilegrad/extend.hpp>
#include <tilegrad/models.hpp>
#include <tilegrad/tilegrad.hpp>

#if __has_include(<ops/conv/conv.hpp>) || __has_include(<framework/tensor.hpp>)
#error "tilegrad put its folders on the include path"
#endif

namespace tg = tilegrad;

namespace {

void expect(bool holds, const std::string& what) {
    if (!holds) throw std::runtime_error("expected " + what);
}

/// Fits a linear model to a random linear map on the current device, and returns the last loss without reading it.
tg::Tensor train(tg::nn::Linear& model) {
    const tg::Tensor x = tg::randn({128, 100});
    const tg::Tensor y = tg::matmul(x, tg::randn({100, 100})) / 10;
    tg::optim::Adam optimizer(model.parameters(), {.lr = 0.02});
    for (int step = 0; step < 300; ++step) {
        tg::Tape tape;
        tape.backward(tg::mse_loss(model(x), y));
        optimizer.step();
        optimizer.zero_grad();
    }
    return tg::mse_loss(model(x), y);
}

void train_and_save() {
    tg::nn::Linear model(100, 100);
    const auto loss = train(model).item<float>();
    std::cout << "loss " << loss << " on " << tg::current_device().name() << '\n';
    expect(loss < 0.01, "the model to learn");

    tg::save_safetensors("weights.safetensors", model.state_dict());
    tg::nn::Linear loaded(100, 100);
    loaded.load_state_dict(tg::load_safetensors("weights.safetensors"));
    const tg::Tensor x = tg::randn({8, 100});
    expect(tg::mse_loss(loaded(x), model(x)).item<float>() == 0, "the weights to survive a file");
}

/// The folder's answers.safetensors holds an input, and the output that transformers gives for it.
void load_model_folder(const std::filesystem::path& folder) {
    const tg::Pretrained pretrained = tg::models::load_pretrained(folder, {.dtype = tg::DType::Float32});
    const tg::NamedTensors answers = tg::load_safetensors(folder / "answers.safetensors");
    const auto error = tg::mse_loss(pretrained.model()(answers.at("input")), answers.at("output")).item<float>();
    std::cout << "mean squared error " << error << " against transformers\n";
    expect(error < 1e-10, "the outputs of transformers");
}

void train_on_opencl() {
    tg::nn::Linear model(100, 100);
    const tg::DeviceScope scope(tg::Device::named("opencl"));
    const tg::Profiler profiler;
    const tg::Tensor result = train(model);
    // An op that fell back to the host would download its operands, of which the smallest is the 400-byte bias.
    const tg::Transfers training = profiler.transfers();
    expect(training.uploads > 0 && training.downloaded_bytes < 400, "the training to stay on the OpenCL device");
    const auto loss = result.item<float>();
    expect(profiler.transfers().downloads == training.downloads + 1, "the loss to come from the OpenCL device");
    std::cout << "loss " << loss << " on " << tg::current_device().name() << '\n';
    expect(loss < 0.01, "the model to learn on OpenCL");
}

}  // namespace

int main(int argc, char** argv) try {
    expect(argc == 2, "a model folder as the only argument");
    tg::manual_seed(0);
    expect(tg::registered_ops().size() > 50, "a static link to keep the registry's ops");
    // An empty archive, so that the program needs libzip too.
    std::ofstream("empty.npz") << "PK\5\6" << std::string(18, '\0');
    expect(tg::load_npz("empty.npz").empty(), "an empty archive to hold no tensor");

    train_and_save();
    load_model_folder(argv[1]);
    train_on_opencl();
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
