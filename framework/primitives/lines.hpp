#pragma once

#include <cstdint>

namespace tilegrad::detail::primitive {

/// An operation on each line along axis 1 of row-major (outer, length, inner) operands. The first input determines
/// the shape and the dtype, and the others broadcast to it.
struct Lines {
    /// Each enumerator lists its inputs, then a semicolon, then its outputs. A ? marks an optional tensor.
    enum class Kind {
        // These hold whole lines at once, so a back end may support them only up to some length.
        Softmax,               ///< x; y.
        SoftmaxGradient,       ///< y, dy; dx.
        LogSoftmax,            ///< x; y.
        LogSoftmaxGradient,    ///< y, dy; dx.
        LayerNorm,             ///< x, weight?, bias?; y.
        LayerNormGradient,     ///< x, weight?, dy; dx, dy times the normalized x?.
        CrossEntropy,          ///< logits, labels, class weights?; losses, the labels' weights.
        CrossEntropyGradient,  ///< logits, labels, class weights?, dy of each line; dx.

        Extreme,        ///< x; the first largest or smallest of each line, its position.
        Sort,           ///< x; the positions of the first elements in sorted order. NaN is the largest.
        CumulativeSum,  ///< x; y.
        /// Inputs: sorted lines, values. Output: for each value, the first position whose element is at least that
        /// value, or greater than it if `largest` is set. `inner` must be 1.
        Search,

        // These take float64. All but `CumulativeLogSumExp` also take int64.
        CumulativeProduct,  ///< x; y.
        Recurrence,  ///< terms, factors; y[i] = terms[i] + factors[i] * y[i - 1], where 0 times anything is 0.
        CumulativeLogSumExp,  ///< x; y.
    };

    // Each kind reads only its own options.
    Kind kind;
    bool zero_if_masked = false;
    bool centered = true;
    bool largest = false;
    double eps = 0;
    double label_smoothing = 0;
    std::int64_t ignore_index = 0;

    friend bool operator==(const Lines&, const Lines&) = default;
};

}  // namespace tilegrad::detail::primitive
