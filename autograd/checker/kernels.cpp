#include "tilegrad/autograd/checker/kernels.hpp"

#include <algorithm>

#include "tilegrad/backends/cpu/tiles/launch_check.hpp"
#include "tilegrad/framework/format.hpp"

namespace tilegrad::detail::checker {
namespace {

std::vector<Result> outputs_of(const Subject& subject) {
    std::vector<Result> results;
    for (const Tensor& output : subject.outputs()) {
        if (output.defined()) results.push_back({fmt::format("output {}", results.size()), output});
    }
    return results;
}

std::vector<Result> gradients_of(const Subject& subject) {
    if (subject.checked().empty() || subject.output_size() == 0) return {};
    const Run run = subject.backward(subject.given_point(), Generator(0).weights(subject.output_size()));
    std::vector<Result> results;
    for (const std::size_t argument : subject.checked())
        results.push_back({"gradient of " + subject.arguments()[argument].name, run.gradients[argument], true});
    return results;
}

KernelVerdict try_function(const MultiFunction& function, const std::vector<Argument>& arguments,
                           RandomState random, int order, TrialOptions options) {
    LaunchCheck check(options);
    const auto naming_arguments = [&](const Tensors& inputs) {
        check.names.clear();
        for (std::size_t i = 0; i < arguments.size(); ++i) {
            const Tensor& x = i < inputs.size() ? inputs[i] : arguments[i].given;
            if (x.defined()) check.names[x.body().storage] = arguments[i].name;
        }
        return function(inputs);
    };
    const auto written = [&](std::vector<Result> results) {
        for (const Result& result : results) check.require_written(result.name, result.value);
        return results;
    };
    KernelVerdict verdict;
    try {
        Subject subject(naming_arguments, arguments, random, as_given);
        verdict.results = written(outputs_of(subject));
        verdict.in_backward = check.fault.empty();
        if (order > 0) std::ranges::move(written(gradients_of(subject)), std::back_inserter(verdict.results));
        Generator generator(0);
        for (int next = 2; next <= order; ++next) {
            subject = subject.backward_pass(generator);
            written(gradients_of(subject));
        }
        verdict.fault = check.fault;
    } catch (const std::exception& error) {
        if (check.fault.empty()) throw;
        // On its way out, the error may have learnt its layer.
        verdict.fault = std::string_view(error.what()).starts_with(check.fault) ? error.what() : check.fault;
    }
    verdict.blocks = check.blocks;
    return verdict;
}

}  // namespace

void add_blocks(const std::map<std::string, std::int64_t>& blocks, CaseReport& report) {
    for (const auto& [kernel, count] : blocks) report.blocks[kernel] = std::max(report.blocks[kernel], count);
}

bool KernelVerdict::report_to(CaseReport& report, const std::string& name) const {
    add_blocks(blocks, report);
    if (fault.empty()) return false;
    const std::string blame =
        culprit.op.empty() ? "" : fmt::format("\nfirst op at fault: {} {}", culprit.op, culprit.call);
    report.cases.push_back({name, false, fault + blame});
    return true;
}

KernelVerdict check_kernels(const MultiFunction& function, const std::vector<Argument>& arguments,
                            RandomState random, int order, TrialOptions options) {
    KernelVerdict verdict = try_function(function, arguments, random, order, options);
    if (verdict.fault.empty()) return verdict;
    // A kernel that belongs to no op must not run unguarded during the search either.
    const LaunchCheck guard(options);
    verdict.culprit = find_culprit(function, arguments, random, [&](const auto& op, const auto& inputs) {
        return !try_function(op, inputs, random_state(), verdict.in_backward ? order : 0, options).fault.empty();
    });
    return verdict;
}

std::vector<Result> results_of(const MultiFunction& function, const std::vector<Argument>& arguments,
                               RandomState random) {
    const Subject subject(std::cref(function), arguments, random, as_given);
    std::vector<Result> results = outputs_of(subject);
    std::ranges::move(gradients_of(subject), std::back_inserter(results));
    return results;
}

}  // namespace tilegrad::detail::checker
