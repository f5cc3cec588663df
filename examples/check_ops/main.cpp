// Prints the gradient checker's verdict on every registered op.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <tilegrad/tilegrad.hpp>

namespace tg = tilegrad;

namespace {

struct Verdict {
    int checks = 0;
    int kinks = 0;
    std::string failures;  ///< The reports of the checks that failed.
};

bool is_floating(const tg::Tensor& x) { return x.defined() && tg::is_floating(x.dtype()); }

Verdict check(const tg::RegisteredOp& op, int order, std::uint64_t seeds) {
    Verdict verdict;
    for (std::uint64_t seed = 0; seed < seeds; ++seed) {
        tg::manual_seed(seed);
        int number = 0;
        for (auto [function, inputs] : op.samples()) {
            ++number;
            // A check in float32 covers the float64 kernels too.
            for (tg::Tensor& x : inputs) x = is_floating(x) ? x.to(tg::DType::Float32) : x;
            if (std::ranges::none_of(inputs, is_floating) || !is_floating(function(inputs))) continue;
            const tg::GradReport report = tg::check_grad(function, inputs, {.order = order, .seed = seed});
            ++verdict.checks;
            verdict.kinks += report.kink ? 1 : 0;
            if (!report) verdict.failures += fmt::format("seed {}, sample {}: {}", seed, number, to_string(report));
        }
    }
    return verdict;
}

}  // namespace

int main(int argc, char** argv) try {
    auto ops = tg::registered_ops();
    std::vector<std::string> known;
    for (const tg::RegisteredOp& op : ops) known.push_back(op.name);
    std::vector<std::string> names;
    int order = 2;
    std::uint64_t seeds = 1;
    CLI::App app("Checks the gradients of the registered ops on their samples.");
    app.add_option("ops", names, "The ops to check; all if none is named")
        ->check(CLI::IsMember(known).description(""));
    app.add_option("--order", order, "The highest derivative")->check(CLI::Range(1, 4))->capture_default_str();
    app.add_option("--seeds", seeds, "How many times to draw the samples")
        ->check(CLI::Range(1, 1'000'000))
        ->capture_default_str();
    CLI11_PARSE(app, argc, argv);
    if (!names.empty()) std::erase_if(ops, [&](const auto& op) { return std::ranges::count(names, op.name) == 0; });

    int failed = 0;
    for (const tg::RegisteredOp& op : ops) {
        const Verdict verdict = check(op, order, seeds);
        failed += verdict.failures.empty() ? 0 : 1;
        const std::string detail =
            fmt::format("{:<7} {} {}{}", verdict.failures.empty() ? "passed" : "FAILED", verdict.checks,
                        verdict.checks == 1 ? "sample" : "samples",
                        verdict.kinks > 0 ? fmt::format(", {} at a kink", verdict.kinks) : "");
        std::cout << fmt::format("{:<32} {}\n", op.name, verdict.checks > 0 ? detail : "has no gradient")
                  << verdict.failures << std::flush;
    }
    std::cout << fmt::format("\n{} ops, {} failed, up to order {}\n", ops.size(), failed, order);
    return failed == 0 ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
