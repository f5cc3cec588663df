// Answers a file of cases for tools/parity: driver CASES ANSWERS

#include <cstdio>

#include "parity/cases.hpp"
#include "tilegrad/framework/format.hpp"
#include "tilegrad/io/safetensors.hpp"

using namespace tilegrad;
using parity::Json;

int main(int argc, char** argv) try {
    if (argc != 3) throw std::invalid_argument("usage: driver CASES ANSWERS");
    NamedTensors tensors;
    Json records = Json::array();
    for (const parity::Case& question : parity::read_cases(argv[1])) {
        const std::size_t number = records.size();
        // After a crash, the last line names the case.
        fmt::print(stderr, "case {}: {}\n", number, question.record.dump());
        const parity::Answer ours = parity::answer(question);
        for (std::size_t i = 0; i < ours.outputs.size(); ++i)
            tensors[fmt::format("{}.y{}", number, i)] = ours.outputs[i];
        for (std::size_t i = 0; i < ours.grads.size(); ++i) {
            if (ours.grads[i].defined()) tensors[fmt::format("{}.dx{}", number, i)] = ours.grads[i];
        }
        records.push_back(
            {{"outputs", ours.outputs.size()}, {"error", ours.error}, {"difference", ours.difference}});
    }
    save_safetensors(argv[2], tensors, {{"answers", records.dump()}});
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
