#pragma once

#include <stdexcept>

namespace tilegrad {

/// The base of everything tilegrad throws. The message starts with the op or file at fault.
class Error : public std::runtime_error {
public:
    using runtime_error::runtime_error;
};

}  // namespace tilegrad
