#include "tilegrad/backends/cpu/attention/head.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tilegrad/backends/cpu/attention/score_kernels.hpp"
#include "tilegrad/backends/cpu/matmul/strong_zeros.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/backends/cpu/tiles/scratch.hpp"

namespace tilegrad::detail {
namespace {

/// With this many keys, a tile of scores and one side of its product fit the level 1 cache.
constexpr std::int64_t tile_keys = 96;

/// A part of a head, with compact copies of its operands. The tiles of one run of keys go through all its queries.
template <class T>
class Head {
public:
    Head(const AttentionProblem& problem, std::int64_t queries, std::int64_t keys, std::byte* memory)
        : problem_(problem), step_(queries >= tile_queries ? tile_queries + 16 : round_up(queries, 16)) {
        Scratch scratch(memory);
        const auto take = [&](std::int64_t count, bool is_needed = true) {
            return is_needed ? scratch.take<T>(count).data() : nullptr;
        };
        const bool goes_back = problem.options.pass == primitive::Attention::Pass::Gradient;
        const std::int64_t tiles = ceil_div(queries, tile_queries);
        keys = std::min(keys, tile_keys);
        turned_q_ = take(tiles * problem.features * step_);
        turned_dy_ = take(tiles * problem.value_features * step_, goes_back);
        q_ = take(queries * problem.features, goes_back);
        dy_ = take(queries * problem.value_features, goes_back);
        k_ = take(keys * problem.features);
        v_ = take(keys * problem.value_features);
        scores_ = take(keys * step_);
        gradients_ = take(keys * step_, goes_back);
        mask_ = take(keys * step_, problem.has_mask);
        factors_ = take(keys * step_, problem.options.dropout > 0);
        peaks_ = take(round_up(queries, 16));
        sums_ = take(round_up(queries, 16));
        per_query_ = take(round_up(queries, 16));
        bytes = scratch.bytes();
    }

    void forward(const HeadPart& part, const Plane& y, bool first) {
        const std::int64_t queries = part.queries.size();
        const std::int64_t width = problem_.value_features;
        const auto scale_outputs = [&](std::int64_t query, std::int64_t count, const T* factors) {
            kernels_.scale_rows(elements(y.from(query, 0)), count, width, y.row_step, factors, 1);
        };
        load_queries(part.q, queries);
        load_statistics(part, !first);
        for (std::int64_t i = 0; i < queries; ++i) {
            if (sums_[i] == 0) peaks_[i] = hidden;
        }
        scale_outputs(0, queries, sums_);
        for_each_tile(part, [&](const Place& at) {
            kernels_.exponentiate(at.tile, scores_, factors_, peaks_ + at.query, sums_ + at.query, per_query_);
            scale_outputs(at.query, at.queries, per_query_);
            add_product(at.queries, at.tile.keys, plane(scores_, step_).turned(), v_, width, y.from(at.query, 0),
                        {.first = !at.is_finite});
        });
        for (std::int64_t i = 0; i < queries; ++i) {
            per_query_[i] = sums_[i] == 0 ? 0 : 1 / sums_[i];
            if (peaks_[i] == hidden) peaks_[i] = 0;
        }
        scale_outputs(0, queries, per_query_);
        copy_plane(1, queries, plane(peaks_, 0), part.statistics);
        copy_plane(1, queries, plane(sums_, 0), part.statistics.from(1, 0));
    }

    void backward(const HeadPart& part, const HeadGradients& g) {
        const std::int64_t queries = part.queries.size();
        const std::int64_t features = problem_.features;
        const std::int64_t width = problem_.value_features;
        copy_plane(queries, features, part.q, plane(q_, features));
        copy_plane(queries, width, g.dy, plane(dy_, width));
        load_queries(plane(q_, features), queries);
        turn_into_tiles(plane(dy_, width), queries, width, turned_dy_);
        load_statistics(part, true);
        std::fill_n(per_query_, round_up(queries, 16), T{0});
        copy_plane(1, queries, g.dots, plane(per_query_, 0));
        const bool queries_are_finite =
            is_finite(q_, queries * features) && is_finite(dy_, queries * width) && is_finite(sums_, queries);
        for_each_tile(part, [&](const Place& at) {
            const bool strong = !at.is_finite || !queries_are_finite;
            const std::int64_t keys = at.tile.keys;
            multiply_tile(at, v_, turned_dy_, width, gradients_, {.second = strong});
            kernels_.differentiate(at.tile, scores_, gradients_, factors_, peaks_ + at.query, sums_ + at.query,
                                   per_query_ + at.query, static_cast<T>(problem_.options.scale));
            const Plane ds = plane(gradients_, step_);
            add_product(keys, at.queries, plane(scores_, step_), dy_ + at.query * width, width,
                        g.dv.from(at.key, 0), {strong, strong});
            add_product(keys, at.queries, ds, q_ + at.query * features, features, g.dk.from(at.key, 0), {strong});
            add_product(at.queries, keys, ds.turned(), k_, features, g.dq.from(at.query, 0), {strong});
        });
    }

    std::size_t bytes;

private:
    static constexpr T hidden = -std::numeric_limits<T>::infinity();

    /// Where a tile lies in the part.
    struct Place {
        std::int64_t query;
        std::int64_t key;
        std::int64_t queries;
        ScoreTile tile;
        bool is_finite;  ///< Of its keys and values.
    };

    static Plane plane(T* data, std::int64_t step) {
        return {reinterpret_cast<std::byte*>(data), dtype_of<T>, step, 1};
    }
    static T* elements(const Plane& matrix) { return reinterpret_cast<T*>(matrix.data); }
    static bool is_finite(T* data, std::int64_t count) {
        return std::isfinite(magnitude_sum(plane(data, count), 1, count));
    }
    static void run(const Product& product, StrongZeros zeros) {
        zeros.first || zeros.second ? run_with_strong_zeros(product, dtype_of<T>, zeros)
                                    : product_kernel(dtype_of<T>).run(product);
    }

    /// c += a * b, for a `b` without gaps.
    static void add_product(std::int64_t rows, std::int64_t depth, const Plane& a, const T* b, std::int64_t columns,
                            const Plane& c, StrongZeros zeros) {
        run({.rows = rows,
             .columns = columns,
             .depth = depth,
             .a = a.data,
             .a_row_step = a.row_step,
             .a_depth_step = a.column_step,
             .b = b,
             .b_depth_step = columns,
             .c = c.data,
             .c_row_step = c.row_step,
             .accumulates = true},
            zeros);
    }

    /// Writes a tile from rows for the keys and what `turn_into_tiles` made for the queries.
    void multiply_tile(const Place& at, const T* rows, const T* turned, std::int64_t depth, T* result,
                       StrongZeros zeros) const {
        run({.rows = at.tile.keys,
             .columns = at.tile.queries,
             .depth = depth,
             .a = rows,
             .a_row_step = depth,
             .b = turned + at.query / tile_queries * depth * step_,
             .b_depth_step = step_,
             .c = result,
             .c_row_step = step_},
            zeros);
    }

    /// Writes (tile, feature, query), with zeros after the last query.
    void turn_into_tiles(const Plane& rows, std::int64_t queries, std::int64_t features, T* target) const {
        for (std::int64_t query = 0; query < queries; query += tile_queries, target += features * step_) {
            const std::int64_t count = std::min(tile_queries, queries - query);
            if (count % kernels_.lanes != 0) std::fill_n(target, features * step_, T{0});
            copy_plane(features, count, rows.from(query, 0).turned(), plane(target, step_));
        }
    }

    void load_queries(const Plane& q, std::int64_t queries) const {
        const std::int64_t features = problem_.features;
        const auto scale = static_cast<T>(problem_.options.scale);
        turn_into_tiles(q, queries, features, turned_q_);
        for (std::int64_t query = 0; query < queries; query += tile_queries) {
            kernels_.scale_rows(turned_q_ + query / tile_queries * features * step_, features,
                                std::min(tile_queries, queries - query), step_, &scale, 0);
        }
    }

    void load_statistics(const HeadPart& part, bool exist) const {
        const std::int64_t queries = part.queries.size();
        std::fill_n(peaks_, round_up(queries, 16), T{0});
        std::fill_n(sums_, round_up(queries, 16), T{0});
        if (!exist) return;
        copy_plane(1, queries, part.statistics, plane(peaks_, 0));
        copy_plane(1, queries, part.statistics.from(1, 0), plane(sums_, 0));
    }

    /// Leaves the masked scores of a tile in `scores_`, and its dropout in `factors_`.
    void score(const HeadPart& part, const Place& at) const {
        const primitive::Attention& options = problem_.options;
        const ScoreTile& tile = at.tile;
        if (mask_ != nullptr) {
            // Converting along the mask's rows and then turning is far quicker than both at once.
            copy_plane(at.queries, tile.keys, part.mask.from(at.query, at.key), plane(scores_, tile.keys));
            if (at.queries < tile.queries) std::fill_n(mask_, tile.keys * step_, T{0});
            copy_plane(tile.keys, at.queries, plane(scores_, tile.keys).turned(), plane(mask_, step_));
        }
        multiply_tile(at, k_, turned_q_, problem_.features, scores_, {});
        if (mask_ != nullptr) kernels_.add_mask(tile, scores_, mask_, part.mask.dtype == DType::Bool);
        const std::int64_t query = part.queries.begin + at.query;
        const std::int64_t key = part.keys.begin + at.key;
        if (options.is_causal) kernels_.hide_later_keys(tile, scores_, query - key);
        if (factors_ == nullptr) return;
        const auto all_keys = static_cast<std::uint64_t>(problem_.all_keys);
        const auto threshold = static_cast<std::uint64_t>(std::ceil(static_cast<T>(options.dropout) * T{1 << 24}));
        kernels_.draw_factors(tile, factors_,
                              {part.random_key, part.first_draw + query * all_keys + key, all_keys, threshold},
                              static_cast<T>(options.dropout == 1 ? 0 : 1 / (1 - options.dropout)));
    }

    /// Scores each tile that a causal mask does not hide, and calls `visit` with its place.
    template <class Visit>
    void for_each_tile(const HeadPart& part, const Visit& visit) const {
        const std::int64_t all = part.keys.size();
        const std::int64_t each = round_up(ceil_div(all, ceil_div(all, tile_keys)), product_rows);
        const auto seen_before = [&](std::int64_t query) {
            return problem_.options.is_causal ? std::min(part.queries.begin + query - part.keys.begin, all) : all;
        };
        const std::int64_t seen = seen_before(part.queries.size());
        for (std::int64_t key = 0; key < seen; key += each) {
            const std::int64_t keys = std::min(each, seen - key);
            copy_plane(keys, problem_.features, part.k.from(key, 0), plane(k_, problem_.features));
            copy_plane(keys, problem_.value_features, part.v.from(key, 0), plane(v_, problem_.value_features));
            const bool are_finite = is_finite(v_, keys * problem_.value_features) &&
                                    (gradients_ == nullptr || is_finite(k_, keys * problem_.features));
            for (std::int64_t query = 0; query < part.queries.size(); query += tile_queries) {
                const std::int64_t queries = std::min(tile_queries, part.queries.size() - query);
                const std::int64_t visible = std::min(keys, seen_before(query + queries) - key);
                if (visible <= 0) continue;
                const Place at{
                    query, key, queries, {visible, round_up(queries, kernels_.lanes), step_}, are_finite};
                score(part, at);
                visit(at);
            }
        }
    }

    static const ScoreKernelsFor<T>& kernels_of_dtype() {
        if constexpr (std::is_same_v<T, float>) {
            return kernels<ScoreKernels>().float32;
        } else {
            return kernels<ScoreKernels>().float64;
        }
    }

    const AttentionProblem& problem_;
    const ScoreKernelsFor<T>& kernels_ = kernels_of_dtype();
    std::int64_t step_;  ///< Of a tile's rows. An odd number of cache lines spreads them over the cache's sets.
    T* turned_q_;        ///< Times the scale.
    T* turned_dy_;
    T* q_;
    T* dy_;
    T* k_;
    T* v_;
    T* scores_;
    T* gradients_;
    T* mask_;
    T* factors_;
    T* peaks_;
    T* sums_;
    T* per_query_;  ///< The forward's corrections, or the backward's dy . y.
};

}  // namespace

std::size_t attention_scratch_bytes(const AttentionProblem& problem, std::int64_t queries, std::int64_t keys) {
    return problem.dtype == DType::Float32 ? Head<float>(problem, queries, keys, nullptr).bytes
                                           : Head<double>(problem, queries, keys, nullptr).bytes;
}

void attend(const AttentionProblem& problem, const HeadPart& part, const Plane& y, bool first, std::byte* scratch) {
    const std::int64_t queries = part.queries.size();
    problem.dtype == DType::Float32
        ? Head<float>(problem, queries, part.keys.size(), scratch).forward(part, y, first)
        : Head<double>(problem, queries, part.keys.size(), scratch).forward(part, y, first);
}

void add_attention_gradients(const AttentionProblem& problem, const HeadPart& part, const HeadGradients& gradients,
                             std::byte* scratch) {
    const std::int64_t queries = part.queries.size();
    problem.dtype == DType::Float32
        ? Head<float>(problem, queries, part.keys.size(), scratch).backward(part, gradients)
        : Head<double>(problem, queries, part.keys.size(), scratch).backward(part, gradients);
}

}  // namespace tilegrad::detail
