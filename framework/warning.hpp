#pragma once

#include <functional>
#include <string>

namespace tilegrad {

/// Takes the text of a warning: the op or file, what happened, and the cure. Any thread may call it.
using WarningHandler = std::function<void(const std::string& message)>;

/// Sends warnings to `handler` instead of stderr, or to stderr again if it is empty. Returns the one before.
///
/// Each place warns once, and once more after each call of this. With `TILEGRAD_STRICT=1` in the environment,
/// every warning is thrown as an `Error` instead, whatever the handler.
WarningHandler set_warning_handler(WarningHandler handler);

}  // namespace tilegrad
