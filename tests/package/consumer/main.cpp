// Trains a small model, and succeeds if it learned and its weights survive a file.
#include <fstream>
#include <iostream>
#include <tilegrad/extend.hpp>
#include <tilegrad/tilegrad.hpp>

#if __has_include(<ops/conv/conv.hpp>) || __has_include(<framework/tensor.hpp>)
#error "tilegrad put its folders on the include path"
#endif

namespace tg = tilegrad;

int main() {
    tg::manual_seed(0);
    const tg::Tensor x = tg::randn({128, 100});
    const tg::Tensor y = tg::matmul(x, tg::randn({100, 100})) / 10;
    tg::nn::Linear model(100, 100);
    tg::optim::Adam optimizer(model.parameters(), {.lr = 0.02});
    for (int step = 0; step < 300; ++step) {
        tg::Tape tape;
        tape.backward(tg::mse_loss(model(x), y));
        optimizer.step();
        optimizer.zero_grad();
    }
    tg::save_safetensors("weights.safetensors", model.state_dict());
    tg::nn::Linear loaded(100, 100);
    loaded.load_state_dict(tg::load_safetensors("weights.safetensors"));
    // An empty archive, so that the program needs libzip too.
    std::ofstream("empty.npz") << "PK\5\6" << std::string(18, '\0');
    if (!tg::load_npz("empty.npz").empty()) return 1;
    const auto loss = tg::mse_loss(loaded(x), y).item<double>();
    std::cout << "loss " << loss << ", " << tg::registered_ops().size() << " ops\n";
    return loss < 0.01 && tg::registered_ops().size() > 50 ? 0 : 1;
}
