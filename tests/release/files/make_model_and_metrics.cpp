// Wrote model.onnx, model_answers.safetensors, metrics.csv and events/ when linked with release 79ab640. They must
// keep opening, so never write them again with a later release.
#include <tilegrad/onnx.hpp>
#include <tilegrad/tilegrad.hpp>

namespace tg = tilegrad;

struct Net : tg::nn::Module {
    TILEGRAD_CHILD(conv, tg::nn::Conv2d(2, 8, 3, {.padding = 1}));
    TILEGRAD_CHILD(norm, tg::nn::BatchNorm2d(8));
    TILEGRAD_CHILD(head, tg::nn::Linear(2, 3));
    tg::Tensor& offset = add_buffer("offset", tg::randn({2, 1, 1}));

    tg::Tensor forward(tg::Tensor x) override {
        x = tg::pixel_shuffle(tg::clamp(norm(conv(x - offset)), -0.5, 1), 2);
        x = tg::interpolate(x, {.scale_factor = {0.7}, .mode = tg::Interpolation::Linear});
        x = tg::interpolate(x, {.scale_factor = {1.05}, .mode = tg::Interpolation::Cubic});
        x = tg::max_pool(tg::pad(x, {0, 1, 0, 1}, tg::PadMode::Constant, 0.25), {.kernel = {2}});
        return head(tg::transpose(tg::flatten(x, 2), 1, 2));
    }
};

int main() {
    tg::manual_seed(0);
    Net net;
    net(tg::randn({4, 2, 5, 5}));  // Moves the running statistics.
    net.eval();
    tg::onnx::save("model.onnx", net, {tg::randn({1, 2, 5, 5})});
    const tg::Tensor x = tg::randn({3, 2, 5, 5});
    tg::Tape tape;
    tg::NamedTensors answers = {{"x", x}, {"y", net(x)}};
    tape.backward(tg::sum(tg::square(answers.at("y"))));
    for (const auto& [name, parameter] : net.named_parameters()) answers["grad:" + name] = parameter.grad();
    tg::save_safetensors("model_answers.safetensors", answers);

    tg::CsvWriter csv("metrics.csv");
    tg::TensorBoardWriter events("events");
    for (int step = 1; step <= 6; ++step) {
        for (tg::MetricsWriter* writer : std::initializer_list<tg::MetricsWriter*>{&csv, &events}) {
            writer->add("loss", 1.0 / step, step);
            if (step % 2 == 0) writer->add("test, \"top 1\"", step * 10, step);
        }
    }
}
