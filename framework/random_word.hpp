#pragma once

#include <cstdint>

namespace tilegrad::detail {

/// The random word at `index` of the stream with `key`: SplitMix64. Works on integers and on vectors of them.
template <class Word>
constexpr Word random_word(std::uint64_t key, Word index) {
    Word word = key + (index + 1) * 0x9E3779B97F4A7C15ULL;
    word = (word ^ (word >> 30U)) * 0xBF58476D1CE4E5B9ULL;
    word = (word ^ (word >> 27U)) * 0x94D049BB133111EBULL;
    return word ^ (word >> 31U);
}

}  // namespace tilegrad::detail
