// What attention does to one tile of scores between its products. A tile has a row for each key and a column for
// each query, so a softmax runs down the columns and needs no sums over lanes.
#pragma once

#include <cstdint>

namespace tilegrad::detail {

struct ScoreTile {
    std::int64_t keys;
    std::int64_t queries;  ///< Whole vectors.
    std::int64_t step;     ///< From one key to the next.
};

/// The random stream of dropout.
struct Draws {
    std::uint64_t key;
    std::uint64_t first;       ///< The position of the tile's first key and query.
    std::uint64_t query_step;  ///< The step of a key is 1.
    std::uint64_t threshold;   ///< Draws of 24 bits below this are dropped.
};

template <class T>
struct ScoreKernelsFor {
    /// Adds `mask`, whose -inf always wins. If `is_bool`, its zeros stand for -inf and the rest for 0.
    void (*add_mask)(const ScoreTile& tile, T* scores, const T* mask, bool is_bool);
    /// Writes -inf where the key's number exceeds the query's by more than `lead`.
    void (*hide_later_keys)(const ScoreTile& tile, T* scores, std::int64_t lead);
    /// Writes 0 for a dropped weight, and `kept` for the others.
    void (*draw_factors)(const ScoreTile& tile, T* factors, const Draws& draws, T kept);
    /// One step of the running softmax. Scores become exponentials, times `factors` if there are any. `corrections`
    /// gets what each query's earlier terms must be multiplied by.
    void (*exponentiate)(const ScoreTile& tile, T* scores, const T* factors, T* peaks, T* sums, T* corrections);
    /// Scores become the weights after dropout. `gradients` go from those of the weights to those of q k^T.
    void (*differentiate)(const ScoreTile& tile, T* scores, T* gradients, const T* factors, const T* peaks,
                          const T* sums, const T* dots, T scale);
    /// Multiplies row i by `factors[i * factor_step]`. A factor of 0 gives zeros.
    void (*scale_rows)(T* rows, std::int64_t count, std::int64_t length, std::int64_t step, const T* factors,
                       std::int64_t factor_step);
    std::int64_t lanes;
};

struct ScoreKernels {
    ScoreKernelsFor<float> float32;
    ScoreKernelsFor<double> float64;
};

}  // namespace tilegrad::detail
