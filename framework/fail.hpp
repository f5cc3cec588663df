// Error reporting for the library's own sources. It includes fmt, so no public header may include it.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "tilegrad/framework/error.hpp"
#include "tilegrad/framework/format.hpp"

namespace tilegrad::detail {

/// `value` as fmt can print it: shapes, dtypes and the like go through their `to_string`.
template <class T>
auto shown(const T& value) {
    if constexpr (requires { to_string(value); }) {
        return std::string(to_string(value));
    } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
        return std::string_view(value);
    } else {
        return value;
    }
}

/// fmt refuses temporaries, though these outlive its use of them.
template <class T>
const T& as_lvalue(const T& value) {
    return value;  // NOLINT(bugprone-return-const-ref-from-parameter)
}

template <class... Args>
using Message = fmt::format_string<decltype(shown(std::declval<const Args&>()))...>;

/// The text of a Message. fmt 9 has only the conversion, which fmt 12 deprecates.
fmt::string_view format_text(const auto& message) {
    if constexpr (requires { message.get(); }) {
        return message.get();
    } else {
        return message;
    }
}

/// "subject: message", with the arguments filled in. Out of line, since there are hundreds of messages to compile.
std::string message_text(std::string_view subject, fmt::string_view message, fmt::format_args arguments);
[[noreturn]] void throw_error(std::string_view subject, fmt::string_view message, fmt::format_args arguments);

/// Throws an Error that reads "subject: message". Say what came and what was expected.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view subject, Message<Args...> message,
                                                 const Args&... args) {
    throw_error(subject, format_text(message), fmt::make_format_args(as_lvalue(shown(args))...));
}

/// Fails unless `condition` holds. The arguments are turned into text only then.
template <class... Args>
void require(bool condition, std::string_view subject, Message<Args...> message, const Args&... args) {
    if (!condition) [[unlikely]] {
        fail(subject, message, args...);
    }
}

}  // namespace tilegrad::detail
