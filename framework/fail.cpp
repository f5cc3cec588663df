#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {

std::string message_text(std::string_view subject, fmt::string_view message, fmt::format_args arguments) {
    return fmt::format("{}: {}", subject, fmt::vformat(message, arguments));
}

void throw_error(std::string_view subject, fmt::string_view message, fmt::format_args arguments) {
    throw Error(message_text(subject, message, arguments));
}

}  // namespace tilegrad::detail
