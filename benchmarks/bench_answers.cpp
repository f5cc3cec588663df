// bench_answers NAME FILE: saves the inputs and the results of what is timed under NAME, for the peers to check.
#include <algorithm>
#include <iostream>

#include "reference_models.hpp"
#include "workload_files.hpp"

using namespace benchmarks;

namespace {

tg::NamedTensors workload_answers(const Json& entry) {
    const Op op = op_of(entry.at("op"), entry.at("args"));
    const tg::Tensor input = tg::rand(list<std::int64_t>(entry, "shape"));
    const tg::Tensor dy = tg::rand(op(input).shape());
    tg::NamedTensors answers{{"x", input}, {"dy", dy}};
    for (const tg::Layout layout : {tg::Layout::ChannelsFirst, tg::Layout::ChannelsLast}) {
        const tg::Tensor x = input.to(layout).detach().set_requires_grad();
        tg::Tape tape;
        const tg::Tensor y = op(x);
        answers[std::string(to_string(layout)) + ".dx"] = tape.gradient(y, {x}, dy.to(layout))[0];
        answers[std::string(to_string(layout)) + ".y"] = y;
    }
    return answers;
}

tg::NamedTensors model_answers(std::string_view name) {
    Training training = reference_training(name);
    tg::NamedTensors answers{{"input", training.input}, {"target", training.target}};
    for (const auto& [key, value] : training.model->state_dict()) answers["state." + key] = value.clone();
    answers["losses"] = tg::stack({training.step(), training.step(), training.step()});
    return answers;
}

tg::NamedTensors answers_for(const std::string& name) {
    if (name == "chain") {
        const Chain chain;
        chain.step();
        return {{"gradient", chain.scale.grad()}};
    }
    if (std::ranges::count(reference_models, name) + std::ranges::count(varied_models, name) > 0)
        return model_answers(name);
    for (const Json& entry : read_workloads()) {
        if (entry.at("name") == name) return workload_answers(entry);
    }
    throw std::invalid_argument("nothing is timed under the name " + name);
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 3) throw std::invalid_argument("expected a name and a file to write");
    tg::manual_seed(0);
    tg::save_safetensors(argv[2], answers_for(argv[1]));
} catch (const std::exception& error) {
    std::cerr << "bench_answers: " << error.what() << '\n';
    return 1;
}
