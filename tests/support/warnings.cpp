#include "support/warnings.hpp"

#include <fmt/ranges.h>

#include <cstdlib>

namespace tilegrad::testing {

EnvironmentScope::EnvironmentScope(const char* name, const char* value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value, 1);
}

EnvironmentScope::~EnvironmentScope() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

Warnings::Warnings()
    : before_(set_warning_handler([this](const std::string& message) { messages.push_back(message); })) {}

Warnings::~Warnings() { set_warning_handler(std::move(before_)); }

Verdict warns_with(const std::function<void()>& action, const std::vector<std::string>& parts) {
    Warnings heard;
    action();
    if (heard.messages.size() != 1)
        return {fmt::format("{} warnings: {}", heard.messages.size(), fmt::join(heard.messages, " | "))};
    return fails_with([&] { throw Error(heard.messages[0]); }, parts);
}

}  // namespace tilegrad::testing
