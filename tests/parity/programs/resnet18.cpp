// resnet18 WEIGHTS IMAGES LOGITS: a ResNet-18 with the parameter names of timm and torchvision.
#include <iostream>
#include <tilegrad/tilegrad.hpp>

namespace tg = tilegrad;
namespace nn = tilegrad::nn;

namespace {

nn::Conv2d conv(int in, int out, int kernel, int stride) {
    return {in, out, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}};
}

struct BasicBlock : nn::Module {
    BasicBlock(int in_channels, int out_channels) : in(in_channels), out(out_channels) {}

    int in;
    int out;
    int stride = in == out ? 1 : 2;
    TILEGRAD_CHILD(conv1, conv(in, out, 3, stride));
    TILEGRAD_CHILD(bn1, nn::BatchNorm2d(out));
    TILEGRAD_CHILD(conv2, conv(out, out, 3, 1));
    TILEGRAD_CHILD(bn2, nn::BatchNorm2d(out));
    TILEGRAD_CHILD(downsample,
                   in == out ? nn::Sequential() : nn::Sequential(conv(in, out, 1, stride), nn::BatchNorm2d(out)));

    tg::Tensor forward(tg::Tensor x) override {
        return tg::relu(bn2(conv2(tg::relu(bn1(conv1(x))))) + downsample(x));
    }
};

nn::Sequential stage(int in, int out) { return nn::Sequential(BasicBlock(in, out), BasicBlock(out, out)); }

struct ResNet18 : nn::Module {
    TILEGRAD_CHILD(conv1, conv(3, 64, 7, 2));
    TILEGRAD_CHILD(bn1, nn::BatchNorm2d(64));
    TILEGRAD_CHILD(maxpool, nn::MaxPool2d(3, {.stride = 2, .padding = 1}));
    TILEGRAD_CHILD(layer1, stage(64, 64));
    TILEGRAD_CHILD(layer2, stage(64, 128));
    TILEGRAD_CHILD(layer3, stage(128, 256));
    TILEGRAD_CHILD(layer4, stage(256, 512));
    TILEGRAD_CHILD(fc, nn::Linear(512, 1000));

    tg::Tensor forward(tg::Tensor x) override {
        x = layer4(layer3(layer2(layer1(maxpool(tg::relu(bn1(conv1(x))))))));
        return fc(tg::flatten(tg::global_avg_pool(x), 1));
    }
};

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 4) throw tg::Error("usage: resnet18 WEIGHTS.safetensors IMAGES.npy LOGITS.npy");
    ResNet18 model;
    model.load_state_dict(tg::load_safetensors(argv[1]));
    model.eval();
    tg::save_npy(argv[3], model(tg::load_npy(argv[2])));
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
