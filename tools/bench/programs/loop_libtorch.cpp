// loop_tilegrad.cpp with libtorch. Only the time to compile it is measured.
#include <torch/torch.h>

int main() {
    torch::nn::Sequential model(torch::nn::Linear(16, 64), torch::nn::Tanh(), torch::nn::Linear(64, 1));
    torch::optim::Adam optimizer(model->parameters());
    const torch::Tensor x = torch::randn({32, 16});
    const torch::Tensor y = torch::randn({32, 1});
    for (int step = 0; step < 100; ++step) {
        torch::mse_loss(model->forward(x), y).backward();
        optimizer.step();
        optimizer.zero_grad();
    }
}
