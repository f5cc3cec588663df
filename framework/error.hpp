#pragma once

#include <stdexcept>

namespace tilegrad {

/// The base class of tilegrad's exceptions. The message starts with the name of the op or file that caused the
/// error.
class Error : public std::runtime_error {
public:
    using runtime_error::runtime_error;
};

}  // namespace tilegrad
