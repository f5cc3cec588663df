// pretrained MODEL INPUTS RESULTS COPY [CLASSES]: loads a model in float32 or the input's float64, and saves its
// output for "input", the gradients of that output's sum weighted by "weights", and the model itself. The gradients
// are saved as a model too, so that they get the published names.
#include <iostream>
#include <tilegrad/models.hpp>

namespace tg = tilegrad;

int main(int argc, char** argv) try {
    if (argc != 5 && argc != 6) throw tg::Error("usage: pretrained MODEL INPUTS RESULTS COPY [CLASSES]");
    const tg::NamedTensors inputs = tg::load_safetensors(argv[2]);
    const bool is_wide = inputs.at("input").dtype() == tg::DType::Float64;
    tg::models::PretrainedOptions options{.dtype = is_wide ? tg::DType::Float64 : tg::DType::Float32};
    if (argc == 6) options.classes = std::stoll(argv[5]);
    tg::Pretrained pretrained = tg::models::load_pretrained(argv[1], options);
    const std::filesystem::path copy = argv[4];
    pretrained.save(copy / "model");

    {
        tg::Tape tape;
        const tg::Tensor output = pretrained.model()(inputs.at("input"));
        tg::save_safetensors(argv[3], {{"output", output}});
        if (!inputs.contains("weights")) return 0;
        tape.backward(tg::sum(output * inputs.at("weights")));
    }
    for (const tg::Tensor& parameter : pretrained.model().parameters()) parameter.copy_from(parameter.grad());
    pretrained.save(copy / "gradients");
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
