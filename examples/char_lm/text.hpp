#pragma once

#include <string>
#include <string_view>
#include <tilegrad/framework/tensor.hpp>
#include <vector>

#include "common/text_file.hpp"

namespace examples {
namespace tg = tilegrad;

/// This library's C++ sources, one after another: text that every checkout has.
std::string library_sources();

/// Numbers the characters of a text: those of UTF-8, and each byte that is not part of one.
class Vocabulary {
public:
    explicit Vocabulary(std::string_view text);

    std::int64_t size() const { return std::ssize(characters_); }
    /// The int32 number of each character. Fails on one that the text did not have.
    tg::Tensor encode(std::string_view text) const;
    const std::string& operator[](std::int64_t token) const { return characters_.at(token); }

private:
    std::vector<std::string> characters_;  ///< Sorted.
};

}  // namespace examples
