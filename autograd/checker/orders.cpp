// A higher derivative is the first derivative of the backward pass, seen as a function.

#include <algorithm>

#include "tilegrad/autograd/checker/examination.hpp"
#include "tilegrad/autograd/unrecorded_reads.hpp"
#include "tilegrad/framework/format.hpp"

namespace tilegrad::detail::checker {

GradReport examine_orders(Subject subject, const GradCheckOptions& options, Demand demand) {
    const UnrecordedReads::Ignored measured_instead;
    Generator generator(options.seed);
    GradReport report = examine(subject, options, demand, generator);
    int order = 1;
    while (order < options.order && report.passed()) {
        ++order;
        subject = subject.backward_pass(generator);
        GradReport next = examine(subject, options, std::min(demand, Demand::SmoothOutputs), generator);
        for (InputReport& input : next.inputs) {
            input.order = order;
            report.inputs.push_back(std::move(input));
        }
        for (const GradProblem& problem : next.problems) {
            report.problems.push_back({problem.fault, fmt::format("at order {}, {}", order, problem.text)});
        }
        for (std::string& note : next.notes) {
            if (std::ranges::count(report.notes, note) == 0) report.notes.push_back(std::move(note));
        }
        report.kink = report.kink || next.kink;
        report.precision = less_precise(report.precision, next.precision);
    }
    return report;
}

}  // namespace tilegrad::detail::checker
