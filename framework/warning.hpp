#pragma once

#include <functional>
#include <string>

namespace tilegrad {

/// A function that receives each warning's text: the op or file, what happened, and how to fix it. It may be called
/// from any thread.
using WarningHandler = std::function<void(const std::string& message)>;

/// Sends warnings to `handler` instead of stderr, and returns the previous handler. An empty handler restores
/// stderr.
///
/// Each warning is reported once per call site, and calling this function resets that. With `TILEGRAD_STRICT=1` in
/// the environment, every warning is thrown as an `Error` instead, whatever the handler.
WarningHandler set_warning_handler(WarningHandler handler);

}  // namespace tilegrad
