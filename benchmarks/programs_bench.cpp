// Times what a compiled program gains on elementwise work, and what it takes to make one.
#include "job.hpp"

namespace {

namespace tg = tilegrad;

/// Ten elementwise ops on 32 MiB, their sum and its gradient.
benchmarks::Job elementwise_chain() {
    auto function = [](const tg::Tensor& input) {
        const tg::Tensor x = input.detach().set_requires_grad();
        tg::Tape tape;
        const tg::Tensor total = tg::sum(tg::sigmoid(tg::relu(tg::tanh(x * 1.5 + 0.25) * x - 0.1) * 2 + x) * x);
        tape.backward(total);
        return tg::NamedTensors{{"total", total}, {"gradient", x.grad()}};
    };
    const auto compiled = std::make_shared<tg::Compiled<decltype(function)>>(function);
    const tg::Tensor x = tg::randn({8 << 20});
    for (const auto& [name, y] : function(x)) {
        if (tg::any((*compiled)(x).at(name) != y).item<bool>())
            throw std::runtime_error("the " + name + " differs");
    }
    return {[=] { (*compiled)(x); }, {}, [=] { function(x); }};
}

/// Makes the Program of a training step with 1,000 ops, or with ten times as many in the baseline.
benchmarks::Job capturing() {
    const auto with_layers = [](int layers) {
        const auto model = std::make_shared<tg::nn::Sequential>();
        for (int layer = 0; layer < layers; ++layer)
            model->push_back(tg::nn::Sequential(tg::nn::Linear(64, 64), tg::nn::LayerNorm(64), tg::nn::GELU(),
                                                tg::nn::Dropout(0.1)));
        const auto optimizer = std::make_shared<tg::optim::AdamW>(model->parameters());
        return [=] {
            const tg::Program program({{"x", {{256, 64}}}}, [&](const tg::NamedTensors& in) {
                tg::Tape tape;
                tape.backward(tg::mean((*model)(in.at("x"))));
                optimizer->step();
                optimizer->zero_grad();
                return tg::NamedTensors();
            });
        };
    };
    return {with_layers(250), {}, with_layers(2500)};
}

}  // namespace

int main(int argc, char** argv) {
    return benchmarks::run_job({argv, argv + argc}, [](const std::string& name) {
        if (name != "chain" && name != "capture") throw std::invalid_argument("expected chain or capture");
        return name == "chain" ? elementwise_chain() : capturing();
    });
}
