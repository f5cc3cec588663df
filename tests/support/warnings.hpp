// Tests run with TILEGRAD_STRICT=1, so one that expects a warning has to ask for it.
#pragma once

#include <optional>

#include "support/testing.hpp"
#include "tilegrad/framework/warning.hpp"

namespace tilegrad::testing {

/// Sets an environment variable while it lives.
class EnvironmentScope {
public:
    EnvironmentScope(const char* name, const char* value);
    EnvironmentScope(const EnvironmentScope&) = delete;
    EnvironmentScope& operator=(const EnvironmentScope&) = delete;
    ~EnvironmentScope();

private:
    const char* name_;
    std::optional<std::string> before_;
};

/// Leaves strict mode and collects the warnings while it lives.
class Warnings {
public:
    Warnings();
    Warnings(const Warnings&) = delete;
    Warnings& operator=(const Warnings&) = delete;
    ~Warnings();

    std::vector<std::string> messages;

private:
    EnvironmentScope lenient_{"TILEGRAD_STRICT", "0"};
    WarningHandler before_;
};

/// `action` gives exactly one warning, which holds each of `parts`.
Verdict warns_with(const std::function<void()>& action, const std::vector<std::string>& parts);

}  // namespace tilegrad::testing

/// Checks that `expression` gives one warning, which holds each of the other arguments.
#define CHECK_WARNS(expression, ...) \
    CHECK(::tilegrad::testing::warns_with([&] { static_cast<void>(expression); }, {__VA_ARGS__}))
