// The C++ side of the ONNX suites of tools/parity.

#include <algorithm>
#include <cstdio>

#include "onnx/export_cases.hpp"
#include "onnx/node_cases.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/format.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/io/safetensors.hpp"
#include "tilegrad/onnx.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
namespace fs = std::filesystem;

namespace {

void print_line(const std::string& name, const char* verdict, std::string reason) {
    std::ranges::replace(reason, '\n', ';');
    fmt::print("{}\t{}\t{}\n", name, verdict, reason);
    std::fflush(stdout);
}

/// Prints a verdict for each backend test in `folder`.
void run_node_cases(const fs::path& folder) {
    constexpr const char* verdicts[] = {"passed", "refused", "failed"};
    for (const auto& entry : fs::directory_iterator(folder)) {
        const auto [kind, reason] = run_node_case(entry.path());
        print_line(entry.path().filename(), verdicts[static_cast<int>(kind)], reason);
    }
}

/// Runs model.onnx on "x" of given.safetensors, and back from "dy". Writes the results, and the model again.
void differentiate(const fs::path& folder) {
    onnx::Model model = onnx::load(folder / "model.onnx");
    NamedTensors given = load_safetensors(folder / "given.safetensors");
    Tensor x = given.at("x").set_requires_grad(is_floating(given.at("x").dtype()));
    Tape tape;
    NamedTensors results = {{"y", model(x)}};
    tape.backward(results.at("y"), given.at("dy"));
    if (x.requires_grad()) results["dx"] = x.grad();
    for (const auto& [name, parameter] : model.named_parameters()) {
        results["value:" + name] = parameter;
        results["grad:" + name] = parameter.grad();
    }
    save_safetensors(folder / "results.safetensors", results);
    model.save(folder / "saved" / "model.onnx");
}

/// Writes NAME.onnx for each case, and NAME.safetensors with inputs and our outputs for them, by their numbers.
void export_cases(const fs::path& folder, int random_count) {
    for (const auto& cases : {model_export_cases(), dynamic_export_cases(), registry_export_cases(),
                              random_export_cases(random_count)}) {
        for (const ExportCase& next : cases) {
            NamedTensors values;
            const Tensors outputs = next.function(next.others);
            for (std::size_t i = 0; i < outputs.size(); ++i) values[fmt::format("y{}", i)] = outputs[i];
            for (std::size_t i = 0; i < next.others.size(); ++i) values[fmt::format("x{}", i)] = next.others[i];
            try {
                onnx::save(folder / (next.name + ".onnx"), next.function, next.samples, next.options);
                save_safetensors(folder / (next.name + ".safetensors"), values);
                print_line(next.name, "written", "");
            } catch (const Error& error) {
                print_line(next.name, is_expected_refusal(next, error.what()) ? "refused" : "failed", error.what());
            }
        }
    }
}

}  // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.size() == 2 && words[0] == "nodes") {
        run_node_cases(words[1]);
    } else if (words.size() > 2 && words[0] == "cut") {
        const fs::path folder = words[1];
        onnx::load(folder / "model.onnx", {.outputs = {words.begin() + 2, words.end()}}).save(folder / "cut.onnx");
    } else if (words.size() == 2 && words[0] == "run") {
        const fs::path folder = words[1];
        save_safetensors(folder / "results.safetensors",
                         onnx::load(folder / "model.onnx").run(load_safetensors(folder / "given.safetensors")));
    } else if (words.size() == 2 && words[0] == "differentiate") {
        differentiate(words[1]);
    } else if (words.size() == 4 && words[0] == "export") {
        manual_seed(std::stoull(words[2]));
        export_cases(words[1], std::stoi(words[3]));
    } else {
        throw std::invalid_argument(
            "usage: onnx nodes FOLDER | cut FOLDER NAME... | run FOLDER | differentiate FOLDER | export FOLDER "
            "SEED COUNT");
    }
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
