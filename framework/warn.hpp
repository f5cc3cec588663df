// Warnings for the library's own sources. It includes fmt, so no public header may include it.
#pragma once

#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {

/// Whether this warning is to be given: in strict mode, or if its place has not warned yet.
bool should_warn(const void* caller, std::string_view subject, fmt::string_view format);
/// Throws `message` in strict mode, and otherwise hands it to the handler.
void report_warning(const std::string& message);

/// As `warn`, once for each `caller`, which is an address in the user's code.
template <class... Args>
[[gnu::cold, gnu::noinline]] void warn_at(const void* caller, std::string_view subject, Message<Args...> message,
                                          const Args&... args) {
    if (should_warn(caller, subject, format_text(message)))
        report_warning(
            message_text(subject, format_text(message), fmt::make_format_args(as_lvalue(shown(args))...)));
}

/// Warns "subject: message", once for each subject and format. Say what happened, and the cure.
///
/// It throws in strict mode, so call it before changing anything, and never from a destructor or a kernel.
template <class... Args>
void warn(std::string_view subject, Message<Args...> message, const Args&... args) {
    warn_at(nullptr, subject, message, args...);
}

}  // namespace tilegrad::detail
