// The reports as text.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ostream>

#include "tilegrad/autograd/case_report.hpp"
#include "tilegrad/autograd/checker/values.hpp"
#include "tilegrad/autograd/grad_report.hpp"
#include "tilegrad/framework/format.hpp"

namespace tilegrad {
namespace {

using detail::checker::bracketed;

/// A report shows this many of the cases that failed, since one fault often fails them all.
constexpr int most_failures_shown = 4;

/// As many of `names` as fit in about `width` letters, and the number of the others.
std::string some_of(const std::vector<std::string>& names, std::size_t width) {
    std::string text;
    for (std::size_t i = 0; i < names.size(); ++i) {
        if (text.size() > width) return fmt::format("{} and {} more", text, names.size() - i);
        text += (i == 0 ? "" : "; ") + names[i];
    }
    return text;
}

std::string cut_text(const std::map<std::string, std::int64_t>& blocks) {
    if (blocks.empty()) return "";
    const auto cut = std::ranges::count_if(blocks, [](const auto& kernel) { return kernel.second > 1; });
    return fmt::format(", {} of {} kernels cut into blocks", cut, blocks.size());
}

std::string passed_text(const GradReport& report) {
    std::vector<std::string> names;
    int order = 1;
    for (const InputReport& input : report.inputs) {
        if (input.order == 1) names.push_back(input.name);
        order = std::max(order, input.order);
    }
    std::string text = fmt::format("check_grad: passed (differences in {}{}{}): {}\n", to_string(report.precision),
                                   order > 1 ? fmt::format(", up to order {}", order) : "", cut_text(report.blocks),
                                   some_of(names, 48));
    if (!report.notes.empty()) text += fmt::format("  note: {}\n", fmt::join(report.notes, "; "));
    return text;
}

std::string passed_text(const CaseReport& report) {
    std::vector<std::string> names;
    names.reserve(report.cases.size());
    for (const CaseResult& result : report.cases) names.push_back(result.name);
    return fmt::format("{}: passed {} cases{}\n  {}\n", report.title, names.size(), cut_text(report.blocks),
                       some_of(names, 64));
}

std::string cause(GradPattern pattern, const InputReport& input) {
    switch (pattern) {
        case GradPattern::ConstantFactor:
            return fmt::format("a constant factor: the backward gives {:.5g} times the right value", input.factor);
        case GradPattern::FlippedSign: return "a flipped sign";
        case GradPattern::WrongPlaces:
            return "right values in wrong places: check the order of axes and the indexing";
        case GradPattern::Zeros:
            return fmt::format(
                "zeros where a gradient should be: {}a term or an index is left out",
                input.order > 1 ? "the backward rule runs a kernel, which no tape can differentiate, or " : "");
        case GradPattern::OnlyAtBorders: break;
    }
    return "wrong only at the borders: check padding and clamping";
}

std::string describe(const GradElement& element) {
    std::string text = fmt::format("    worst element {}", bracketed(element.index));
    if (element.output >= 0)
        text += fmt::format(", for output {} at {}", element.output, bracketed(element.output_index));
    text += fmt::format(": backward {:.9g}", element.backward);
    if (element.dtype != DType::Float64) text += fmt::format(" in {}", to_string(element.dtype));
    if (!std::isnan(element.expected)) {
        text += fmt::format(", expected {:.9g} (tolerance {:.1e})", element.expected, element.tolerance);
    }
    return text + '\n';
}

std::string describe(const InputReport& input) {
    std::string text = fmt::format("  {}, {} {}", input.name, to_string(input.dtype), to_string(input.shape));
    if (input.order > 1) text += fmt::format(", order {}", input.order);
    if (!input.worst) return text + (input.passed ? ": nothing compared\n" : ": not verified\n");
    const bool agrees = std::abs(input.worst->backward - input.worst->expected) <= input.worst->tolerance;
    text += input.passed ? ": right" : (agrees && input.wrong == 0 ? ": not verified" : ": WRONG");
    if (input.worst->output >= 0)
        text += input.full_jacobian ? ", by the full Jacobian" : ", by random projections";
    text += '\n' + describe(*input.worst);
    if (input.wrong > 0)
        text += fmt::format("    wrong: {} of {} elements measured\n", input.wrong, input.measured);
    for (const GradPattern pattern : input.patterns)
        text += fmt::format("    likely cause: {}\n", cause(pattern, input));
    return text;
}

}  // namespace

std::string_view to_string(GradFault fault) {
    constexpr std::string_view names[] = {"WrongValue",     "WrongInDType", "NotFinite",
                                          "NotRepeatable",  "NotLinear",    "ChangedInput",
                                          "BackwardFailed", "Unverified",   "WrongKernel"};
    return names[static_cast<int>(fault)];
}

bool InputReport::shows(GradPattern pattern) const { return std::ranges::count(patterns, pattern) > 0; }

bool GradReport::has(GradFault fault) const { return std::ranges::count(problems, fault, &GradProblem::fault) > 0; }

std::string to_string(const GradReport& report) {
    if (report.passed()) return passed_text(report);
    std::string text = fmt::format("check_grad: FAILED (differences in {})\n", to_string(report.precision));
    for (const GradProblem& problem : report.problems) text += fmt::format("  problem: {}\n", problem.text);
    if (!report.wrong_op.empty())
        text += fmt::format("  first op at fault: {} {}\n", report.wrong_op, report.wrong_op_call);
    for (const InputReport& input : report.inputs) text += describe(input);
    for (const std::string& note : report.notes) text += fmt::format("  note: {}\n", note);
    return text;
}

std::ostream& operator<<(std::ostream& out, const GradReport& report) { return out << to_string(report); }

bool CaseReport::passed() const { return !cases.empty() && std::ranges::all_of(cases, &CaseResult::passed); }

std::string to_string(const CaseReport& report) {
    if (report.passed()) return passed_text(report);
    const auto failed = std::ranges::count(report.cases, false, &CaseResult::passed);
    std::string text = fmt::format("{}: FAILED {} of {} cases\n", report.title, failed, report.cases.size());
    int shown = 0;
    for (const CaseResult& result : report.cases) {
        if (result.passed) continue;
        if (shown++ == most_failures_shown)
            return text + fmt::format("  and {} more\n", failed - most_failures_shown);
        text += fmt::format("  {}: ", result.name);
        for (const char letter : result.text) text += letter == '\n' ? "\n  " : std::string(1, letter);
        text.erase(text.find_last_not_of(" \n") + 1);
        text += '\n';
    }
    return text;
}

std::ostream& operator<<(std::ostream& out, const CaseReport& report) { return out << to_string(report); }

}  // namespace tilegrad
