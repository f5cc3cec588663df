// Prints the gradient checker's verdict on every registered op.
#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <tilegrad/tilegrad.hpp>

#include "common/flags.hpp"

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

void check_all(const std::string& only, int order, std::uint64_t seeds) {
    auto ops = tg::registered_ops();
    if (!only.empty()) std::erase_if(ops, [&](const tg::RegisteredOp& op) { return op.name != only; });
    if (ops.empty())
        throw tg::Error("check_ops: no op is named '" + only + "'. Run without --op to see all the names");
    int failed = 0;
    for (const tg::RegisteredOp& op : ops) {
        const Verdict verdict = check(op, order, seeds);
        failed += verdict.failures.empty() ? 0 : 1;
        const std::string detail =
            fmt::format("{:<7} {} {}{}", verdict.failures.empty() ? "passed" : "FAILED", verdict.checks,
                        verdict.checks == 1 ? "sample" : "samples",
                        verdict.kinks > 0 ? fmt::format(", {} at a kink (not differentiable)", verdict.kinks) : "");
        std::cout << fmt::format("{:<32} {}\n", op.name, verdict.checks > 0 ? detail : "has no gradient")
                  << verdict.failures << std::flush;
    }
    std::cout << fmt::format("\n{} ops, {} failed, up to order {}\n", ops.size(), failed, order);
    if (failed > 0) throw tg::Error("check_ops: some gradients are wrong");
}

int main(int argc, char** argv) {
    std::string only;
    std::int64_t order = 2;
    std::int64_t seeds = 1;
    return examples::Flags("Checks the gradient of each of the library's ops on its sample inputs.")
        .add("--op", only, "Check only the op with this name")
        .add("--order", order, "Check derivatives up to this order")
        .add("--seeds", seeds, "The number of random seeds to check each op with")
        .run(argc, argv,
             [&] { check_all(only, static_cast<int>(std::min<std::int64_t>(order, INT32_MAX)), seeds); });
}
