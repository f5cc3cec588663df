// A ten-line training loop. Only the time to compile it is measured.
#include <tilegrad/tilegrad.hpp>

int main() {
    namespace tg = tilegrad;
    tg::nn::Sequential model(tg::nn::Linear(16, 64), tg::nn::Tanh(), tg::nn::Linear(64, 1));
    tg::optim::Adam optimizer(model.parameters());
    const tg::Tensor x = tg::randn({32, 16});
    const tg::Tensor y = tg::randn({32, 1});
    for (int step = 0; step < 100; ++step) {
        tg::Tape tape;
        tape.backward(tg::mse_loss(model(x), y));
        optimizer.step();
        optimizer.zero_grad();
    }
}
