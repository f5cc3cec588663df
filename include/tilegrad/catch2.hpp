// Matchers for Catch2 2 and 3 that print the whole report when a check fails:
//
//     CHECK_THAT(check_grad(f, {x}), Passes());
//     CHECK_THAT(test.check_output(), Passes());
//     CHECK_THAT(check_grad(planted_bug, {x}), FailsWith(GradFault::WrongValue));
#pragma once

#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <string>

#include "tilegrad/autograd/check_grad.hpp"
#include "tilegrad/autograd/check_on_device.hpp"
#include "tilegrad/autograd/op_test.hpp"

namespace tilegrad {
namespace detail {

#if __has_include(<catch2/catch_all.hpp>)
using Catch::Matchers::MatcherBase;
#else
using Catch::MatcherBase;
#endif

/// Any report converts to this, so that one matcher serves them all.
struct Outcome {
    Outcome(const GradReport& report) : passed(report.passed()) {}
    Outcome(const CaseReport& report) : passed(report.passed()) {}

    bool passed;
};

}  // namespace detail

/// Matches a report of `check_grad`, `check_on_device` or `OpTest` that passed.
class Passes : public detail::MatcherBase<detail::Outcome> {
public:
    bool match(const detail::Outcome& outcome) const override { return outcome.passed; }
    std::string describe() const override { return "should have passed"; }
};

/// Matches a report of `check_grad` that has `fault` among its problems.
class FailsWith : public detail::MatcherBase<GradReport> {
public:
    explicit FailsWith(GradFault fault) : fault_(fault) {}

    bool match(const GradReport& report) const override { return report.has(fault_); }
    std::string describe() const override { return "should have failed with " + std::string(to_string(fault_)); }

private:
    GradFault fault_;
};

}  // namespace tilegrad
