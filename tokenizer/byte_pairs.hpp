// Byte-pair encoding of one word.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace tilegrad::detail {

/// The bytes of a vocabulary's entry, which spells each byte as one printable character. False if it has another.
bool bytes_of_entry(std::string_view entry, std::string& bytes);

class BytePairs {
public:
    BytePairs() { of_byte_.fill(-1); }

    void set_token_of(unsigned char byte, std::int32_t token) { of_byte_[byte] = token; }
    /// Merges that are added earlier are applied first.
    void add_merge(std::int32_t left, std::int32_t right, std::int32_t merged);

    /// Appends the tokens of `word`. A byte without a token is left out, with a warning.
    void encode(std::string_view word, std::vector<std::int64_t>& tokens) const;

private:
    struct Merge {
        std::size_t rank;
        std::int32_t token;
    };

    static std::uint64_t key_of(std::int32_t left, std::int32_t right) {
        return std::uint64_t{static_cast<std::uint32_t>(left)} << 32U | static_cast<std::uint32_t>(right);
    }

    std::array<std::int32_t, 256> of_byte_{};
    std::unordered_map<std::uint64_t, Merge> merges_;
    std::size_t next_rank_ = 0;
};

}  // namespace tilegrad::detail
