#include "tilegrad/tokenizer/byte_pairs.hpp"

#include <queue>

#include "tilegrad/framework/warn.hpp"

namespace tilegrad::detail {
namespace {

/// By code point. A printable byte of Latin-1 is spelled as itself, and the others as U+0100 and on, in order.
constexpr auto byte_of_character = [] {
    std::array<int, 324> bytes{};
    bytes.fill(-1);
    for (int byte = 0, next = 256; byte < 256; ++byte) {
        const bool is_printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        bytes[is_printable ? byte : next++] = byte;
    }
    return bytes;
}();

}  // namespace

bool bytes_of_entry(std::string_view entry, std::string& bytes) {
    bytes.clear();
    for (std::size_t i = 0; i < entry.size(); ++i) {
        unsigned character = static_cast<unsigned char>(entry[i]);
        if (character >= 0xE0) return false;
        if (character >= 0x80)
            character = (character & 0x1FU) << 6U | (static_cast<unsigned char>(entry[++i]) & 0x3FU);
        if (character >= byte_of_character.size() || byte_of_character[character] < 0) return false;
        bytes += static_cast<char>(byte_of_character[character]);
    }
    return true;
}

void BytePairs::add_merge(std::int32_t left, std::int32_t right, std::int32_t merged) {
    merges_[key_of(left, right)] = {next_rank_++, merged};
}

// The symbols are a linked list, and the possible merges a heap, so a long word takes n log n.
void BytePairs::encode(std::string_view word, std::vector<std::int64_t>& tokens) const {
    struct Symbol {
        std::int32_t token;  ///< -1 once it has been merged into the one before.
        std::size_t previous;
        std::size_t next;
    };
    std::vector<Symbol> symbols;
    symbols.reserve(word.size());
    for (const unsigned char byte : word) {
        if (of_byte_[byte] >= 0) {
            symbols.push_back({of_byte_[byte], symbols.size() - 1, symbols.size() + 1});
        } else {
            warn("Tokenizer",
                 "the vocabulary has no token for the byte 0x{:02X}, so that is left out, as in Python",
                 unsigned{byte});
        }
    }
    const auto merge_at = [&](std::size_t left) -> const Merge* {
        if (left >= symbols.size() || symbols[left].next >= symbols.size()) return nullptr;
        const auto found = merges_.find(key_of(symbols[left].token, symbols[symbols[left].next].token));
        return found == merges_.end() ? nullptr : &found->second;
    };
    using Offer = std::pair<std::size_t, std::size_t>;  // The rank, and the left symbol.
    std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
    const auto offer = [&](std::size_t left) {
        if (const Merge* merge = merge_at(left)) offers.emplace(merge->rank, left);
    };
    for (std::size_t left = 0; left < symbols.size(); ++left) offer(left);
    while (!offers.empty()) {
        const auto [rank, left] = offers.top();
        offers.pop();
        const Merge* merge = merge_at(left);
        // One of the two has changed since the offer.
        if (merge == nullptr || merge->rank != rank) continue;
        Symbol& right = symbols[symbols[left].next];
        symbols[left].token = merge->token;
        symbols[left].next = right.next;
        right.token = -1;
        if (right.next < symbols.size()) symbols[right.next].previous = left;
        offer(symbols[left].previous);
        offer(left);
    }
    for (const Symbol& symbol : symbols) {
        if (symbol.token >= 0) tokens.push_back(symbol.token);
    }
}

}  // namespace tilegrad::detail
