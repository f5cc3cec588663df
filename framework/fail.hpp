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

template <class... Args>
using Message = fmt::format_string<decltype(shown(std::declval<const Args&>()))...>;

/// Throws an Error that reads "subject: message". Say what came and what was expected.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view subject, Message<Args...> message,
                                                 const Args&... args) {
    throw Error(fmt::format("{}: {}", subject, fmt::format(message, shown(args)...)));
}

/// Fails unless `condition` holds. The arguments are turned into text only then.
template <class... Args>
void require(bool condition, std::string_view subject, Message<Args...> message, const Args&... args) {
    if (!condition) [[unlikely]] {
        fail(subject, message, args...);
    }
}

}  // namespace tilegrad::detail
