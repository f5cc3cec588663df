// Attention calls: how the heads, queries and keys are shared out.
#include <algorithm>

#include "tilegrad/backends/cpu/attention/head.hpp"
#include "tilegrad/backends/cpu/matmul/gemm.hpp"
#include "tilegrad/backends/cpu/matmul/product.hpp"
#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/memory.hpp"

namespace tilegrad::detail {
namespace {

/// The operands of both passes' launches. The backward's own follow.
enum HeadOperand { Queries, Keys, Values, ScoreMask, RandomKey, Statistics, Outputs };

/// A call's sizes.
struct Heads {
    Heads(const Call& call, const primitive::Attention& options)
        : leading(call.input().shape().begin(), call.input().shape().end() - 2),
          count(element_count(call.name, leading)),
          queries(call.input(Queries).size(-2)),
          problem{options,
                  compute_dtype(promote(call.input(Queries).dtype(),
                                        promote(call.input(Keys).dtype(), call.input(Values).dtype()))),
                  call.input(Keys).size(-2),
                  call.input(Keys).size(-1),
                  call.input(Values).size(-1),
                  call.input(ScoreMask).defined()} {}

    int rank() const { return static_cast<int>(leading.size()); }

    /// The leading axes, and then these two.
    Box box(Reach rows, Reach columns) const {
        Box result;
        for (int axis = 0; axis < rank(); ++axis) result.push_back(Reach::along(axis));
        result.push_back(rows);
        result.push_back(columns);
        return result;
    }

    /// The leading axes, and the operands up to the random key.
    Work work(const Call& call, Reach query, Reach key) const {
        const Reach all = Reach::all();
        Work result{.name = call.name,
                    .operands = {reads(call.input(Queries), box(query, all)),
                                 reads(call.input(Keys), box(key, all)), reads(call.input(Values), box(key, all)),
                                 reads(call.input(ScoreMask), box(query, key)), reads(call.input(RandomKey))},
                    .cost = 2 + multiply_add_cost * static_cast<double>(problem.features + problem.value_features)};
        for (const std::int64_t length : leading) result.space.push_back({length});
        return result;
    }

    /// The plane of an operand of `block` that starts at this row and column of the whole.
    Plane plane(const Block& block, int operand, const Ints& index, std::int64_t row,
                std::int64_t column = 0) const {
        const View& view = block.views[operand];
        if (view.bytes == nullptr) return {};
        return plane_at(view, index).from(row - view.origin[rank()], column - view.origin[rank() + 1]);
    }

    HeadPart part(const Block& block, const Ints& index, Range rows, Range keys) const {
        std::uint64_t head = 0;
        for (int axis = 0; axis < rank(); ++axis)
            head = head * leading[axis] + block.ranges[axis].begin + index[axis];
        const View& random_key = block.views[RandomKey];
        return {rows,
                keys,
                plane(block, Queries, index, rows.begin),
                plane(block, Keys, index, keys.begin),
                plane(block, Values, index, keys.begin),
                plane(block, ScoreMask, index, rows.begin, keys.begin),
                plane(block, Statistics, index, 0, rows.begin),
                random_key.bytes != nullptr ? *random_key.data<std::uint64_t>() : 0,
                head * queries * problem.all_keys};
    }

    Shape leading;
    std::int64_t count;
    std::int64_t queries;
    AttentionProblem problem;
};

/// Equal pieces of `length`, of about `most` at most, in whole tiles.
std::int64_t chunk_of(std::int64_t length, std::int64_t most) {
    return round_up(ceil_div(length, ceil_div(length, most)), tile_queries);
}

/// The queries, and the keys, that one block of the backward takes. It is 0 if no useful number fits a tile.
std::int64_t gradient_chunk(const Heads& heads) {
    AttentionProblem problem = heads.problem;
    problem.options.pass = primitive::Attention::Pass::Gradient;
    const std::int64_t longest = std::max(heads.queries, problem.all_keys);
    // Long chunks copy less, and short ones keep the workers busy on few heads.
    std::int64_t chunk = chunk_of(longest, std::clamp<std::int64_t>(heads.count * longest / 8, tile_queries, 512));
    const DeviceOptions& device = current_device().options();
    for (; device.isolated && chunk >= 8; chunk /= 2) {
        const std::int64_t queries = std::min(chunk, heads.queries);
        const std::int64_t keys = std::min(chunk, problem.all_keys);
        const std::int64_t elements = 2 * (queries + keys) * (problem.features + problem.value_features) +
                                      3 * queries + (problem.has_mask ? 2 * queries * keys : 0);
        const std::size_t boxes = elements * size_of(problem.dtype) + 12 * memory_alignment;
        if (boxes + attention_scratch_bytes(problem, queries, keys) <= device.tile_memory) return chunk;
    }
    return device.isolated ? 0 : chunk;
}

void attend_all(const Call& call, const Heads& heads) {
    const int rows = heads.rank();
    const Reach query = Reach::along(rows);
    const Reach all = Reach::all();
    // A query's result does not depend on which others share its block.
    const bool is_plenty = heads.count * heads.queries >= 1024 * std::int64_t{current_device().options().workers};
    const bool is_isolated = current_device().options().isolated;
    const std::int64_t most = is_plenty && !is_isolated ? chunk_of(heads.queries, 512) : tile_queries;
    const std::int64_t keys = heads.problem.all_keys;
    Work work = heads.work(call, query, Reach::along(rows + 1));
    work.space.push_back({.length = heads.queries, .grain = most});
    work.space.push_back({.length = keys, .grain = is_isolated ? 96 : keys, .summed = true});
    work.operands.push_back(writes(call.output(1), heads.box(all, query)));
    work.operands.push_back(writes(call.output(0), heads.box(query, all)));
    work.scratch = [&](const Shape& piece) {
        return attention_scratch_bytes(heads.problem, std::min(piece[rows], most), piece[rows + 1]);
    };
    launch(work, [heads, rows, most](const Block& block) {
        const Range piece = block.ranges[rows];
        for_each_index(block.views[Outputs].shape, rows, [&](const Ints& index) {
            for (std::int64_t first = piece.begin; first < piece.end; first += most) {
                const Range queries{first, std::min(first + most, piece.end)};
                attend(heads.problem, heads.part(block, index, queries, block.ranges[rows + 1]),
                       heads.plane(block, Outputs, index, first), block.first, block.scratch);
            }
        });
    });
}

/// Pairs the chunks of queries from `first_query` on with those of keys from `first_key` on. No two pairs add to
/// the same gradient, so they run side by side, and the order of every sum is fixed.
void add_diagonal(const Call& call, const Heads& heads, std::int64_t chunk, std::int64_t first_query,
                  std::int64_t first_key) {
    enum { Dy = Outputs, Dots, Dq, Dk, Dv };
    const int pairs = heads.rank();
    const Reach query = Reach::window(pairs, chunk, first_query, chunk);
    const Reach key = Reach::window(pairs, chunk, first_key, chunk);
    const Reach all = Reach::all();
    const std::int64_t most_queries = std::min(chunk, heads.queries);
    const std::int64_t most_keys = std::min(chunk, heads.problem.all_keys);
    Work work = heads.work(call, query, key);
    work.space.push_back(
        {ceil_div(std::min(heads.queries - first_query, heads.problem.all_keys - first_key), chunk)});
    work.cost *= 2.5 * static_cast<double>(most_queries * most_keys);
    work.operands.insert(
        work.operands.end(),
        {reads(call.input(Statistics), heads.box(all, query)), reads(call.input(Dy), heads.box(query, all)),
         reads(call.input(Dots), heads.box(all, query)), updates(call.output(0), heads.box(query, all)),
         updates(call.output(1), heads.box(key, all)), updates(call.output(2), heads.box(key, all))});
    work.scratch = [&](const Shape& /*piece*/) {
        return attention_scratch_bytes(heads.problem, most_queries, most_keys);
    };
    launch(work, [=](const Block& block) {
        for_each_index(block.views[Dq].shape, pairs, [&](const Ints& index) {
            for (std::int64_t pair = block.ranges[pairs].begin; pair < block.ranges[pairs].end; ++pair) {
                const Range rows = query({pair, pair + 1}, heads.queries);
                const Range keys = key({pair, pair + 1}, heads.problem.all_keys);
                add_attention_gradients(
                    heads.problem, heads.part(block, index, rows, keys),
                    {heads.plane(block, Dy, index, rows.begin), heads.plane(block, Dots, index, 0, rows.begin),
                     heads.plane(block, Dq, index, rows.begin), heads.plane(block, Dk, index, keys.begin),
                     heads.plane(block, Dv, index, keys.begin)},
                    block.scratch);
            }
        });
    });
}

}  // namespace

bool fits_tiles(const Call& call, const primitive::Attention& attention) {
    return !current_device().options().isolated || gradient_chunk(Heads(call, attention)) > 0;
}

void run_on_tiles(const Call& call, const primitive::Attention& attention) {
    const Heads heads(call, attention);
    if (attention.pass == primitive::Attention::Pass::Forward) return attend_all(call, heads);
    for (const Tensor* gradient : call.outputs) fill(call.name, 0, *gradient);
    const std::int64_t chunk = gradient_chunk(heads);
    for (std::int64_t query = 0; query < heads.queries; query += chunk) add_diagonal(call, heads, chunk, query, 0);
    for (std::int64_t key = chunk; key < heads.problem.all_keys && !attention.is_causal; key += chunk)
        add_diagonal(call, heads, chunk, 0, key);
}

}  // namespace tilegrad::detail
