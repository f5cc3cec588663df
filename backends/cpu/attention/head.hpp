// Attention of one head, tile by tile, with a running softmax. The backward computes each tile's scores again.
#pragma once

#include "tilegrad/framework/device/block.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/primitives/attention.hpp"

namespace tilegrad::detail {

/// The queries in one tile of scores.
inline constexpr std::int64_t tile_queries = 64;

/// What all heads of a call share.
struct AttentionProblem {
    primitive::Attention options;
    DType dtype;
    std::int64_t all_keys;
    std::int64_t features;
    std::int64_t value_features;
    bool has_mask;
};

/// Some queries and keys of one head. Each plane starts at the first of them.
struct HeadPart {
    Range queries;
    Range keys;
    Plane q;
    Plane k;
    Plane v;
    Plane mask;
    Plane statistics;
    std::uint64_t random_key;
    std::uint64_t first_draw;  ///< That of the head's first query and key.
};

/// The rest of the backward's operands.
struct HeadGradients {
    Plane dy;
    Plane dots;
    Plane dq;
    Plane dk;
    Plane dv;
};

/// For a part with up to this many queries and keys.
std::size_t attention_scratch_bytes(const AttentionProblem& problem, std::int64_t queries, std::int64_t keys);
/// Writes `y` and the statistics. Unless `first`, they hold the result for earlier keys.
void attend(const AttentionProblem& problem, const HeadPart& part, const Plane& y, bool first, std::byte* scratch);
/// Adds the part's share to the gradients.
void add_attention_gradients(const AttentionProblem& problem, const HeadPart& part, const HeadGradients& gradients,
                             std::byte* scratch);

}  // namespace tilegrad::detail
